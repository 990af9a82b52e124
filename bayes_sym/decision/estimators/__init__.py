"""Minimization of the posterior expected loss, by class of loss."""
