"""Evaluation of expressions on arrays and at arbitrary precision."""
