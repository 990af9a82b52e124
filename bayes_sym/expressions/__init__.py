"""Domains, SymPy function classes and tree traversal. No algebra is done here."""
