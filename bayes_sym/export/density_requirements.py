"""Preparation of a density that the exports to SciPy and to `sympy.stats` share."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from bayes_sym.decision.quantities import QUANTITY_DEFINITIONS
from bayes_sym.derivation.solution import Solution
from bayes_sym.errors import DoesNotExist, InvalidInput, NotDerived
from bayes_sym.expressions.domain import Support
from bayes_sym.expressions.functions import Indicator
from bayes_sym.inference.identify_distribution import identify_distribution
from bayes_sym.inference.measure.component import Component
from bayes_sym.inference.measure.measure import Measure
from bayes_sym.runtime import timeout
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.constructors import sort_canonically
from bayes_sym.symbolic.expression_operations import depends_on
from bayes_sym.symbolic.integration.partition import split_into_segments
from bayes_sym.symbolic.simplify.simplifier import simplify_expression


def get_support(solution: Solution, library: str) -> Support:
    """Return the support of `solution`, derived from its `region` for a predictive density with no closed form."""
    if solution.support is not None:
        return solution.support
    variable = solution.variable
    if not isinstance(variable, sp.Symbol):
        raise InvalidInput(f"Only the density of one variable converts to {library}; request one with `target`.")
    assumptions = _get_assumptions(solution)
    supports = [
        piece.support
        for piece in split_into_segments(sp.S.One, variable, sp.And.make_args(solution.region), assumptions)
    ]
    return assumptions.compute_hull(supports)._replace(
        kind="integers" if variable in assumptions.integers else "interval"
    )


def _get_assumptions(solution: Solution) -> Assumptions:
    """Return the ranges of the constants and the data."""
    relations = (relation for relation in solution.domain.relations if not depends_on(relation, solution.variable))
    return Assumptions(solution.domain.integers).with_conditions(*relations)


def normalize_prior(solution: Solution) -> Solution:
    """Return a prior with the constant factor and family name that its formula omits.

    Return other solutions unchanged.
    """
    declaration = QUANTITY_DEFINITIONS.get(solution.quantity.name)
    is_prior = declaration and declaration.requires == "declared_densities" and not declaration.is_full_data_density
    # Point masses come from a mixture, whose weights are kept.
    if not is_prior or solution.support is None or sp.Tuple(solution.expr, solution.region).has(sp.Eq):
        return solution
    variable, assumptions = solution.variable, _get_assumptions(solution)
    measure = Measure(
        [Component(solution.expr * get_region_indicator(solution), {variable: solution.support})], assumptions
    )
    with timeout.enforce_timeout():
        total = measure.total
        if total.diverges:
            raise DoesNotExist(f"The prior of {variable} is improper, so it is not a distribution; use a proper prior.")
        subject, distribution_spec = identify_distribution(measure, variable) or (variable, None)
        density = solution.expr / simplify_expression(total.value, measure.assumptions)
    return replace(
        solution,
        expr=density,
        existence=sp.And(solution.existence, *total.existence_conditions),
        validity_conditions=sp.And(solution.validity_conditions, *total.validity_conditions),
        distribution_spec=distribution_spec if subject == variable else None,
    )


def get_region_indicator(solution: Solution) -> sp.Expr:
    """Return the indicator of `solution.region` if it is a union, otherwise 1.

    The support interval omits the gaps of a union.
    """
    return Indicator(solution.region) if solution.region.has(sp.Or) else sp.S.One


def get_point_masses(solution: Solution, library: str) -> list[sp.Expr]:
    """Return the support if it is a finite list of points, or [] for a density or a range of integers."""
    regions = sp.Or.make_args(solution.region)
    if all(isinstance(region, sp.Eq) and region.lhs == solution.variable for region in regions):
        return [region.rhs for region in sort_canonically(regions)]
    equations = sp.Tuple(solution.expr, solution.region).atoms(sp.Eq)
    points = [equation.rhs for equation in equations if depends_on(equation, solution.variable)]
    kind = get_support(solution, library).kind
    if kind == "closed" or any(kind == "interval" or point.is_integer is False for point in points):
        raise NotDerived(f"{library} has no distribution with point masses beside a density; use evaluate().")
    return []
