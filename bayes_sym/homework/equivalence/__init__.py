"""Numerical and symbolic comparison of two formulas."""
