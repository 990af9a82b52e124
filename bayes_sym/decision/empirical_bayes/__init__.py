"""Estimation of hyperparameters from exchangeable groups."""
