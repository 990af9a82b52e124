"""Data that depend on their earlier values, against least squares and transition counts."""

import numpy as np
import pytest
import sympy as sp

import bayes_sym as bs

AUTOREGRESSION = "theta ~ Flat; x[1..n] ~ N(theta*x[i-1], 1); let x[0] = 1"
SERIES = [2, 1, 3, 4]
SLOPE = 19 / 15


def test_formula_writes_out_the_first_term():
    result = bs.Model(AUTOREGRESSION).estimator()
    assert (result.conditions, result.verification.status) == (sp.true, "verified")
    entries = {sp.IndexedBase("x")[k]: value for k, value in enumerate(SERIES, 1)}
    assert result.expr.subs(sp.Symbol("n"), 4).doit().subs(entries) == sp.Rational(19, 15)
    assert result.evaluate(x=[SERIES, [1, 1, 1, 1]]) == pytest.approx([SLOPE, 1])
    assert "chain rule" in result.steps.text()
    assert "x₀ = 1" in repr(result)


def test_prediction_starts_from_the_last_value():
    assert bs.Model(AUTOREGRESSION).estimator(target="x_new").evaluate(x=SERIES) == pytest.approx(4 * SLOPE)
    predictive = bs.Model(f"{AUTOREGRESSION}; observe x = {SERIES}").predictive().to_scipy()
    assert (predictive.mean(), predictive.var()) == pytest.approx((4 * SLOPE, 1 + 16 / 15))


def test_second_order():
    model = bs.Model("a ~ Flat; b ~ Flat; x[1..n] ~ N(a*x[i-1] + b*x[i-2], 1); let x[0] = c, x[-1] = 0")
    expected = np.linalg.lstsq(np.array([[1, 2, 1, 3], [0, 1, 2, 1]]).T, SERIES, rcond=None)[0]
    assert model.estimator(target="a, b").evaluate(x=SERIES, c=1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("p ~ Gamma(1, rate=1); x[1..n] ~ Poisson(p*(1 + x[i-1])); let x[0] = 1", SERIES, 11 / 12),
        ("p ~ Beta(1, 1); x[1..n] ~ Binomial(x[i-1], p); let x[0] = 10", [7, 4, 1], 13 / 23),
        ("p ~ Beta(1, 1); x[1..n] ~ Bernoulli(p if x[i-1] = 1 else 1/2); let x[0] = 1", [1, 0, 0, 1, 1], 3 / 5),
    ],
)
def test_other_families_have_closed_forms(text, values, expected):
    result = bs.Model(text).estimator()
    assert not result.expr.has(sp.Integral)
    assert result.evaluate(x=values) == pytest.approx(expected)


def test_lag_from_sympy():
    (theta, n), x = sp.symbols("theta n"), sp.IndexedBase("x")
    kernel = sp.exp(-((x[bs.i] - theta * x[bs.i - 1]) ** 2) / 2)
    for likelihood in (bs.Normal(theta * x[bs.i - 1], var=1), kernel):
        model = bs.Model(prior=bs.Flat(), parameter=theta, likelihood=likelihood, data=x, size=n, let={x[0]: 1})
        assert model.estimator().evaluate(x=SERIES) == pytest.approx(SLOPE)


def test_figure_marks_the_mean():
    assert bs.figure(bs.Model(AUTOREGRESSION), x=SERIES).chart.marks[0].x == pytest.approx(SLOPE)


@pytest.mark.parametrize("find", ["risk", "bayes_risk", "fisher_information", "prior_predictive", "predictive(2)"])
def test_earlier_values_are_never_constants_of_an_average(find):
    with pytest.raises(bs.NotDerived, match="ependent data"):
        bs.Model(AUTOREGRESSION).find(find)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("theta ~ Flat; x[1..n] ~ N(theta*x[i-1], 1)", r"let x\[0\]"),
        (f"{AUTOREGRESSION}, x[-1] = 2", "unused"),
        (AUTOREGRESSION.replace("Flat", "Jeffreys"), "type it as a density"),
        (AUTOREGRESSION.replace("= 1", "= theta"), "must be known"),
        (f"{AUTOREGRESSION}; observe sum(x) = 2", "observe the list"),
    ],
)
def test_invalid_models_are_refused(text, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.Model(text)
