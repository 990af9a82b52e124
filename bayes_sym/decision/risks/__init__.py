"""Posterior, frequentist and Bayes risks."""
