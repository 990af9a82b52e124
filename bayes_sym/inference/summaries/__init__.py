"""Densities, moments, quantiles, intervals and modes of a posterior."""
