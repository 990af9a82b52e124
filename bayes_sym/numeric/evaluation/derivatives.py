"""Derivatives of trees with integrals and sums, away from their jumps, without SymPy's queries about assumptions."""

from __future__ import annotations

import sympy as sp

from bayes_sym.expressions.functions import Indicator
from bayes_sym.expressions.traversal import build_unevaluated
from bayes_sym.numeric.evaluation.expression_analysis import WITH_LIMITS, ExpressionAnalyzer, split_outer_binder


def differentiate_tree(structure: ExpressionAnalyzer, expr: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """Return the derivative of `expr`, with NaN for each part that has no rule."""

    def differentiate_part(part: sp.Expr) -> sp.Expr:
        return differentiate_tree(structure, part, variable)

    if variable not in structure.get_symbols(expr) or isinstance(expr, Indicator | sp.sign | sp.floor | sp.ceiling):
        return sp.S.Zero
    if expr == variable:
        return sp.S.One
    if expr.is_Add:
        return sp.Add(*map(differentiate_part, expr.args))
    if expr.is_Mul:
        return sp.Add(
            *(sp.Mul(*expr.args[:k], differentiate_part(a), *expr.args[k + 1 :]) for k, a in enumerate(expr.args))
        )
    if expr.is_Pow:
        base, exponent = expr.args
        return exponent * base ** (exponent - 1) * differentiate_part(base) + expr * sp.log(base) * differentiate_part(
            exponent
        )
    if isinstance(expr, sp.Abs):
        return sp.sign(expr.args[0], evaluate=False) * differentiate_part(expr.args[0])
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((differentiate_part(value), condition) for value, condition in expr.args), evaluate=False)
    if isinstance(expr, WITH_LIMITS):
        body, *limits = split_outer_binder(expr)
        if variable in structure.get_symbols(sp.Tuple(*limits)):
            return sp.nan
        if isinstance(expr, sp.Product):
            return expr * build_unevaluated(sp.Sum, differentiate_part(body) / body, sp.Tuple(*limits))
        return build_unevaluated(expr.func, differentiate_part(body), sp.Tuple(*limits))
    if isinstance(expr, sp.Function | sp.Max | sp.Min):
        varying = [k for k, arg in enumerate(expr.args) if variable in structure.get_symbols(arg)]
        return sp.Add(*(expr.fdiff(k + 1) * differentiate_part(expr.args[k]) for k in varying))
    return sp.nan
