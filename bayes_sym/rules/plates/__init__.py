"""Elimination of the groups of a plate."""
