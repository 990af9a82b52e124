"""Select the form of a mean, given the integral and the total mass of each component."""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from bayes_sym.expressions.functions import Indicator
from bayes_sym.expressions.traversal import contains_type
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.constructors import add, divide, multiply
from bayes_sym.symbolic.expression_operations import (
    get_free_symbols,
    is_rational,
    select_shortest,
)
from bayes_sym.symbolic.piecewise import simplify_to_piecewise
from bayes_sym.symbolic.simplify.simplifier import get_simplifier, simplify_expression
from bayes_sym.symbolic.simplify.sums import expand_around_functions

MAX_SIMPLIFIED_COMPONENTS = 8
"""Up to this many components, weights are also tried relative to the first."""
MAX_SYMBOLIC_COMPONENTS = 60
"""With more components, symbolic weights are not simplified: it takes seconds, and the sum stays unreadable."""


def simplify_ratio(values: list[sp.Expr], totals: list[sp.Expr], assumptions: Assumptions) -> sp.Expr:
    """Return Σ `values`/Σ `totals` in the shortest of the usual forms."""
    if len(values) == 1:
        if is_rational(quotient := divide(values[0], totals[0])):
            return simplify_expression(quotient, assumptions)
        is_plain = not contains_type(quotient, sp.Integral, sp.Sum, sp.Piecewise, Indicator)
        if is_plain and (cancelled := get_simplifier(assumptions).try_cancel_to_rational(quotient)) is not None:
            return cancelled
    if len(values) > MAX_SYMBOLIC_COMPONENTS and any(map(get_free_symbols, totals)):
        return _divide_long_sums(values, totals)
    weights = [simplify_expression(total, assumptions) for total in totals]
    if len(values) == 1:
        single_fraction = simplify_to_piecewise(divide(values[0], weights[0]), assumptions)
        if is_rational(single_fraction):
            return single_fraction
        return select_shortest(
            single_fraction,
            _divide_termwise(values[0], weights[0], assumptions),
            *_generate_odds_form(values[0], weights[0], assumptions),
        )
    if any(weight.has(Indicator) for weight in weights):
        return simplify_to_piecewise(add(*values) / add(*weights), assumptions)
    pairs = [
        (weight, simplify_expression(divide(value, weight), assumptions))
        for value, weight in zip(values, weights, strict=True)
        if weight != 0
    ]
    lead = next((weight for weight, mean in pairs if mean != 0), sp.S.One)
    forms = []
    for divisor in (lead, sp.S.One) if len(pairs) <= MAX_SIMPLIFIED_COMPONENTS else (sp.S.One,):
        relative_weights = [simplify_expression(divide(weight, divisor), assumptions) for weight, _ in pairs]
        terms = [
            multiply(relative_weight, mean) for relative_weight, (_, mean) in zip(relative_weights, pairs, strict=True)
        ]
        if len(pairs) < 5:
            mean = divide(add(*terms), add(*relative_weights))
            forms += [mean, simplify_to_piecewise(mean, assumptions)]
        else:
            forms.append(
                divide(add(*(simplify_expression(term, assumptions) for term in terms)), add(*relative_weights))
            )
    return select_shortest(*forms)


def _divide_long_sums(values: list[sp.Expr], totals: list[sp.Expr]) -> sp.Expr:
    """Return Σ `values`/Σ `totals`, with only the factors that all terms share cancelled."""
    terms = [term for term in (*values, *totals) if term != 0]
    common = set.intersection(*(set(sp.Mul.make_args(term)) for term in terms))
    numerator, denominator = (
        add(*(multiply(*(f for f in sp.Mul.make_args(term) if f not in common)) for term in column))
        for column in (values, totals)
    )
    return divide(numerator, denominator)


def _generate_odds_form(value: sp.Expr, total: sp.Expr, assumptions: Assumptions) -> Iterator[sp.Expr]:
    """If `total` is a sum of two exponentials, yield `value`/`total` with both divided by the first exponential."""
    terms = expand_around_functions(total, get_simplifier(assumptions))
    are_exponentials = all(contains_type(term, sp.exp) and not contains_type(term, Indicator) for term in terms)
    if len(terms) == 2 and are_exponentials and all(map(assumptions.is_positive, terms)):
        numerator, denominator = (
            add(
                *(
                    simplify_expression(t / terms[0], assumptions)
                    for t in expand_around_functions(e, get_simplifier(assumptions))
                )
            )
            for e in (value, total)
        )
        yield simplify_expression(numerator / denominator, assumptions)


def _divide_termwise(value: sp.Expr, total: sp.Expr, assumptions: Assumptions) -> sp.Expr:
    """Return `value`/`total` term by term: m + s·φ/Φ rather than (m·Φ + s·φ)/Φ."""
    factors = sp.Mul.make_args(value)
    sums = [factor for factor in factors if factor.is_Add and not is_rational(factor)]
    terms = (
        [multiply(divide(value, sums[0]), term) for term in sums[0].args] if len(sums) == 1 else sp.Add.make_args(value)
    )
    return add(*(simplify_to_piecewise(divide(term, total), assumptions) for term in terms))
