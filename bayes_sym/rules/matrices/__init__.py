"""Elimination of normal vectors and Wishart matrices."""
