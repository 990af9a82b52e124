"""Numerical roots, optima and shortest intervals."""
