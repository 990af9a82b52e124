"""Assumptions on symbols, and the signs that follow from them."""
