"""Sums of piecewise terms, expanded case by case so that their large parts cancel exactly.

In floats |θ - d| - |θ - 1| is 0 for θ > 10¹⁶ d, where a heavy tail may still hold much of the mass.
"""

from __future__ import annotations

from itertools import product

import sympy as sp

from bayes_sym.expressions.functions import Indicator
from bayes_sym.expressions.traversal import build_relation, build_unevaluated, contains_type, find_nodes
from bayes_sym.numeric.evaluation.expression_analysis import BINDERS

PIECEWISE = (sp.Abs, sp.Piecewise, Indicator, sp.Max, sp.Min)
MAX_PIECEWISE_TERMS = 4


def expand_case_sums(expr: sp.Basic) -> sp.Basic:
    """Return an equal expression, in which each small sum of piecewise terms is a sum over their joint cases."""
    if not contains_type(expr, *PIECEWISE):
        return expr
    if expr.is_Add and not contains_type(expr, *BINDERS):
        nodes = sorted(find_nodes(expr, *PIECEWISE), key=sp.default_sort_key)
        is_nested = any(contains_type(arg, *PIECEWISE) for node in nodes for arg in node.args)
        if is_nested or not 1 < len(nodes) <= MAX_PIECEWISE_TERMS:
            return expr
        terms = []
        for cases in product(*map(_list_cases, nodes)):
            value = sp.expand_mul(expr.xreplace({node: case[0] for node, case in zip(nodes, cases, strict=True)}))
            terms.append(sp.Mul(value, *(guard for _, guard in cases)))
        return sp.Add(*terms)
    if expr.is_Add or expr.is_Mul or isinstance(expr, BINDERS):
        return build_unevaluated(expr.func, *map(expand_case_sums, expr.args))
    return expr


def _list_cases(node: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the values of `node`, each with the product of indicators that is 1 where it applies."""
    if isinstance(node, sp.Abs):
        branches = [(node.args[0], build_relation(sp.Gt, node.args[0], 0)), (-node.args[0], sp.true)]
    elif isinstance(node, Indicator):
        branches = [(sp.S.One, node.args[0]), (sp.S.Zero, sp.true)]
    elif isinstance(node, sp.Piecewise):
        branches = [tuple(branch) for branch in node.args]
    else:
        kind = sp.Ge if isinstance(node, sp.Max) else sp.Le
        branches = [
            (a, sp.And(*(build_relation(kind, a, b) for b in node.args[k + 1 :]))) for k, a in enumerate(node.args)
        ]
    cases, remainder = [], sp.S.One
    for value, condition in branches:
        cases.append((value, remainder * Indicator(condition)))
        remainder *= Indicator(sp.Not(condition))
    return cases
