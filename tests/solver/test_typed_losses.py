"""A typed loss that equals a named loss is solved wherever the named loss is."""

import numpy as np
import pytest
from scipy import stats

from bayes_sym import Model, NotDerived

UNITS = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(theta[i])"
LINEAR = "theta ~ MVN(m, C); y ~ MVN(X*theta, S)"
X, C, S = np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([[2.0, 0.5], [0.5, 1]]), np.diag([1.0, 2, 3])
m, y = np.array([1.0, -1]), np.array([1.0, 2, 5])
VALUES = {"X": X, "C": C, "S": S, "m": m, "y": y}
COVARIANCE = np.linalg.inv(np.linalg.inv(C) + X.T @ np.linalg.inv(S) @ X)
MEAN = COVARIANCE @ (np.linalg.solve(C, m) + X.T @ np.linalg.solve(S, y))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [("(sum(theta) - d)^2", 13 / 4), ("d^2 - 2*d*sum(theta) + sum(theta)^2", 13 / 4), ("(d - mean(theta))^2", 13 / 12)],
)
def test_squared_error_of_a_sum_gives_the_sum_of_posterior_means(loss, expected):
    assert Model(UNITS).estimator(loss).evaluate(a=2, b=3, x=[3, 0, 4]) == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["(sum(theta) - d)^4", "(sum(theta) - d)^2 + d"])
def test_another_loss_is_not_taken_for_squared_error(loss):
    with pytest.raises(NotDerived):
        Model(UNITS).estimator(loss)


def test_vector_squared_error_has_a_risk_and_a_bayes_risk():
    model, theta = Model(LINEAR), np.array([0.5, 2.0])
    gain = COVARIANCE @ X.T @ np.linalg.inv(S)
    bias = (np.eye(2) - gain @ X) @ (m - theta)
    risk = model.risk(loss="(theta - d)'*(theta - d)").evaluate(theta=theta, **VALUES)
    assert risk == pytest.approx(bias @ bias + np.trace(gain @ S @ gain.T))
    assert model.bayes_risk(loss="(d - theta)'*(d - theta)").evaluate(**VALUES) == pytest.approx(np.trace(COVARIANCE))


def test_linex_loss_of_a_contrast():
    contrast = np.array([1, -1])
    result = Model(LINEAR).estimator("exp(2*(d - theta[1] + theta[2])) - 2*(d - theta[1] + theta[2]) - 1")
    assert result.evaluate(**VALUES) == pytest.approx(contrast @ MEAN - contrast @ COVARIANCE @ contrast)


def test_absolute_loss_of_one_unit_gives_its_median():
    result = Model(UNITS).estimator("abs(d - theta[3])")
    assert result.evaluate(a=2, b=3, x=[3, 0, 4]) == pytest.approx(stats.gamma(6, scale=1 / 4).median())


def test_loss_table_for_an_observed_group():
    model = Model("theta[1..k] ~ Gamma(2, rate=1); x[1..k] ~ Poisson(theta[i]); observe x = [0, 4]")
    actions = [model.estimator(f"table(theta[{k}] < 1: [0, 1], otherwise: [1, 0])").evaluate() for k in (1, 2)]
    assert actions == [0, 1]  # the posteriors have P(θ < 1) = 0.59 and 0.02


@pytest.mark.parametrize(("state", "expected"), [("b[2] < 1", 0), ("b[2] < 1/2", 1), ("b[1] - b[2] < 1/10", 1)])
def test_loss_table_for_entries_of_a_vector(state, expected):
    """The posterior mean is (0.8, 0.6), so each state is the more probable one where it holds there."""
    model = Model("b ~ MVN(0, I); y ~ MVN(X*b, I)")
    rule = model.estimator(f"table({state}: [0, 1], otherwise: [1, 0])", target=state.partition("<")[0])
    assert rule.evaluate(X=[[1, 0], [1, 1]], y=[1, 2]) == expected
