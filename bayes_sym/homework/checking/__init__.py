"""Checking of parsed rows against the answer key, and the verdict."""
