"""An estimator from a model with observed data is a function of the data when it is used as a rule."""

import pytest

import bayes_sym as bs


def test_rule_from_a_defined_variable_ignores_the_observed_value():
    model = bs.Model("theta ~ N(0, 1); w ~ N(0, 1); x = theta + w; observe x = 3")
    rule = model.estimator(target="theta")
    # The rule x/2 has bias −θ/2 and variance 1/4.
    assert model.find("risk", rule=rule, target="theta").evaluate(theta=3) == pytest.approx(9 / 4 + 1 / 4)
