"""State-space models, against the normal equations of all the states at once."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import bayes_sym as bs
from bayes_sym.rules.filters import elimination

SCALAR = "s[0] ~ N(m, P); s[1..k] ~ N(a*s[i-1], q); y[1..k] ~ N(c*s[i], r)"
SCALAR_VALUES = dict(m=1, P=2, a=0.9, q=0.5, c=1.5, r=0.7, y=[2.2, 1.1, 0.4])
VECTOR = "s[0] ~ MVN(m, P); s[1..k] ~ MVN(A*s[i-1], Q); y[1..k] ~ MVN(H*s[i], R)"
VECTOR_VALUES = dict(
    m=[0, 1], P=[[2, 0.5], [0.5, 1]], A=[[1, 1], [0, 1]], Q=[[0.3, 0.1], [0.1, 0.2]], H=[[1, 2]], R=[[0.5]]
) | dict(y=[[1.2], [1.9], [3.3]])


def solve_normal_equations(m, P, A, Q, H, R, y):
    """Return the mean and the covariance of the last state, from the precision matrix of all the states."""
    P, A, Q, H, R = map(np.atleast_2d, (P, A, Q, H, R))
    selectors = np.split(np.eye(len(P) * (len(y) + 1)), len(y) + 1)
    factors = [(selectors[0], np.atleast_1d(m), P)]
    for previous, current, value in zip(selectors, selectors[1:], y, strict=False):
        factors += [(current - A @ previous, np.zeros(len(P)), Q), (H @ current, np.atleast_1d(value), R)]
    covariance = np.linalg.inv(sum(X.T @ np.linalg.solve(C, X) for X, _, C in factors))
    mean = covariance @ sum(X.T @ np.linalg.solve(C, value) for X, value, C in factors)
    return selectors[-1] @ mean, selectors[-1] @ covariance @ selectors[-1].T


MEAN, VARIANCE = (moment.item() for moment in solve_normal_equations(*SCALAR_VALUES.values()))
MEANS, COVARIANCE = solve_normal_equations(*VECTOR_VALUES.values())


@pytest.mark.parametrize(
    ("find", "options", "expected"),
    [
        ("estimator", dict(target="s[k]"), MEAN),
        ("estimator", dict(loss="linex(2)"), MEAN - VARIANCE),
        ("bayes_risk", {}, VARIANCE),
        ("probability", dict(event="s[k] > 0"), stats.norm.cdf(MEAN / VARIANCE**0.5)),
        ("posterior_variance", dict(target="s[k+1]"), 0.81 * VARIANCE + 0.5),
        ("mean", dict(target="y_new"), 1.5 * 0.9 * MEAN),
    ],
)
def test_scalar_filter(find, options, expected):
    result = bs.Model(SCALAR).find(find, **options)
    assert result.verification.status == "verified"
    assert result.evaluate(**SCALAR_VALUES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("find", "options", "expected"),
    [
        ("estimator", dict(target="s[k]"), MEANS),
        ("posterior_variance", {}, COVARIANCE),
        ("bayes_risk", {}, np.trace(COVARIANCE)),
        ("posterior_variance", dict(target="s[k, 1] - s[k, 2]"), [1, -1] @ COVARIANCE @ [1, -1]),
        ("mean", dict(target="s[k+2, 1]"), MEANS[0] + 2 * MEANS[1]),
        ("posterior", {}, stats.multivariate_normal(MEANS, COVARIANCE).pdf([1, 1])),
    ],
)
def test_vector_filter(find, options, expected):
    result = bs.Model(VECTOR).find(find, **options)
    assert result.verification.status == "verified"
    assert result.evaluate(**VECTOR_VALUES, s=[1, 1]) == pytest.approx(expected)


@pytest.mark.parametrize("text", [SCALAR, VECTOR])
def test_steps_and_summary_show_the_recurrence(text):
    result = bs.Model(text).estimator()
    assert all(heading in result.steps.text() for heading in ("Prediction.", "Update."))
    assert r"V_{i|i-1}" in result.steps.latex()
    assert "Kᵢ =" in repr(result)


def test_observed_numbers_give_an_exact_result():
    model = bs.Model(
        "let s[0] = 0; s[1..k] ~ N(s[i-1] + u[i], 1); y[1..k] ~ N(s[i], 1); observe y = [3, 3], u = [1, 0]"
    )
    assert model.estimator().expr == sp.Rational(13, 5)


def test_long_series_reaches_the_steady_state_and_broadcasts():
    values = dict(m=0, P=1, a=1, c=1, q=1)
    variance = bs.Model(SCALAR).find("posterior_variance").evaluate(**values, r=[1, 2], k=200)
    assert variance == pytest.approx([(5**0.5 - 1) / 2, 1])
    assert bs.Model(SCALAR).estimator().evaluate(**values, r=1, y=np.full(10**4, 3.0)) == pytest.approx(3)


def test_a_vague_initial_state_keeps_its_accuracy():
    values = VECTOR_VALUES | dict(P=1e13 * np.eye(2), H=np.eye(2), R=np.eye(2), y=[[1, 2]])
    assert bs.Model(VECTOR).find("posterior_variance").evaluate(**values) == pytest.approx(np.eye(2), abs=1e-9)


def test_filters_from_sympy():
    (m, P, a, q, c, r, k), s, y = sp.symbols("m P a q c r k"), sp.IndexedBase("s"), sp.IndexedBase("y")
    prior = {s[0]: bs.Normal(m, var=P), s[bs.i]: bs.Normal(a * s[bs.i - 1], var=q)}
    model = bs.Model(prior=prior, likelihood={y[bs.i]: bs.Normal(c * s[bs.i], var=r)}, size=k)
    assert model.estimator(target=s[k]).evaluate(**SCALAR_VALUES) == pytest.approx(MEAN)
    initial, previous, s, m = (sp.MatrixSymbol(name, 2, 1) for name in ("s[0]", "s[i-1]", "s", "m"))
    P, A, Q = (sp.MatrixSymbol(name, 2, 2) for name in "PAQ")
    prior = {initial: bs.MultivariateNormal(m, P), s: bs.MultivariateNormal(A * previous, Q)}
    measurement = bs.MultivariateNormal(sp.MatrixSymbol("H", 1, 2) * s, sp.MatrixSymbol("R", 1, 1))
    model = bs.Model(prior=prior, likelihood={sp.MatrixSymbol("y", 1, 1): measurement}, size=k)
    assert model.estimator().evaluate(**VECTOR_VALUES) == pytest.approx(MEANS)


@pytest.mark.parametrize("kind", ["posterior", "expected_loss"])
def test_figures_run_the_filter(kind):
    values = bs.figure(bs.Model(SCALAR), kind, **SCALAR_VALUES).values
    assert sorted(values.values()) == pytest.approx([VARIANCE, MEAN])


@pytest.mark.parametrize("text", [SCALAR, VECTOR])
def test_a_wrong_gain_is_withheld(text, monkeypatch):
    original = elimination.condition_parent
    monkeypatch.setattr(
        elimination, "condition_parent", lambda *args: original(*args)._replace(gain=2 * original(*args).gain)
    )
    with pytest.raises(bs.VerificationFailed):
        bs.Model(text).estimator()


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (SCALAR, "s[1]", "last state"),
        (VECTOR, "s[1]", "last state"),
        (SCALAR.replace("a*s[i-1]", "s[i-1]^2"), None, "not linear"),
        (SCALAR.replace("N(c*s[i], r)", "Poisson(exp(s[i]))"), None, "only for normal"),
        (SCALAR.replace(", r)", ", s[i]^2)"), None, "cannot depend"),
        (SCALAR.replace("s[0] ~ N(m, P);", ""), None, "initial distribution"),
        (f"a ~ N(0, 1); {SCALAR}", None, "known constants"),
    ],
)
def test_unsupported_models_are_refused(text, target, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.Model(text).estimator(target=target)


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        (SCALAR, SCALAR_VALUES | dict(r=-1), "r > 0"),
        (SCALAR, SCALAR_VALUES | dict(k=2), "where k is needed"),
        (VECTOR, VECTOR_VALUES | dict(Q=[[1, 2], [2, 1]]), "semidefinite"),
        (VECTOR, VECTOR_VALUES | dict(y=[[1, 2]]), "correct its shape"),
    ],
)
def test_invalid_values_are_refused(text, values, message):
    with pytest.raises(bs.InvalidInput, match=message):
        bs.Model(text).estimator().evaluate(**values)
