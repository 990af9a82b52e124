"""Admissibility by Blyth's method, and limits of risks by the law of large numbers."""

import pytest
import sympy as sp

import bayes_sym as bs

NORMAL = "theta ~ N(0, tau^2); x[1..n] ~ N(theta, 1)"
EXPONENTIAL = "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta)"


@pytest.mark.parametrize(("model", "rule"), [("p ~ Beta(a, b); y ~ Binomial(n, p)", "y/n"), (NORMAL, "mean(x)")])
def test_limit_of_bayes_rules_is_admissible(model, rule):
    result = bs.Problem(model, find="admissible", rule=rule).solve()
    assert result.expr is sp.true and "Blyth" in result.steps.text()


def test_dominated_limit_of_bayes_rules_is_inadmissible():
    model = "theta ~ InverseGamma(a, scale=b); x[1..n] ~ Exponential(scale=theta)"
    assert bs.Problem(model, find="admissible", rule="mean(x)").solve().expr is sp.false


def test_risk_of_a_consistent_rule_tends_to_zero():
    result = bs.Problem(EXPONENTIAL, find="risk_limit(n)").solve()
    assert result.expr == 0 and "law of large numbers" in result.steps.text()
