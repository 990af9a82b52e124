"""Draws follow the stated distribution: families against their declared densities, typed ones against SciPy."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import bayes_sym as bs
from bayes_sym.distributions.base import VALUE
from bayes_sym.distributions.families import FAMILIES
from bayes_sym.numeric.integration.cdf_tables import create_table
from bayes_sym.numeric.integration.density import NumericDensity
from bayes_sym.simulation.distributions import ScalarSampler
from bayes_sym.simulation.scope import POINT, Scope

x, t = sp.symbols("x t")
SPECIAL_ARGUMENTS = {
    "Uniform": (1, 3),
    "Bernoulli": (0.3,),
    "Binomial": (7, 0.3),
    "BetaBinomial": (7, 2.5, 1.5),
    "Geometric": (0.3, 0),
    "NegativeBinomial": (2.5, 0.3),
    "DiscreteUniform": (-2, 4),
    "Hypergeometric": (20, 7, 9),
}
DRAW_COUNT = 5000
MAX_DISTANCE = 2.2 / np.sqrt(DRAW_COUNT)
"""The Kolmogorov distance exceeds it with a probability of about 1e-4."""


def draw_values(distribution, **draws):
    return ScalarSampler(distribution, Scope({}, DRAW_COUNT, draws), ()).draw_values(np.random.default_rng(1))


def compute_distance(values, compute_cdf):
    points = np.unique(np.quantile(values, np.linspace(0.02, 0.98, 49), method="lower"))
    return abs((values[:, None] <= points).mean(axis=0) - compute_cdf(points)).max()


@pytest.mark.parametrize("family", [f for f in FAMILIES if f.name != "Point"], ids=lambda family: family.name)
def test_family_follows_its_declared_density(family):
    arguments = SPECIAL_ARGUMENTS.get(family.name, (2.5, 1.5, 0.7))
    distribution = family(**{p.name: value for p, value in zip(family.parameters, arguments, strict=False)})
    ((density, (lo, hi, kind)),) = distribution.pieces
    reference = NumericDensity(density.xreplace({VALUE: POINT}), POINT, {}, float(lo), float(hi), kind == "integers")
    table = create_table(reference)
    assert compute_distance(draw_values(distribution), lambda points: table.compute_tail(points, False)) < MAX_DISTANCE
    if kind == "interval":
        logits = np.array([-5.0, 0.5, 5.0])
        quantiles = ScalarSampler(distribution, Scope({}, 3), ()).compute_quantiles(logits)
        assert table.compute_tail(quantiles, False) == pytest.approx(special.expit(logits), rel=1e-6)


TYPED = {
    "half line": (bs.Density(x ** (t - 1) * sp.exp(-x) / sp.gamma(t), x, 0, sp.oo), stats.gamma),
    "interval": (bs.Density(t * x ** (t - 1), x, 0, 1), stats.powerlaw),
    "heavy tails": (bs.Density(1 / (sp.pi * (1 + (x - t) ** 2)), x), stats.cauchy),
    "negative": (bs.Density(sp.exp(x - t), x, -sp.oo, t), lambda t: stats.weibull_max(1, t)),
    "moving bound": (bs.Density(2 * t**2 / x**3, x, t, sp.oo), lambda t: stats.pareto(2, scale=t)),
    "kink": (bs.Density(sp.exp(-abs(x - t)) / 2, x), stats.laplace),
    "narrow": (bs.Density(sp.exp(-((x - 500 * t) ** 2) / 2) / sp.sqrt(2 * sp.pi), x), lambda t: stats.norm(500 * t)),
    "cdf": (bs.CDF(1 - (1 + x**2) ** -t, x, 0, sp.oo), lambda t: stats.burr12(2, t)),
    "truncated": (bs.Truncated(bs.Normal(t, sd=1), 0, 2), lambda t: stats.truncnorm(-t, 2 - t, t)),
}


@pytest.mark.parametrize("name", TYPED)
@pytest.mark.parametrize("value_count", [1, 20])
def test_typed_density_is_inverted_in_both_tails(name, value_count):
    distribution, build_reference = TYPED[name]
    parameters, logits = np.linspace(0.6, 3, value_count), np.linspace(-12, 12, 4500 // value_count)
    sampler = ScalarSampler(distribution, Scope({}, value_count, {"t": parameters}), logits.shape)
    quantiles = sampler.compute_quantiles(np.tile(logits, (value_count, 1)))
    reference = build_reference(parameters[:, None])
    assert abs(reference.cdf(quantiles) - special.expit(logits)).max() < (1e-5 if value_count == 1 else 2e-4)
    assert abs(reference.logcdf(quantiles) - reference.logsf(quantiles) - logits).max() < 0.01


@pytest.mark.parametrize("value_count", [1, 50])
def test_typed_mass_function_is_inverted(value_count):
    means, logits = np.linspace(0.5, 40, value_count), np.linspace(-8, 8, 101)
    distribution = bs.Mass(t**x * sp.exp(-t) / sp.factorial(x), x)
    sampler = ScalarSampler(distribution, Scope({}, value_count, {"t": means}), logits.shape)
    expected = stats.poisson(means[:, None]).ppf(special.expit(logits))
    assert np.array_equal(sampler.compute_quantiles(np.tile(logits, (value_count, 1))), expected)


@pytest.mark.parametrize("exponential", [bs.Exponential(rate=1), bs.Density(sp.exp(-x), x, 0, sp.oo)])
def test_mixture_with_an_atom(exponential):
    values = draw_values(bs.Mixture({bs.Point(1): 0.2, bs.Uniform(5, 6): 0.3, exponential: 0.5}))

    def compute_cdf(points):
        return 0.2 * (points >= 1) + 0.3 * np.clip(points - 5, 0, 1) + 0.5 * stats.expon.cdf(points)

    assert compute_distance(values, compute_cdf) < MAX_DISTANCE


def test_invalid_parent_gives_nan_only_in_its_replication():
    means = np.resize([2.0, np.nan, -1.0, 1e300], DRAW_COUNT)
    assert np.array_equal(np.isfinite(draw_values(bs.Poisson(t), t=means)), means == 2)
