"""The best linear rule and credibility, against textbook formulas and least squares on simulated data."""

import numpy as np
import pytest
import sympy as sp

import bayes_sym as bs

BUHLMANN = "theta ~ Moments(mean=mu, var=a); x[1..n] ~ Moments(mean=theta, var=v)"


def test_buhlmann_straub_premium_weights_the_data_by_exposure():
    model = bs.Model("theta ~ Moments(mean=mu, var=a); x[1..n] ~ Moments(mean=theta, var=v/w[i])")
    values = {"mu": 2, "a": 0.5, "v": 3, "w": [1, 2, 5], "x": [1, 4, 2.5]}
    factor = 8 / (8 + 3 / 0.5)
    assert model.find("credibility").evaluate(**values) == pytest.approx(factor)
    expected = factor * np.average(values["x"], weights=values["w"]) + (1 - factor) * 2
    assert model.find("linear_estimator").evaluate(**values) == pytest.approx(expected)


def test_rule_equals_least_squares_on_simulated_data():
    random = np.random.default_rng(1)
    theta = random.uniform(0, 1, 400_000)
    x, y = random.uniform(0, theta), random.poisson(5 * theta**2)
    coefficients = np.linalg.lstsq(np.column_stack([np.ones_like(x), x, y]), theta, rcond=None)[0]
    rule = bs.Problem(
        "theta ~ Uniform(0, 1); x ~ Uniform(0, theta); y ~ Poisson(5*theta^2)", "linear_estimator"
    ).solve()
    assert rule.verification.status == "verified"
    assert rule.evaluate(x=0.4, y=3) == pytest.approx(coefficients @ [1, 0.4, 3], rel=3e-3)


def test_rule_in_a_named_statistic_equals_the_linear_posterior_mean():
    model = bs.Model("v ~ InverseGamma(5, scale=b); x[1..n] ~ N(0, v)")
    rule = model.find("linear_estimator(sum(x^2))")
    assert rule.evaluate(b=2, x=[1, -2, 0.5]) == pytest.approx((2 + 5.25 / 2) / (5 + 1.5 - 1))


def test_observed_data_are_substituted():
    text = "lambda ~ Gamma(3, rate=2); x[1..50] ~ Poisson(lambda); observe mean(x) = 2"
    assert bs.Problem(text, "linear_estimator").solve().expr == sp.Rational(103, 52)


def test_matrix_rule_is_the_gain_form():
    rule = bs.Problem("theta ~ MVN(m, C); y ~ MVN(H*theta, R)", "linear_estimator").solve()
    m, C, H, R, y = np.array([1.0, 0]), np.diag([2.0, 1]), np.array([[1.0, 2]]), np.eye(1), np.array([4.0])
    expected = m + C @ H.T @ np.linalg.solve(H @ C @ H.T + R, y - H @ m)
    assert rule.evaluate(m=m, C=C, H=H, R=R, y=y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "find", "error"),
    [
        (BUHLMANN, "estimator", bs.InvalidInput),
        (BUHLMANN, "linear_estimator(sum(x^2))", bs.InvalidInput),
        (BUHLMANN, "linear_estimator(max(x))", bs.InvalidInput),
        ("theta ~ Moments(mean=1, var=1); x ~ N(theta^2, 1)", "linear_estimator", bs.InvalidInput),
        ("theta ~ Moments(mean=-1, var=1); x ~ Poisson(theta)", "linear_estimator", bs.InvalidInput),
        ("theta ~ Flat; x ~ N(theta, 1)", "linear_estimator", bs.InvalidInput),
        ("theta ~ N(0, 1); x ~ Cauchy(theta, 1)", "linear_estimator", bs.DoesNotExist),
    ],
)
def test_missing_moments_are_refused(model, find, error):
    with pytest.raises(error):
        bs.Problem(model, find).solve()


def test_linear_names_the_rule_in_a_risk():
    # The least mean squared error of a linear rule is Var θ − Cov(θ, x)²/Var x.
    expected = sp.Rational(1, 12) - sp.Rational(1, 24) ** 2 / sp.Rational(7, 144)
    assert (
        bs.Problem("theta ~ Uniform(0, 1); x ~ Uniform(0, theta)", "bayes_risk", rule="linear").solve().expr == expected
    )
