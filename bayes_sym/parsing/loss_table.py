"""Parses loss tables such as `table(theta <= 0: [0, 1], theta > 0: [3, 0])`."""

from __future__ import annotations

import sympy as sp

from bayes_sym.decision.losses.loss_table import LossTable, loss_table
from bayes_sym.parsing.expressions.builder import ExpressionBuilder
from bayes_sym.parsing.expressions.conditions import is_condition
from bayes_sym.parsing.scope import Scope
from bayes_sym.parsing.syntax.syntax_tree import Node

_USAGE = "Each row of a loss table is a state and its costs; write table(theta <= 0: [0, 1], theta > 0: [3, 0])."


def is_loss_table(text: str) -> bool:
    return text.partition("(")[0].strip().lower() == "table"


def replace_default_state(text: str) -> str:
    """Return `text` with True for `otherwise`, which ends a formula elsewhere. Padding preserves error positions."""
    return text.replace("otherwise", "True     ")


def parse_loss_table(text: str, scope: Scope) -> LossTable:
    builder = ExpressionBuilder(replace_default_state(text), scope)
    start = text.find("(")
    tokens = [token for token in builder.tokenize_text() if token.start >= start and token.type != "NEWLINE"]
    return build_loss_table(builder, builder.parse_tokens(tokens))


def build_loss_table(builder: ExpressionBuilder, node: Node) -> LossTable:
    """Return the table whose rows, in brackets, are `node`."""
    while node.kind == "group":
        node = node.parts[0]
    rows = [_build_row(builder, item) for item in node.items]
    with builder.attach_source_position(node):
        return loss_table(rows)


def _build_row(builder: ExpressionBuilder, node: Node) -> tuple[sp.Basic, list[sp.Expr]]:
    """Return the state and the costs of one row of a loss table."""
    if node.kind != "pair" or node.parts[1].kind != "group":
        raise builder.make_error(_USAGE, node)
    state, costs = node.parts
    build_state = builder.build_condition if is_condition(state) or state.text == "True" else builder.build_formula
    return build_state(state), [builder.build_formula(cost) for cost in costs.parts[0].items]
