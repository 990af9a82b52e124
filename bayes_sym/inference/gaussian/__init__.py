"""Elimination of normal means by completing squares."""
