"""Adaptive quadrature and summation in one or several variables."""
