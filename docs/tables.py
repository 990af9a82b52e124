"""Rewrites the manual's reference tables from the declarations: `python docs/tables.py`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import sympy as sp

from bayes_sym.decision.losses.registry import LOSSES
from bayes_sym.decision.quantities import QUANTITY_DEFINITIONS
from bayes_sym.distributions.families import FAMILIES
from bayes_sym.expressions.domain import DECISION, Support
from bayes_sym.homework.mistakes.registry import MISTAKE_PATTERNS, NOT_NORMALIZED
from bayes_sym.parsing.expressions.functions import FUNCTIONS
from bayes_sym.render import format_formula

Rows = Iterator[Sequence[str]]


def _format_code(*names: str) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _format_support(support: Support) -> str:
    lo, hi = format_formula(support.lo), format_formula(support.hi)
    return {"point": lo, "integers": f"{lo}, …" if support.hi is sp.oo else f"{lo}, …, {hi}"}.get(
        support.kind, f"({lo}, {hi})"
    )


def iter_family_rows() -> Rows:
    yield "written", "also", "density or mass at x", "support"
    for family in FAMILIES:
        x, *arguments = (sp.Symbol(name) for name in inspect.signature(family.density).parameters)
        support = family.support(*arguments) if callable(family.support) else family.support
        pairs = list(zip(family.parameters, arguments, strict=True))
        signature = ", ".join(f"{p.name}={symbol}" if p.is_keyword_only else str(symbol) for p, symbol in pairs)
        alternatives = (f"{key}=" for parameter in family.parameters for key in parameter.alternatives)
        without_abs = {sp.Abs(symbol): symbol for p, symbol in pairs if p.range.lo == 0}
        density = format_formula(family.density(x, *arguments).xreplace(without_abs))
        yield (
            _format_code(f"{family.name}({signature})"),
            _format_code(*alternatives, *family.aliases),
            density,
            _format_support(support),
        )


def iter_loss_rows() -> Rows:
    yield "written", "also", "L(g, d)", "needs"
    target = sp.Symbol("g")
    for family in LOSSES:
        arguments = [sp.Symbol(name) for name in family.arguments]
        loss = family.formula(target, DECISION, *arguments)
        yield (
            _format_code(f"{family.name}({', '.join(family.arguments)})" if arguments else family.name),
            _format_code(*family.aliases),
            "the limit of hit-or-miss" if loss is None else format_formula(loss),
            ", ".join(map(format_formula, family.requires(target, *arguments))),
        )


def iter_quantity_rows() -> Rows:
    yield "`find`", "the answer is", "options"
    for name, definition in QUANTITY_DEFINITIONS.items():
        arguments = ", ".join("…" if item.kind is item.VAR_POSITIONAL else item.name for item in definition.arguments)
        yield (
            _format_code(f"{name}({arguments})" if arguments else name),
            definition.description,
            _format_code(*definition.options),
        )


def iter_mistake_rows() -> Rows:
    yield "`mistake`", "says"
    for mistake in (*MISTAKE_PATTERNS, NOT_NORMALIZED):
        yield _format_code(mistake.name), mistake.sentence


def iter_function_rows() -> Rows:
    def format_arities(name: str) -> str:
        return " or ".join(map(str, FUNCTIONS[name]))

    yield "arguments", "functions"
    for count, names in groupby(
        sorted(FUNCTIONS, key=lambda name: (format_arities(name), name.lower(), name)), format_arities
    ):
        yield count, _format_code(*names)


TABLES: dict[str, Callable[[], Rows]] = {
    "families": iter_family_rows,
    "losses": iter_loss_rows,
    "finds": iter_quantity_rows,
    "mistakes": iter_mistake_rows,
    "functions": iter_function_rows,
}


def _format_table(name: str) -> str:
    header, *rows = TABLES[name]()
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in line) + " |\n" for line in lines)


def update_tables(text: str) -> str:
    """Return the page `text` with every generated table regenerated."""
    return re.sub(r"(?s)(<!-- table: (\w+) -->\n).*?(?=<!-- end -->)", lambda m: m[1] + _format_table(m[2]), text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        text = page.read_text(encoding="utf-8")
        if (current := update_tables(text)) != text:
            page.write_text(current, encoding="utf-8")
