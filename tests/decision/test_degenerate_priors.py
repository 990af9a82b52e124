"""Comparisons whose prior search or limit reaches the boundary of the prior's family."""

import pytest
import sympy as sp

import bayes_sym as bs


def test_minimax_under_truncated_beta_is_rejected_without_a_crash():
    model = bs.Model("theta ~ Truncated(Beta(a, b), 0, 1/10); x ~ Binomial(4, theta)")
    with pytest.raises(bs.NotDerived, match="minimax"):
        model.find("minimax")


def test_minimax_risk_of_poisson_mean_under_relative_loss_is_that_of_the_zero_rule():
    model = bs.Model("theta ~ Gamma(a, rate=b); x ~ Poisson(theta)")
    assert model.find("minimax_risk", loss="relative").evaluate() == 1


def test_linex_estimator_tends_to_endpoint_where_prior_concentrates():
    model = bs.Model("theta ~ Beta(a, b); x ~ Binomial(n, theta)")
    assert model.find("estimator_limit(a)", loss="linex(c)").evaluate(b=1, n=4, x=1, c=1) == 1
    assert model.find("estimator_limit(b)", loss="linex(c)").evaluate(a=1, n=4, x=1, c=1) == 0


def test_bayes_rule_for_two_states_is_admissible_without_a_closed_bayes_risk():
    assert bs.Model("mu ~ Discrete({-a: 1/2, a: 1/2}); y ~ N(mu, sigma^2)").find("admissible").expr is sp.true
