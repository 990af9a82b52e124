"""Conformance suite that runs automatically for every declared distribution family."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs
from bayes_sym.distributions.families import FAMILIES, lookup_family
from bayes_sym.distributions.normalization import compute_total_mass
from bayes_sym.numeric.evaluation.evaluate import compile_vectorized, evaluate_float
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.simplify.simplifier import simplify_expression

x = sp.Symbol("x")
DENSITIES = [family for family in FAMILIES if family is not bs.Point]
each_family = pytest.mark.parametrize("family", DENSITIES, ids=lambda family: family.name)


def choose_typical_values(family):
    """Return values within each parameter's range that satisfy the order constraints between parameters."""
    values = []
    for k, (lo, hi, kind) in enumerate(parameter.range for parameter in family.parameters):
        integer = 1 if hi == 1 else 2 + 3 * k if lo == -sp.oo else 9 - 3 * k
        values.append(integer if kind == "integers" else 0.35 if hi == 1 else round(1.3 + 0.9 * k, 1))
    return values


def build_distribution(family, values):
    return family(**{parameter.name: number for parameter, number in zip(family.parameters, values, strict=True)})


def build_density_and_grid(family):
    ((density, (lo, hi, kind)),) = build_distribution(family, choose_typical_values(family)).substitute_variables(x)
    lo, hi = max(float(lo), -3), min(float(hi), 8)
    return compile_vectorized(density), np.arange(lo, hi + 1) if kind == "integers" else np.linspace(lo, hi, 9)[1:-1]


@each_family
def test_density_is_normalized(family):
    ((density, (lo, hi, kind)),) = build_distribution(family, choose_typical_values(family)).substitute_variables(x)
    function = compile_vectorized(density)
    if kind == "integers":
        points = np.arange(float(lo), min(float(hi), 200_000) + 1)
        total = np.broadcast_to(function({"x": points}), points.shape).sum()
    else:
        total = integrate.quad(lambda point: function({"x": point}), float(lo), float(hi))[0]
    assert total == pytest.approx(1, rel=1e-6)


def compute_beta_negative_binomial_mass(counts, r, a, b):
    """Mix SciPy's nbinom over a beta density, because its betanbinom accepts only an integer `r`."""
    return [stats.beta(a, b).expect(lambda p, k=k: stats.nbinom.pmf(k, r, p), epsabs=1e-12) for k in counts]


@each_family
def test_density_matches_scipy(family):
    """A family without a SciPy convention fails here, unless it has a reference of its own."""
    values, (density, grid) = choose_typical_values(family), build_density_and_grid(family)
    if family is bs.BetaNegativeBinomial:
        expected = compute_beta_negative_binomial_mass(grid, *values)
    elif family is bs.VonMises:
        expected = stats.vonmises(values[1], values[0]).pdf(grid)
    else:
        frozen = getattr(stats, family.scipy.name)(*family.scipy.to_library(*values))
        expected = (frozen.pmf if hasattr(frozen.dist, "pmf") else frozen.pdf)(grid)
    assert density({"x": grid}) == pytest.approx(expected)


@each_family
def test_kernel_table_derives_symbolic_total(family):
    symbols = sp.symbols(f"u0:{len(family.parameters)}")
    distribution = build_distribution(family, symbols)
    assumptions = Assumptions(distribution.counts).with_conditions(*distribution.requirements)
    if family is bs.GeneralisedGamma:
        assumptions = assumptions.with_conditions(symbols[2] > 0)
    total = compute_total_mass(distribution.pieces, assumptions)
    assert total.has_closed_form
    point = dict(zip(map(str, symbols), choose_typical_values(family), strict=True))
    assert evaluate_float(simplify_expression(total.value, assumptions), point) == pytest.approx(1)


@each_family
def test_family_names_are_case_insensitive(family):
    assert all(lookup_family(name.upper()) is family for name in (family.name, *family.aliases))


def test_alternative_parameterizations_give_same_density():
    assert bs.Gamma(2, scale=4).pieces == bs.Gamma(2, rate=0.25).pieces
    assert bs.Normal(0, sd=2).pieces == bs.Normal(0, var=4).pieces == bs.Normal(0, precision=0.25).pieces


@pytest.mark.parametrize("make", [lambda: bs.Gamma(2, 3), lambda: bs.Normal(0, 2), lambda: bs.Geometric(0.5)])
def test_ambiguous_argument_requires_keyword(make):
    with pytest.raises(bs.InvalidInput, match="write"):
        make()
