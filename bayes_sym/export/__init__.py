"""Conversion of derived distributions to SciPy and to `sympy.stats`."""
