"""Serialization of document blocks as terminal text, LaTeX, Markdown or JSON. Writers do not select content."""

from __future__ import annotations

from bayes_sym.render.style import Style
from bayes_sym.render.symbol_categories import SymbolCategories
from bayes_sym.render.writers.base import Writer
from bayes_sym.render.writers.text import TextWriter

FORMATS = ("text", "latex", "markdown")


def create_writer(format: str, categories: SymbolCategories, style: Style) -> Writer:
    """Return the writer for `format`. The others are not imported, which shortens the command's start-up."""
    if format == "latex":
        from bayes_sym.render.writers.latex import LatexWriter

        return LatexWriter(categories, style)
    if format == "markdown":
        from bayes_sym.render.writers.markdown import MarkdownWriter

        return MarkdownWriter(categories, style)
    return TextWriter(categories, style)
