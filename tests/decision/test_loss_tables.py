"""Bayes tests and other finite decisions, against SciPy's distributions."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import bayes_sym as bs

NORMAL = "theta ~ N(mu, tau^2); x[1..n] ~ N(theta, sigma^2)"
ONE_SIDED = "table(theta <= t: [0, c0], theta > t: [c1, 0])"
SIMPLE = "theta ~ Discrete({0: p, 1: 1 - p}); x[1..n] ~ N(theta, 1)"
COSTS = "table(0: [0, c0], 1: [c1, 0])"
STANDARD = "theta ~ N(0, 1); x ~ N(theta, 1)"


def solve_problem(model, loss, find="estimator", **options):
    return bs.Problem(model, find, loss=loss, **options).solve()


def test_one_sided_normal_test_and_its_risk():
    values = {"mu": 1, "tau": 2, "sigma": 3, "t": 0.5, "c0": 4, "c1": 1}
    precision = 1 / 4 + 2 / 9
    cut = ((0.5 - stats.norm.ppf(1 / 5) / precision**0.5) * precision - 1 / 4) * 9 / 2
    rule, risk = solve_problem(NORMAL, ONE_SIDED), solve_problem(NORMAL, ONE_SIDED, "risk")
    assert isinstance(rule.expr.args[0].cond.lhs, sp.Sum)
    assert [rule.evaluate(x=[cut + step] * 2, **values) for step in (-1e-9, 1e-9)] == [0, 1]
    assert risk.evaluate(n=2, theta=0, **values) == pytest.approx(4 * stats.norm.sf(cut, 0, 3 / 2**0.5))
    assert risk.evaluate(n=2, theta=2, **values) == pytest.approx(stats.norm.cdf(cut, 2, 3 / 2**0.5))


def test_simple_null_against_simple_alternative():
    cut = 1 / 2 + np.log(2 * 0.3 / (5 * 0.7)) / 4
    errors = 0.3 * 2 * stats.norm.sf(cut, 0, 0.5) + 0.7 * 5 * stats.norm.cdf(cut, 1, 0.5)
    assert solve_problem(SIMPLE, COSTS, "bayes_risk").evaluate(n=4, p=0.3, c0=2, c1=5) == pytest.approx(errors)
    best = solve_problem(SIMPLE, COSTS, "bayes_constant", rule="mean(x) > k")
    assert best.evaluate(n=4, p=0.3, c0=2, c1=5) == pytest.approx(cut)


def test_minimax_test_has_equal_errors():
    risk = solve_problem(SIMPLE, "table(0: [0, 1], 1: [1, 0])", "minimax_risk")
    assert risk.evaluate(n=9) == pytest.approx(stats.norm.sf(1.5))


def test_sign_test_has_error_probability_one_quarter():
    assert solve_problem(
        STANDARD, "table(theta <= 0: [0, 1], otherwise: [1, 0])", "bayes_risk"
    ).evaluate() == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    "table", ["theta <= 0.4: [0, 3], theta > 0.4: [1, 0]", "theta > 0.4: [0, 1], otherwise: [3, 0]"]
)
def test_threshold_on_a_count(table):
    rule, x = solve_problem("theta ~ Beta(2, 3); x ~ Binomial(20, theta)", f"table({table})"), np.arange(21)
    is_low = stats.beta.cdf(0.4, 2 + x, 23 - x) > 1 / 4
    assert sp.Symbol("x") in rule.expr.args[0].cond.args
    assert list(rule.evaluate(x=x)) == list(~is_low if table.startswith("theta <=") else is_low)


def test_point_null_is_rejected_for_large_squares():
    model = "theta ~ Mixture({Point(0): 1/2, N(0, 3): 1/2}); x ~ N(theta, 1)"
    rule, x = solve_problem(model, "table(theta = 0: [0, 1], otherwise: [1, 0])"), np.linspace(-3, 3, 61)
    assert list(rule.evaluate(x=x)) == list(stats.norm.pdf(x, 0, 2) > stats.norm.pdf(x))


def test_three_named_actions():
    model = "theta ~ Discrete({0: 1/2, 1: 1/2}); x ~ N(theta, 1)"
    rule = solve_problem(model, "table(0: [0, 1, 1/4], 1: [1, 0, 1/4])", actions="low, high, defer")
    assert list(rule.evaluate(x=[0.5 - np.log(3.01), 0.5 - np.log(2.99), 0.5 + np.log(3.01)])) == [0, 2, 1]
    assert "d = 2 (defer)" in rule.steps.text()


def test_linear_costs_compare_the_posterior_mean():
    rule = solve_problem(STANDARD, "table(theta <= 1: [0, 1 - theta], theta > 1: [theta - 1, 0])")
    assert list(rule.evaluate(x=[1.999, 2.001])) == [0, 1]


def test_table_from_sympy_with_actions_as_values():
    theta = sp.Symbol("theta")
    rule = bs.Model(STANDARD).estimator(bs.loss_table({theta <= 0: [0, 1], True: [1, 0]}), actions=[-1, 1])
    assert list(rule.evaluate(x=[-0.1, 0.1])) == [-1, 1]


def test_piecewise_loss_with_symbolic_costs():
    rule = solve_problem(STANDARD, "Piecewise((c0*d, theta <= 0), (c1*(1 - d), True))", actions="0, 1")
    cut = 2**0.5 * stats.norm.ppf(2 / 5)
    assert list(rule.evaluate(c0=2, c1=3, x=[cut - 1e-6, cut + 1e-6])) == [0, 1]


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        ("table(theta <= 0: [0, 1], theta > 1: [1, 0])", {}, "cover"),
        ("table(theta <= 1: [0, 1], theta > 0: [1, 0])", {}, "both hold"),
        ("table(theta <= 0: [0, 1], theta > 0: [1])", {}, "one cost for each"),
        ("table(x <= 0: [0, 1], x > 0: [1, 0])", {}, "parameters alone"),
        ("table(theta <= 0: [0, 1], theta > 0: [1, 0])", {"actions": "1, 2, 3"}, "as many"),
        ("table(theta <= 0: [0, 1], theta > 0: [1, 0])", {"rule": "x"}, "one of the actions"),
    ],
)
def test_invalid_table_is_rejected(loss, options, message):
    with pytest.raises(bs.InvalidInput, match=message):
        solve_problem(STANDARD, loss, "risk", **options)
