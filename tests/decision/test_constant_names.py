"""Constant rules and constant targets."""

import pytest

import bayes_sym as bs

POISSON_SAMPLE = "theta ~ Gamma(2, rate=1); x[1..n] ~ Poisson(theta)"


@pytest.mark.parametrize("rule", ["S", "T/n", "s2"])
def test_undefined_statistic_is_not_a_constant_rule(rule):
    with pytest.raises(bs.InvalidInput, match="statistic"):
        bs.Model(POISSON_SAMPLE).risk(rule=rule)


def test_letter_of_a_statistic_is_a_constant_beside_the_data():
    risk = bs.Model(POISSON_SAMPLE).risk(rule="mean(x) + T")
    assert risk.evaluate(theta=3, n=6, T=2) == pytest.approx(3 / 6 + 2**2)


def test_distribution_function_below_its_support_has_mean_zero():
    assert bs.Model(POISSON_SAMPLE).find("mean", target="ppois(-1, theta)").evaluate() == 0
