"""Interprets parsed operands, resolving their references to quantities through the answer key."""
