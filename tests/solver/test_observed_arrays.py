"""`observe` in a model in matrices."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from bayes_sym import InvalidInput, Model, NotDerived

LINEAR = "theta ~ MVN(0, v*I); y ~ MVN(X*theta, I)"
OBSERVED = "observe X = [[1, 0], [1, 1], [1, 3]]; observe y = [1, -2, 0.5], v = 2"
X, y = np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([1, -2, 0.5])
RIDGE = np.linalg.solve(X.T @ X + np.eye(2) / 2, X.T @ y)


def test_observed_arrays_give_the_ridge_estimate():
    for model in (Model(f"{LINEAR}; {OBSERVED}"), Model(LINEAR).update(OBSERVED)):
        result = model.estimator()
        assert result.evaluate() == pytest.approx(RIDGE)
        assert result.evaluate(X=X, y=y, v=2) == pytest.approx(RIDGE)
        assert "We observe" in result.steps.text()


def test_observe_keyword_takes_arrays():
    n, p = sp.symbols("n p")
    model = Model(LINEAR, observe={sp.MatrixSymbol("X", n, p): X, sp.MatrixSymbol("y", n, 1): y})
    assert model.estimator().evaluate(v=2) == pytest.approx(RIDGE)


def test_marginal_is_at_the_observed_data_and_prior_predictive_is_not():
    model, marginal = Model(f"{LINEAR}; {OBSERVED}"), stats.multivariate_normal(cov=2 * X @ X.T + np.eye(3))
    assert model.marginal().evaluate() == pytest.approx(marginal.pdf(y))
    assert model.find("prior_predictive").evaluate(y=[0, 1, 2]) == pytest.approx(marginal.pdf([0, 1, 2]))


def test_observed_sample_has_a_row_for_each_observation():
    model = Model("mu ~ MVN(0, I); x[1..n] ~ MVN(mu, I); observe x = [[1, 2], [3, 4], [4, 6]]")
    assert model.estimator().evaluate() == pytest.approx([2, 3])
    assert model.posterior().to_scipy().mean == pytest.approx([2, 3])


def test_conflicting_value_is_rejected():
    with pytest.raises(InvalidInput, match="observes another y"):
        Model(f"{LINEAR}; {OBSERVED}").estimator().evaluate(y=y[::-1])


@pytest.mark.parametrize(
    "statement",
    [
        "theta = [1, 2]",
        "z = 1",
        "y = [1, 2], y = [2, 1]",
        "X = [[1, 0], [1]]",
        "y = [a, 2]",
        "v > 1",
        "v = -1",
        "y = [1]",
    ],
)
def test_invalid_observation_is_rejected(statement):
    with pytest.raises((InvalidInput, NotDerived)):
        Model(f"{LINEAR}; observe {statement}").estimator().evaluate(X=X, y=y, v=2)
