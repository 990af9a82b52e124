"""Integrals and sums by recognition of kernels."""
