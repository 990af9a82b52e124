"""Comparisons of rules: domination, admissibility, minimaxity and limits."""
