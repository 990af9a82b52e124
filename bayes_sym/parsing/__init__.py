"""Parsers for expressions, models and queries. Plain text, LaTeX and Unicode share one grammar."""
