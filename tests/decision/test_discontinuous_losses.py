"""Losses with jumps, against a search over a grid that contains every breakpoint."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import bayes_sym as bs
from bayes_sym.decision.estimators import bayes_rule
from bayes_sym.decision.problem import DecisionProblem
from bayes_sym.symbolic.optimization.discontinuities import Case, Partition

NORMAL = "theta ~ N(0, 1); x ~ N(theta, 1)"
SPIKE = "theta ~ Mixture({N(0, 1): 1/2, Point(0): 1/2}); x ~ N(theta, 1)"
GAMMA = "theta ~ Gamma(2, rate=1); x ~ Poisson(theta)"
BETA = "theta ~ Beta(1, 1); x ~ Binomial(4, theta)"
CAUCHY = "theta ~ Cauchy(0, 1); x ~ N(theta, 1)"
LEVELS = (np.arange(4000) + 0.5) / 4000


def discretize_posterior(model, x):
    """Return (points, weights) of a fine discretization of the posterior."""
    if model == CAUCHY:
        points = np.linspace(-12, 12, 4001)
        weights = stats.cauchy.pdf(points) * stats.norm.pdf(x - points)
        return points, weights / weights.sum()
    distributions = {GAMMA: stats.gamma(2 + x, scale=1 / 2), BETA: stats.beta(1 + x, 5 - x)}
    points = distributions.get(model, stats.norm(x / 2, np.sqrt(1 / 2))).ppf(LEVELS)
    spike, slab = stats.norm.pdf(x) * (model == SPIKE), stats.norm.pdf(x, scale=np.sqrt(2))
    return np.append(points, 0), np.append(np.full(len(LEVELS), slab / len(LEVELS)), spike) / (spike + slab)


CASES = [
    (NORMAL, "(theta-d)^2 + Indicator(d != 0)", lambda t, d: (t - d) ** 2 + (d != 0), [-5, 1, 2.5]),
    (NORMAL, "(theta-d)^2 + Indicator(abs(d) > 0)", lambda t, d: (t - d) ** 2 + (d != 0), [-5, 1]),
    (NORMAL, "(theta-d)^2 + sign(d)^2 + abs(d)", lambda t, d: (t - d) ** 2 + (d != 0) + abs(d), [-5, 2.5, 3.5]),
    (NORMAL, "(theta-d)^2 + Indicator(d^2 > 1)", lambda t, d: (t - d) ** 2 + (d * d > 1), [-5, -3, 1, 2.5]),
    (
        NORMAL,
        "Piecewise((1, d = 2), ((theta-d)^2 + 1/4, True))",
        lambda t, d: 1 if d == 2 else (t - d) ** 2 + 0.25,
        [1],
    ),
    (GAMMA, "(theta-d)^2 + 5*Indicator(d > 0)", lambda t, d: (t - d) ** 2 + 5 * (d > 0), [0, 2, 3]),
    (NORMAL, "(theta-d)^2 + Indicator(d*theta < 0)", lambda t, d: (t - d) ** 2 + (d * t < 0), [0.5, 3]),
    (NORMAL, "(theta-d)^2 + Indicator(d > 0 and theta < 0)", lambda t, d: (t - d) ** 2 + (d > 0) * (t < 0), [0.5, 3]),
    (NORMAL, "(theta-d)^2 + Indicator(d^3 != d)", lambda t, d: (t - d) ** 2 + (d**3 != d), [0.4, 1.5, 8]),
    (GAMMA, "abs(theta-d) + Indicator(d > 0)", lambda t, d: abs(t - d) + (d > 0), [0, 4]),
    (BETA, "(theta-d)^2 + Indicator(d < 1)/4", lambda t, d: (t - d) ** 2 + (d < 1) / 4, [0, 3]),
    (BETA, "-(theta-d)^2", lambda t, d: -((t - d) ** 2), [1, 3]),
    (SPIKE, "(theta-d)^2 + Indicator(theta != d)", lambda t, d: (t - d) ** 2 + (t != d), [1, 2.5]),
    (SPIKE, "abs(theta-d) + Indicator(theta != d)", lambda t, d: abs(t - d) + (t != d), [1, 3]),
    (CAUCHY, "(theta-d)^2 + Indicator(d != 1/4)", lambda t, d: (t - d) ** 2 + (d != 0.25), [1, 4]),
]


@pytest.mark.parametrize(("model", "text", "loss", "data"), CASES, ids=[case[1] for case in CASES])
def test_estimator_and_posterior_risk_match_grid_search(model, text, loss, data):
    estimator = bs.Model(model).estimator(text)
    posterior_risk = estimator.posterior_risk()
    lower, upper = {GAMMA: (0, 6), BETA: (0, 1)}.get(model, (-6, 6))
    decisions = np.arange(lower * 200, upper * 200 + 1) / 200
    assert estimator.verification.status == "verified"
    for x in data:
        points, weights = discretize_posterior(model, x)
        costs = [np.sum(weights * loss(points, decision)) for decision in decisions]
        assert estimator.evaluate(x=x) == pytest.approx(decisions[np.argmin(costs)], abs=0.006)
        assert posterior_risk.evaluate(x=x) == pytest.approx(min(costs), abs=2e-3)


def test_hard_thresholding_is_a_formula():
    assert str(bs.Model(NORMAL).estimator("(theta-d)^2 + Indicator(d != 0)")) == "{ x/2 if |x| ≥ 2; 0 otherwise }"


def test_bayes_risk_of_hard_thresholding_matches_quadrature():
    marginal = stats.norm(scale=np.sqrt(2))
    expected = marginal.expect(lambda x: 1 / 2 + min(x * x / 4, 1), lb=-20, ub=20, points=[-2, 2])
    assert bs.Model(NORMAL).bayes_risk(loss="(theta-d)^2 + Indicator(d != 0)").evaluate() == pytest.approx(expected)


@pytest.mark.parametrize("model", [NORMAL, CAUCHY])
def test_unattained_infimum_is_no_estimator(model):
    estimator = bs.Model(model).estimator("(theta-d)^2 + Indicator(d >= 1)")
    assert estimator.evaluate(x=0) == pytest.approx(0, abs=1e-8)
    with pytest.raises(bs.DoesNotExist):
        estimator.evaluate(x=2.5)


def test_fixed_cost_does_not_change_the_inferred_target():
    estimator = bs.Model(GAMMA).estimator("(log(theta)-d)^2 + Indicator(d != 1)/9")
    assert estimator.evaluate(x=0) == pytest.approx(float(sp.digamma(2) - sp.log(2)))


def test_expected_loss_is_correct_at_range_endpoint():
    expected_loss = bs.Model(GAMMA).find("expected_loss", loss="(theta-d)^2 + 5*Indicator(d > 0)")
    assert expected_loss.evaluate(x=0, d=0) == pytest.approx(1.5)
    assert expected_loss.evaluate(x=0, d=1) == pytest.approx(5.5)


@pytest.mark.parametrize(
    "loss", ["sqrt(1 + (theta-d)^2)", "Piecewise(((theta-d)^2/2, abs(theta-d) < 1), (abs(theta-d) - 1/2, True))"]
)
def test_loss_with_bounded_slope_has_an_estimator_under_cauchy_tails(loss):
    assert bs.Model("theta ~ Flat; x ~ Cauchy(theta, 1)").estimator(loss).evaluate(x=3) == pytest.approx(3)


def test_loss_that_rounds_the_decision_is_rejected():
    with pytest.raises(bs.NotDerived, match="actions"):
        bs.Model(NORMAL).estimator("(theta-d)^2 + ceiling(d)")


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (NORMAL, "(theta-d)^2 + 9*Indicator(d != 1/3)"),
        (GAMMA, "(theta-d)^2 + 500*Indicator(d > 0)"),
        (SPIKE, "(theta-d)^2 + 50*Indicator(theta != d)"),
    ],
)
def test_check_withholds_estimator_that_ignores_a_breakpoint(monkeypatch, model, loss):
    monkeypatch.setattr(
        DecisionProblem,
        "partition_at_fixed_steps",
        lambda problem, _: Partition([Case(problem.formula, sp.true)], [], []),
    )
    monkeypatch.setattr(bayes_rule, "has_step_at_point_mass", lambda *_: False)
    with pytest.raises(bs.VerificationFailed):
        bs.Model(model).estimator(loss)


def test_window_probability_is_described_as_maximized():
    steps = " ".join(str(bs.Model(NORMAL).estimator("hit_or_miss(1)").steps).split())
    assert "from positive to negative, so the maximum" in steps


def test_numerical_search_returns_an_isolated_optimum_exactly():
    model = bs.Model("theta ~ Discrete({0: 1/2, 1: 1/4, 3: 1/4}); x ~ N(theta, 1)")
    assert model.estimator("(theta-d)^2 + Indicator(theta != d)").evaluate(x=5) == 3


def test_squared_error_with_a_step_needs_no_posterior_variance():
    model = bs.Model("theta ~ density(1/sqrt(theta), 0, oo); x ~ Rayleigh(theta)")
    points = 1 / np.sqrt(stats.gamma(3 / 4, scale=2).ppf(LEVELS))  # 1/θ² at x = 1 is Gamma(3/4, rate 1/2)
    mean = np.sqrt(1 / 2) * special.gamma(1 / 4) / special.gamma(3 / 4)
    decisions = np.arange(1, 3, 1 / 500)
    costs = [(decision - mean) ** 2 + np.mean(points - decision > 1 / 4) for decision in decisions]
    estimator = model.estimator("(theta - d)^2 + Indicator(theta - d > 1/4)")
    assert estimator.evaluate(x=1) == pytest.approx(decisions[np.argmin(costs)], abs=0.02)


def test_user_squared_error_of_unbounded_target_has_infinite_posterior_risk():
    model = bs.Model("theta ~ density(1/theta, 0, 1); x ~ Binomial(3, theta)")
    assert model.find("posterior_risk", loss="(theta/(1 - theta) - d)^2").evaluate(x=2) == np.inf


def test_posterior_risk_with_a_numerical_rule_inside_a_case():
    delta, theta = sp.Symbol("delta", positive=True), sp.Symbol("theta")
    model = bs.Model("theta ~ Beta(3/2, 1); x ~ Geometric(theta, start=0); observe x = 3")
    loss = (theta - bs.d) ** 2 + sp.Piecewise((sp.S.Half, theta - bs.d > delta), (0, True))
    posterior, decisions = stats.beta(5 / 2, 4), np.linspace(0, 1, 20001)
    costs = posterior.var() + (posterior.mean() - decisions) ** 2 + posterior.sf(decisions + 0.5) / 2
    assert model.find("posterior_risk", loss=loss).evaluate(delta=0.5) == pytest.approx(costs.min())
