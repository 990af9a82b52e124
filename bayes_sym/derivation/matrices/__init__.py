"""Numerical evaluation and verification of solutions in vectors and matrices."""
