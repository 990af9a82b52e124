"""Threshold rules, which are 0 in a band and odd outside it, rewritten with sign(y) and |y|."""

from __future__ import annotations

from collections.abc import Iterable

import sympy as sp

from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.conditions import build_piecewise, make_positive_condition, negate_condition, normalize_relation
from bayes_sym.symbolic.constructors import ZERO, add
from bayes_sym.symbolic.expression_operations import depends_on, select_shortest, substitute
from bayes_sym.symbolic.simplify.separation import separate_terms
from bayes_sym.symbolic.simplify.simplifier import is_zero, simplify_expression


def as_threshold(expr: sp.Basic, symbols: Iterable[sp.Expr], assumptions: Assumptions) -> sp.Basic:
    """Return `expr` in terms of sign(y) and |y| if it is a threshold rule in a y of `symbols`; otherwise unchanged."""
    if not (parts := _split_outer_branches(expr, assumptions)):
        return expr
    low, is_low, high, is_high = parts
    for y in (symbol for symbol in symbols if depends_on(expr, symbol)):
        mirror, magnitude = {y: -y}, {y: sp.Abs(y, evaluate=False)}
        differences = [normalize_relation(condition)[0] for condition in (is_low, is_high)]
        asymmetries = (substitute(low, mirror) + high, substitute(differences[0], mirror) - differences[1])
        is_odd = all(is_zero(asymmetry, assumptions) for asymmetry in asymmetries)
        if (
            is_odd
            and assumptions.with_conditions(make_positive_condition(-y, strict=False)).evaluate_condition(is_high)
            is False
        ):
            if isinstance(expr, sp.Max):
                terms = (
                    simplify_expression(c, assumptions) * part
                    for part, c in separate_terms(high, (y,), assumptions).items()
                )
                high = select_shortest(add(*terms), high)
                return sp.sign(y, evaluate=False) * sp.Max(substitute(high, magnitude), ZERO, evaluate=False)
            outside = sp.sign(y, evaluate=False) * substitute(high, magnitude)
            return build_piecewise([(outside, substitute(is_high, magnitude)), (ZERO, sp.true)])
    return expr


def _split_outer_branches(expr: sp.Basic, assumptions: Assumptions) -> tuple[sp.Basic, ...]:
    """Return (value below the band, its condition, value above the band, its condition), or () if there is no band."""
    if isinstance(expr, sp.Piecewise) and len(expr.args) == 3 and expr.args[1].expr == 0:
        (low, is_low), (_, is_middle), (high, _) = expr.args
        return (
            (low, is_low, high, negate_condition(is_middle)) if is_low.is_Relational and is_middle.is_Relational else ()
        )
    if isinstance(expr, sp.Max) and len(expr.args) == 2:
        for inner, high in (expr.args, expr.args[::-1]):
            if isinstance(inner, sp.Min) and len(inner.args) == 2 and ZERO in inner.args:
                low = sum(inner.args)
                return (
                    (low, make_positive_condition(-low), high, make_positive_condition(high))
                    if assumptions.is_less_or_equal(high, low)
                    else ()
                )
    return ()
