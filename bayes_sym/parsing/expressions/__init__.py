"""Conversion of syntax trees to SymPy expressions."""
