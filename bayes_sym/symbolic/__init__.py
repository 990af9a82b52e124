"""Symbolic integration, optimisation and simplification. Nothing here is specific to statistics."""
