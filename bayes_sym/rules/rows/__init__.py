"""Elimination of the inner plate of groups with two indices."""
