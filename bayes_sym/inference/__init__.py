"""Likelihoods, priors, posteriors and posterior summaries."""
