"""Rewrites definitions, regions and states as ordinary statements, so that every solver applies unchanged."""
