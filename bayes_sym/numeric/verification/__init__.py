"""Comparison of a formula with its reference expression."""
