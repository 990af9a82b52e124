"""Risks that need the distribution of a total of counts with covariates, against enumeration."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import bayes_sym as bs


def test_binomial_total_with_unequal_trials():
    risk = bs.Model("p ~ Beta(2, 3); x[1..n] ~ Binomial(m[i], p)").risk(loss="absolute", rule="sum(x)/sum(m)")
    totals = np.arange(8)
    assert risk.evaluate(m=[2, 5], p=0.3) == pytest.approx(stats.binom.pmf(totals, 7, 0.3) @ abs(totals / 7 - 0.3))


def test_poisson_total_with_exposures():
    bias = bs.Model("theta ~ Gamma(2, rate=1); x[1..n] ~ Poisson(t[i]*theta)").find("bias", rule="1/(1 + sum(x))")
    assert bias.evaluate(t=[2, 5], theta=1) == pytest.approx((1 - np.exp(-7)) / 7 - 1)


def test_few_data_values_are_enumerated():
    model = bs.Model("theta ~ Discrete({0.2: 1/2, 0.6: 1/2}); x ~ Bernoulli(theta)")
    risk = model.risk(loss="zero_one", rule="0.2 + 0.4*x")
    assert not risk.expr.has(sp.floor)
    assert [risk.evaluate(theta=state) for state in (0.2, 0.6)] == pytest.approx([0.2, 0.4])
