"""Rendering of formulas, derivations, documents and figures in textbook notation.

A derivation passes through three stages: `steps` converts step records to `document` blocks, `writers` serializes
the blocks in an output format, and `printing` prints each formula. The entry points are `format_output` for results
and `document_templates` for complete documents.
"""

from bayes_sym.render.format_output import format_derivation, format_formula, format_problem, format_summary
from bayes_sym.render.style import Style

__all__ = ["Style", "format_derivation", "format_formula", "format_problem", "format_summary"]
