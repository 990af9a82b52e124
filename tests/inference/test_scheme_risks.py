"""Risks of rules under censoring, against the moments of order statistics and gamma tails."""

import numpy as np
import pytest
from scipy import stats

import bayes_sym as bs

POWER_SAMPLE = "theta ~ Gamma(2, rate=1); x[1..n] ~ Beta(theta, 1) "


def test_decreasing_exponential_terms_are_not_spacings():
    bias = bs.Model(POWER_SAMPLE + "censored after r").find("bias", rule="-sum(log(x)) - (n - r)*log(x[r])")
    largest, second = sum(1 / k for k in range(1, 6)), sum(1 / k for k in range(2, 6))  # of 5 exponential values
    assert bias.evaluate(n=5, r=2, theta=1) == pytest.approx(largest + 4 * second - 1)


def test_decreasing_terms_under_progressive_censoring_are_refused():
    with pytest.raises(bs.NotDerived, match="sampling distribution"):
        bs.Model(POWER_SAMPLE + "progressively censored by R[i]").find("bias", rule="-sum((R + 1)*log(x))")


def test_bayes_risk_of_a_threshold_on_the_total_time():
    model = bs.Model("theta ~ Discrete({1: 1/2, 2: 1/2}); x[1..n] ~ Exp(rate=theta) censored after r")
    threshold = 2 * np.log(2)
    expected = (stats.gamma(2).cdf(threshold) + stats.gamma(2, scale=1 / 2).sf(threshold)) / 2
    assert model.bayes_risk(loss="zero_one").evaluate(n=5, r=2) == pytest.approx(expected)
