"""Seeded points of a domain."""
