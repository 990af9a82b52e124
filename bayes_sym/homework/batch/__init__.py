"""Grading a class: tables of answers and submitted files, their verdicts, points, and reports."""
