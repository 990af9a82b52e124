"""Integration by parts of polynomial · exp(quadratic) · Φ(linear), which leaves Gaussian integrals."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from bayes_sym.expressions.functions import Phi
from bayes_sym.symbolic.asymptotics import compute_limit
from bayes_sym.symbolic.conditions import make_nonzero_condition
from bayes_sym.symbolic.constructors import ZERO, add, divide, exp, make_power, multiply, subtract
from bayes_sym.symbolic.expression_operations import depends_on, is_infinite, list_subexpressions, substitute
from bayes_sym.symbolic.integration.kernel_match import KernelMatch, expand_polynomial_about
from bayes_sym.symbolic.integration.normal_form import NormalTerm, to_normal_form
from bayes_sym.symbolic.simplify.separation import Parts, get_polynomial_coefficients, join_terms, separate_terms
from bayes_sym.symbolic.simplify.simplifier import is_zero, simplify_expression


def integrate_phi_by_parts(term: NormalTerm) -> tuple[KernelMatch, list[sp.Expr]] | None:
    """Return the boundary terms of the integral of `term`, and the summands of the remaining integrand; or None."""
    variable, assumptions = term.variable, term.assumptions
    nodes = (node for base in term.nonlinear_factors for node in list_subexpressions(base))
    functions = {node for node in nodes if isinstance(node, Phi) and depends_on(node, variable)}
    if len(functions) != 1:
        return None
    (cdf,) = functions
    argument = get_polynomial_coefficients(cdf.args[0], variable, assumptions)
    if argument is None or len(argument) != 2:
        return None
    density = multiply(argument[1], exp(-(cdf.args[0] ** 2) / 2), 1 / sp.sqrt(2 * sp.pi))
    boundary, remaining, conditions = [], [], []
    for part, scale in separate_terms(term.build_kernel(), (variable,), assumptions).items():
        summand = to_normal_form(multiply(term.coefficient, scale, part), variable, term.support, assumptions)
        if not part.has(cdf):
            remaining.append(multiply(summand.coefficient, summand.build_kernel()))
            continue
        polynomial = expand_polynomial_about(summand, ZERO, (cdf,))
        exponent = get_polynomial_coefficients(join_terms(summand.exponent), variable, assumptions)
        if summand.nonlinear_factors.get(cdf) != 1 or polynomial is None or exponent is None or len(exponent) > 3:
            return None
        antiderivative, residual = _find_antiderivative(polynomial, exponent)
        exponential = exp(join_terms(summand.exponent))
        conditions += [make_nonzero_condition(exponent[-1])] if exponent[1:] else []
        remaining.append(multiply(summand.coefficient, residual, exponential, cdf))
        for degree, coefficient in antiderivative.items():
            weight, kernel = multiply(summand.coefficient, coefficient), make_power(variable, degree) * exponential
            if (difference := _evaluate_between_bounds(multiply(kernel, cdf), term)) is None:
                return None
            boundary.append(multiply(weight, difference))
            remaining.append(multiply(-1, weight, kernel, density))
    if not boundary:
        return None
    match = KernelMatch("Gaussian", add(*boundary), tuple(conditions), support=term.support)
    return match, _collect_summands(remaining, term)


def _find_antiderivative(polynomial: list[sp.Expr], exponent: list[sp.Expr]) -> tuple[dict[int, sp.Expr], sp.Expr]:
    """Return (R by degree, c) with P e^Q = (R e^Q)′ + c e^Q, given the coefficients of P and of the `exponent` Q."""
    if len(exponent) == 1:
        return {k + 1: c / (k + 1) for k, c in enumerate(polynomial) if c != 0}, ZERO
    rest, antiderivative, offset = list(polynomial), {}, len(exponent) - 2
    for degree in reversed(range(len(polynomial) - offset)):
        if rest[degree + offset] == 0:
            continue
        coefficient = antiderivative[degree] = divide(rest[degree + offset], multiply(offset + 1, exponent[-1]))
        if offset:
            rest[degree] = subtract(rest[degree], multiply(coefficient, exponent[1]))
        if degree:
            rest[degree - 1] = subtract(rest[degree - 1], multiply(degree, coefficient))
    return antiderivative, rest[0] if offset else ZERO


def _evaluate_between_bounds(function: sp.Expr, term: NormalTerm) -> sp.Expr | None:
    """Return `function` at the upper bound of `term` minus its value at the lower one; None unless both are finite."""
    total = ZERO
    for end, side in term.support.directed_bounds:
        if is_infinite(end):
            value = compute_limit(function, term.variable, end, side, term.assumptions)
        else:
            value = substitute(function, {term.variable: end})
        if value is None or is_infinite(value):
            return None
        total = subtract(total, multiply(side, value))
    return total


def _collect_summands(summands: list[sp.Expr], term: NormalTerm) -> list[sp.Expr]:
    """Return `summands` with equal kernels combined, since a summand that cancels may have no finite integral."""
    totals: Parts = {}
    for summand in filter(None, summands):
        normal = to_normal_form(summand, term.variable, term.support, term.assumptions)
        exponent = {part: c for part, c in normal.exponent.items() if not is_zero(c, term.assumptions)}
        kernel = replace(normal, exponent=exponent).build_kernel()
        totals[kernel] = add(totals.get(kernel, ZERO), normal.coefficient)
    weights = {kernel: simplify_expression(total, term.assumptions) for kernel, total in totals.items()}
    return [multiply(weight, kernel) for kernel, weight in weights.items() if weight != 0]
