"""Decomposition of an expected loss into the loss and a weight that is free of the decision."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import sympy as sp

from bayes_sym.expressions.functions import Implicit, Indicator
from bayes_sym.expressions.sympy_compat import create_product
from bayes_sym.expressions.traversal import build_unevaluated, contains_type
from bayes_sym.numeric.evaluation.expression_analysis import (
    WITH_LIMITS,
    ExpressionAnalyzer,
    VariableBinding,
    split_outer_binder,
)
from bayes_sym.numeric.integration.integration_order import OrderedIntegral, flatten_integral


def iter_bounded_losses(
    structure: ExpressionAnalyzer, objective: sp.Expr, decision: sp.Symbol
) -> Iterator[tuple[sp.Expr, VariableBinding]]:
    """Yield (loss, weight) for each single integral in `objective` whose loss may be bounded."""
    if objective.is_Add or objective.is_Mul:
        for part in objective.args:
            yield from iter_bounded_losses(structure, part, decision)
    elif isinstance(objective, sp.Integral) and len(objective.limits) == 1:
        binding = split_outer_binder(objective)
        body = binding.body
        if isinstance(body, sp.Piecewise):  # SymPy moves every factor inside, so take the weight from one branch
            weight = next(
                (_split_factors(structure, value, decision)[1] for value, _ in body.args if value != 0), sp.S.One
            )
            loss = body
        else:
            loss, weight = _split_factors(structure, body, decision)
        divides = any(
            power.exp.is_negative and decision in structure.get_symbols(power) for power in loss.atoms(sp.Pow)
        )
        may_be_bounded = divides or loss.has(sp.Piecewise, sp.exp, sp.Min, Indicator)
        if may_be_bounded and decision not in structure.get_symbols(objective.limits[0]):
            yield loss, binding._replace(body=weight)


def separate_decision_factors(structure: ExpressionAnalyzer, objective: sp.Expr, decision: sp.Symbol) -> sp.Expr:
    """Return a form of `objective` in which the work on the density is independent of the number of decisions."""
    separated = _separate_terms(structure, objective, decision)
    return _isolate_losses(structure, objective, decision) if separated is objective else separated


def _isolate_losses(structure: ExpressionAnalyzer, objective: sp.Expr, decision: sp.Symbol) -> sp.Expr:
    """Rewrite each integral of a loss in one variable as that of the loss times the marginal density."""
    if decision not in structure.get_symbols(objective) or not contains_type(objective, sp.Integral):
        return objective
    if objective.is_Add or objective.is_Mul:
        parts = (_isolate_losses(structure, part, decision) for part in objective.args)
        return build_unevaluated(objective.func, *parts)
    if not isinstance(objective, sp.Integral):
        return objective
    bindings, factors = flatten_integral(structure, split_outer_binder(objective))
    limits = {binding.variable: sp.Tuple(*binding[1:]) for binding in bindings}
    loss, kernel = structure.partition_factors(create_product(factors), decision)
    variables = [variable for variable in limits if variable in structure.get_symbols(sp.Tuple(*loss))]
    bound_symbols = structure.get_symbols(sp.Tuple(*(end for binding in bindings for end in binding[2:])))
    if len(variables) != 1 or len(bindings) > min(len(limits), 2) or not bound_symbols.isdisjoint((decision, *limits)):
        return objective
    for other in limits.keys() - variables:
        inside, kernel = structure.partition_factors(create_product(kernel), other)
        kernel.append(build_unevaluated(sp.Integral, create_product(inside), limits[other]))
    return build_unevaluated(OrderedIntegral, create_product([*loss, *kernel]), limits[variables[0]])


def _separate_terms(structure: ExpressionAnalyzer, objective: sp.Expr, decision: sp.Symbol) -> sp.Expr:
    """Rewrite a multiple integral of Σ a(d) b(θ) as Σ a(d) ∫ b(θ)."""
    if not isinstance(objective, sp.Integral | sp.Sum) or not structure.has_nested_search(
        *split_outer_binder(objective)[:2]
    ):
        return objective
    body, *limits = objective.args
    while body.func is objective.func:
        body, limits = body.args[0], [*body.args[1:], *limits]
    loss, kernel = _split_factors(structure, body, decision)
    variables = {limit[0] for limit in limits}
    if loss.has(*WITH_LIMITS, Implicit) or any(decision in structure.get_symbols(limit) for limit in limits):
        return objective
    groups = defaultdict(list)
    for term in sp.Add.make_args(loss.expand(force=True)):
        outside, inside = _split_factors(structure, term, decision)
        if not variables.isdisjoint(structure.get_symbols(outside)):
            return objective
        groups[outside].append(inside)
    integrals = (build_unevaluated(objective.func, sp.Add(*terms) * kernel, *limits) for terms in groups.values())
    terms = (sp.Mul(a, b, evaluate=False) for a, b in zip(groups, integrals, strict=True))
    return sp.Add(*terms, evaluate=False)


def _split_factors(structure: ExpressionAnalyzer, product: sp.Expr, symbol: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return (the factors of `product` that contain `symbol`, the other factors)."""
    varying, constant = structure.partition_factors(product, symbol)
    return sp.Mul(*varying), sp.Mul(*constant)
