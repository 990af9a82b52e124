"""Results take the form that a textbook prints, and keep their value."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import bayes_sym as bs


def solve(model, find="estimator", **options):
    return bs.Problem(model, find, **options).solve()


def test_threshold_on_a_count_is_an_integer():
    rule = solve("theta ~ Discrete({1: 1/2, 2: 1/2}); k ~ Poisson(3*theta)", loss="zero_one")
    last = max(k for k in range(20) if stats.poisson.pmf(k, 3) >= stats.poisson.pmf(k, 6))
    assert rule.expr.args[0].cond.rhs == last


@pytest.mark.parametrize("variance", ["1 + 3*h", "1/(1 + 3*h)"])
def test_quadratic_threshold_is_solved(variance):
    rule = solve(f"h ~ Discrete({{0: 1/2, 1: 1/2}}); x ~ N(h, {variance})", loss="map")
    assert all(bound.lhs.is_Symbol for bound in rule.expr.args[0].cond.args)
    points, scale = np.linspace(-4, 4, 33), 2 if variance.startswith("1 +") else 0.5
    assert list(rule.evaluate(x=points)) == list(stats.norm.pdf(points, 1, scale) > stats.norm.pdf(points))


def test_half_integer_beta_is_elementary():
    result = solve("p ~ Beta(1/2, 1/2); x ~ Bernoulli(p); observe x = 1", "probability", event="p < 1/2")
    assert not result.expr.has(sp.betainc)
    assert result.evaluate() == pytest.approx(special.betainc(1.5, 0.5, 0.5))


@pytest.mark.parametrize(("count", "event"), [(0, "p > 1/100"), (2, "p < 1/100")])
def test_large_power_is_not_multiplied_out(count, event):
    result = solve(f"p ~ Beta(1, 1); x ~ Binomial(201, p); observe x = {count}", "probability", event=event)
    assert len(str(result)) < 50
    below = special.betainc(count + 1, 202 - count, 0.01)
    assert result.evaluate() == pytest.approx(below if "<" in event else 1 - below)


def test_short_forms():
    pareto = solve("theta ~ Gamma(a, rate=b); x[1..n] ~ Pareto(shape=theta, scale=m)")
    assert "log(xᵢ/m)" in str(pareto)
    assert pareto.evaluate(a=2, b=1, m=2, x=[3, 4]) == pytest.approx(4 / (1 + np.log(3)))
    logarithm = solve("p ~ Beta(1, 1); x ~ Binomial(n, p)", target="log(p)")
    assert logarithm.expr.has(sp.harmonic)
    assert logarithm.evaluate(n=3, x=1) == pytest.approx(-(1 / 2 + 1 / 3 + 1 / 4))
    known = solve("k ~ Binomial(4, 1/2); x ~ mass(binomial(4-k, x-k)*(1/2)^(4-k), k, 4); observe x = 2", "posterior")
    assert known.evaluate(k=[0, 1, 2, 3]) == pytest.approx(stats.binom.pmf([0, 1, 2, 3], 2, 2 / 3))
