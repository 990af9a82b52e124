"""Observed statistics are used wherever they determine the likelihood, and refused elsewhere."""

import pytest
import sympy as sp

import bayes_sym as bs


@pytest.mark.parametrize("summaries", ["mean(y) = 3, sd(y) = 2", "sum(y) = 36, sum(y^2) = 152"])
def test_two_moments_determine_the_squares_about_a_known_mean(summaries):
    model = bs.Model(f"v ~ IG(2, scale=1); y[1..12] ~ N(1, v); observe {summaries}")
    assert model.estimator().expr == (1 + sp.Rational(11 * 4 + 12 * 2**2, 2)) / (2 + 6 - 1)


@pytest.mark.parametrize("distribution", ["Cauchy(m, 1)", "N(m, 1) rounded to 1", "N(1, exp(m))"])
def test_insufficient_mean_is_rejected(distribution):
    with pytest.raises(bs.InvalidInput, match="not sufficient"):
        bs.Model(f"m ~ N(0, 1); y[1..3] ~ {distribution}; observe mean(y) = 3").estimator()


def test_linear_rule_rejects_an_observed_bound():
    with pytest.raises(bs.InvalidInput, match="not a bound"):
        bs.Model("theta ~ Gamma(3, rate=2); x ~ Poisson(theta); observe x >= 2").find("linear_estimator")
