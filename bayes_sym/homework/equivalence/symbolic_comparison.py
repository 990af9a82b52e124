"""Proves algebraically that two formulas that agree numerically are equal."""

from __future__ import annotations

import contextlib

import sympy as sp

from bayes_sym.errors import BayesSymError
from bayes_sym.expressions.functions import Indicator
from bayes_sym.expressions.traversal import contains_type, find_nodes, memoize
from bayes_sym.homework.equivalence.numeric_comparison import Comparison
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.constructors import divide, subtract
from bayes_sym.symbolic.expression_operations import count_operations, depends_on, substitute
from bayes_sym.symbolic.simplify.simplifier import is_zero, simplify_expression

MAX_NODES, MAX_EXPONENT = 160, 12
"""Limits on node count and exponent. Beyond them simplification may be slow, so agreement stays numerical."""


def is_proved_equal(comparison: Comparison) -> bool:
    """Return whether the two formulas of `comparison` are equal by algebraic simplification."""
    pair = [interpretation.expr for interpretation in (comparison.submitted, comparison.expected)]
    if pair[0] == pair[1]:
        return True
    if (arguments := comparison.pair_arguments()) is not None:
        return all(_are_equal(first, second) for first, second in arguments)
    if (
        comparison.is_numerical
        or not all(isinstance(expr, sp.Expr) for expr in pair)
        or contains_type(pair[0], Indicator)
    ):
        return False
    return _are_equal(pair[0], pair[1], comparison.variables if comparison.up_to == "factor" else ())


@memoize
def _get_placeholder(part: sp.Basic) -> sp.Dummy:
    """Return the symbol that stands for `part`. Reusing it lets the simplifier's cache serve later answers."""
    return sp.Dummy()


@memoize
def _has_large_exponent(expr: sp.Basic, is_in_exponent: bool = False) -> bool:
    """Return whether an exponent in `expr` contains a rational above `MAX_EXPONENT` in absolute value."""
    if expr.is_Rational:
        return is_in_exponent and abs(expr.p) > MAX_EXPONENT * expr.q
    return any(
        _has_large_exponent(part, is_in_exponent or (expr.is_Pow and k == 1)) for k, part in enumerate(expr.args)
    )


def _are_equal(first: sp.Expr, second: sp.Expr, variables: tuple[sp.Expr, ...] = ()) -> bool:
    """Return whether `first` equals `second`, up to a factor free of `variables` if those are nonempty."""
    if count_operations(first) + count_operations(second) > MAX_NODES or _has_large_exponent(first):
        return False
    # Sums are opaque here, so only those that are written alike cancel.
    opaque = {part: _get_placeholder(part) for expr in (first, second) for part in find_nodes(expr, sp.Sum, sp.Product)}
    if any(depends_on(part, *variables) for part in opaque):
        return False
    first, second = substitute(first, opaque), substitute(second, opaque)
    with contextlib.suppress(BayesSymError):
        if variables:
            return not depends_on(simplify_expression(divide(first, second), Assumptions()), *variables)
        return is_zero(subtract(first, second), Assumptions())
    return False
