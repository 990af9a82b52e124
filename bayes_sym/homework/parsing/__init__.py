"""Parses an answer into rows, relation chains and distribution calls. Nothing here solves or reads the answer key."""
