"""Printing of one formula as text or LaTeX.

Each printer extends the previous one: `base`, `arithmetic`, `matrices`, `textbook`, and then `text` or `latex`.
"""
