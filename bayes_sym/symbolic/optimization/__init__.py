"""Global optima, sign changes and discontinuities in one variable."""
