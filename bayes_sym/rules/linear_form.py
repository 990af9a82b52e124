"""Rewrite a query about one weighted sum of variables as a query about a single variable."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from bayes_sym.decision.query import Query
from bayes_sym.steps import map_expressions
from bayes_sym.symbolic.expression_operations import substitute


def reduce_to_one_variable(
    query: Query, symbols: Sequence[sp.Symbol], variable: sp.Symbol
) -> tuple[Query, list[sp.Expr]] | None:
    """Return `query` in terms of `variable` = Σ weight · symbol, and the weights.

    Return None if it needs more than one such sum.
    """
    first, *others = symbols
    event = query.event
    linear_form = event.lhs - event.rhs if event is not None and event.is_Relational else query.target
    weights = [sp.S.One] if not others else [sp.diff(linear_form or 0, symbol) for symbol in symbols]
    if 0 in weights or sp.Tuple(*weights).has(*symbols):
        return None
    solved = {first: (variable - sp.Add(*(w * s for w, s in zip(weights[1:], others, strict=True)))) / weights[0]}

    def rewrite_expression(expr: sp.Basic) -> sp.Basic:
        if others and expr.is_Relational:
            difference, bound = rewrite_expression(expr.lhs - expr.rhs).as_independent(variable, as_Add=True)[::-1]
            return expr.func(difference, -bound, evaluate=False)
        if others and not isinstance(expr, sp.Expr):  # a row of a loss table, or a compound condition
            return substitute(expr, {part: rewrite_expression(part) for part in expr.args})
        return sp.expand_mul(substitute(expr, solved)) if others else substitute(expr, solved)

    query = map_expressions(query, rewrite_expression)
    return None if query.formulas.has(*set(symbols) - {variable}) else (query, weights)
