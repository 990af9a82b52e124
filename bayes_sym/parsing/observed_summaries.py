"""Parses the summaries of a sample in `observe`: `sd(y)`, `var(y)`, `counts(x)` and the empty list."""

from __future__ import annotations

from collections.abc import Container, Sequence

import sympy as sp

from bayes_sym.models.sample_summaries import SampleVariance, expand_frequency_table
from bayes_sym.models.specification import Observation, Statement
from bayes_sym.parsing.expressions.builder import ExpressionBuilder
from bayes_sym.parsing.syntax.lexer import Token
from bayes_sym.parsing.syntax.syntax_tree import Node

_EMPTY_LIST = "empty list"
"""The text of the token that replaces `[]`. The space keeps it distinct from the user's names."""
_SPREAD_EXPONENTS = {"sd": sp.S.Half, "var": sp.S.One, "variance": sp.S.One}


def mark_empty_list(row: list[Token]) -> list[Token]:
    """Return `row` with each `[]` of an `observe` statement as one word; the grammar has no empty group."""
    marked: list[Token] = []
    for token in row:
        if row[0].text == "observe" and token.text == "]" and marked[-1].text == "[":
            token = Token("WORD", _EMPTY_LIST, marked.pop().start, token.end)
        marked.append(token)
    return marked


def build_summary_observation(
    builder: ExpressionBuilder, left: Node, right: Node, statements: Sequence[Statement], observed_names: Container[str]
) -> Observation | None:
    """Return the observation `left` = `right` if it is one of these summaries, otherwise None."""
    samples = builder.scope.samples
    if right.text == _EMPTY_LIST:
        if left.name not in samples:
            raise builder.make_error("Only a sample has a list of values; give one number.", right)
        return Observation(samples[str(left.name)], sp.Tuple())
    head, *arguments = left.factors
    function = (head.name or "").lower()
    if function not in (*_SPREAD_EXPONENTS, "counts") or [argument.text for argument in arguments] != ["()"]:
        return None
    sample = samples.get(arguments[0].parts[0].name or "")
    if sample is None:
        raise builder.make_error(f"{function} takes a sample; give it one, such as x after x[1..n] ~ ….", left)
    with builder.attach_source_position(right):
        if function != "counts":
            spread = SampleVariance(sample, builder.scope.sizes[sample]) ** _SPREAD_EXPONENTS[function]
            return Observation(spread, builder.build_formula(right))
        pairs = right.parts[0].items if right.kind == "group" else ()
        if not pairs or any(pair.kind != "pair" for pair in pairs):
            raise builder.make_error("counts takes a table of values and frequencies; write {0: 92, 1: 68}.", right)
        table = [(builder.build_formula(pair.parts[0]), builder.build_formula(pair.parts[1])) for pair in pairs]
        return Observation(sample, expand_frequency_table(sample, table, statements, observed_names))
