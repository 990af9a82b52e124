"""Figures, sliders and loss tables for a scalar function of a list or a vector."""

import numpy as np
import pytest
from scipy import stats

import bayes_sym as bs

UNITS = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(theta[i])"
HIERARCHY = "mu ~ N(0, 4); theta[1..k] ~ N(mu, 1); x[1..k] ~ N(theta[i], 1)"
SHARES = "p[1..k] ~ Dirichlet(1); x[1..k] ~ Multinomial(n, p)"
LINEAR = "theta ~ MVN(0, v*I); y ~ MVN(X*theta, I)"
UNKNOWN_SCALE = "v ~ InverseGamma(3, scale=2); theta ~ MVN(0, v*I); y ~ MVN(X*theta, v*I)"
SAMPLE = "mu ~ MVN(0, I); x[1..n] ~ MVN(mu, I)"
X, y = np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([1, -2, 0.5])
COVARIANCE = np.linalg.inv(X.T @ X + np.eye(2))
MEAN = COVARIANCE @ X.T @ y
SCALE = 2 + y @ (y - X @ MEAN) / 2
COUNTS = {"a": 2, "b": 3, "x": [3, 0, 4]}
SLOPE = stats.norm(MEAN[1], COVARIANCE[1, 1] ** 0.5)
CASES = [
    (UNITS, "theta[3]", COUNTS, stats.gamma(6, scale=1 / 4)),
    (UNITS, "1/theta[3]", COUNTS, stats.invgamma(6, scale=4)),
    (f"{UNITS}; observe x = [3, 0, 4]", "theta[3]", {"a": 2, "b": 3}, stats.gamma(6, scale=1 / 4)),
    (HIERARCHY, "mu", {"x": [1, 2, 4]}, stats.norm(2, (4 / 7) ** 0.5)),
    (HIERARCHY, "theta[1]", {"x": [1, 2, 4]}, stats.norm(1.5, (1 / 2 + 1 / 7) ** 0.5)),
    (f"{HIERARCHY}; observe x = [1, 2, 4]", "theta[1] - theta[2]", {}, stats.norm(-0.5, 1)),
    (SHARES, "p[1]", {"x": [3, 0, 4], "n": 7}, stats.beta(4, 6)),
    (f"{SHARES}; observe x = [3, 0, 4]", "p[3]", {}, stats.beta(5, 5)),
    (SHARES, "p[3]", {"x": [3, 0, 4]}, stats.beta(5, 5)),
    (LINEAR, "a'*theta", {"X": X, "y": y, "v": 1, "a": [0, 1]}, SLOPE),
    (LINEAR, "theta[2]", {"X": X, "y": y, "v": 1}, SLOPE),
    (f"{LINEAR}; observe y = [1, -2, 0.5], v = 1", "theta[2]", {"X": X}, SLOPE),
    (UNKNOWN_SCALE, "v", {"X": X, "y": y}, stats.invgamma(4.5, scale=SCALE)),
    (UNKNOWN_SCALE, "theta[1]", {"X": X, "y": y}, stats.t(9, MEAN[0], (SCALE / 4.5 * COVARIANCE[0, 0]) ** 0.5)),
    (SAMPLE, "mu[2]", {"x": [[1, 2], [3, 4], [4, 6]]}, stats.norm(3, 0.5)),
]


@pytest.mark.parametrize(("model", "target", "values", "expected"), CASES)
def test_posterior_and_expected_loss_curves(model, target, values, expected):
    model = bs.Model(model)
    figure = bs.figure(model, target=target, **values)
    curve = figure.chart.series[-1]
    assert curve.ys == pytest.approx(expected.pdf(curve.xs), rel=1e-6)
    assert figure.chart.marks[0].x == pytest.approx(expected.mean())
    assert "axis" in figure.pgfplots()
    (curve,) = bs.figure(model, "expected_loss", target=target, **values).chart.series
    assert curve.ys == pytest.approx(expected.var() + (curve.xs - expected.mean()) ** 2)


def test_expected_loss_takes_its_target_from_a_typed_loss():
    (curve,) = bs.figure(LINEAR, "expected_loss", loss="(theta[2] - d)^2", X=X, y=y, v=1).chart.series
    assert curve.ys == pytest.approx(SLOPE.var() + (curve.xs - SLOPE.mean()) ** 2)


def test_prior_of_a_unit_is_drawn():
    prior = bs.figure(UNITS, target="theta[3]", **COUNTS).chart.series[0]
    assert prior.ys == pytest.approx(stats.gamma(2, scale=1 / 3).pdf(prior.xs))


@pytest.mark.parametrize(("model", "target"), [(UNITS, "theta[5]"), (SHARES, "p[5]")])
def test_chosen_list_is_long_enough_and_in_range(model, target):
    x = bs.figure(model, target=target).values["x"]
    assert len(x) >= 5
    assert all(isinstance(count, int) and count >= 0 for count in x)


def test_risks_of_a_unit():
    bayes, maximum_likelihood = bs.figure(UNITS, "risks", target="theta[2]", a=2, b=3).chart.series
    assert bayes.ys == pytest.approx((bayes.xs + (2 - 3 * bayes.xs) ** 2) / 16)
    assert maximum_likelihood.ys == pytest.approx(maximum_likelihood.xs)


@pytest.mark.parametrize("model", [UNITS, LINEAR])
def test_typed_loss_of_an_entry_is_drawn(model):
    curve = bs.figure(model, "losses", loss="(theta[1] - d)^4").chart.series[-1]
    assert curve.ys == pytest.approx(curve.xs**4)


@pytest.mark.parametrize(
    ("model", "kind", "options", "message"),
    [
        (UNITS, "posterior", {}, "choose one"),
        (UNITS, "expected_loss", {}, "choose one"),
        (UNITS, "risks", {}, "choose one"),
        (UNITS, "posterior", {"target": "theta[3]", "x": [1, 2]}, "right length"),
        (HIERARCHY, "risks", {"target": "theta[1]"}, "all groups"),
        (LINEAR, "posterior", {}, "choose one"),
        (LINEAR, "expected_loss", {}, "choose one"),
        (LINEAR, "risks", {"target": "theta[1]"}, "depends on a vector"),
        (SHARES, "posterior", {"target": "p[1]", "x": [3, 0, 4], "n": 9}, "that total"),
        (SHARES.replace("(n,", "(9,"), "posterior", {"target": "p[1]", "x": [3, 0, 4]}, "that total"),
        (LINEAR, "posterior", {"target": "theta[1]", "y": y}, "array for X"),
        (LINEAR, "posterior", {"target": "theta[1]", "X": X, "y": [1, 2]}, "shape"),
        (LINEAR, "posterior", {"target": "theta[1]", "X": X, "y": y, "v": -1}, "range"),
        (LINEAR, "posterior", {"target": "theta[3]", "X": X, "y": y}, "index"),
    ],
)
def test_figure_is_rejected(model, kind, options, message):
    with pytest.raises((bs.InvalidInput, bs.NotDerived), match=message):
        bs.figure(model, kind, **options)


@pytest.mark.parametrize(
    ("model", "values"), [(UNITS, COUNTS), (HIERARCHY, {"x": [1, 2, 4]}), (LINEAR, {"X": X, "y": y})]
)
def test_slider_redraws(model, values):
    pytest.importorskip("ipywidgets")
    pytest.importorskip("matplotlib")
    controls, message, picture = bs.sliders(model, target="theta[1]", **values).children
    before = bytes(picture.value)
    next(slider for slider in controls.children if slider.description[0] in "xy").value += 1
    assert message.value == ""
    assert bytes(picture.value) != before


@pytest.mark.parametrize(
    ("model", "target", "expected"),
    [
        (UNITS, "theta[1]", "(a + x₁)/(b + 1)²"),
        (UNITS, "sum(theta)", "Σᵢ (xᵢ + a)/(b + 1)"),
        (HIERARCHY, "mu", "2 Σᵢxᵢ/(2k + 1)"),
        (LINEAR, "theta[1]", "[(I/v + Xᵀ X)⁻¹ Xᵀ y]₁"),
        (LINEAR, None, "tr((I/v + Xᵀ X)⁻¹)"),
    ],
)
def test_loss_table_shows_the_estimator_and_its_risk(model, target, expected):
    table = bs.estimator_table(model, ["squared", "absolute"], target=target).text()
    squared_row = next(line for line in table.splitlines() if "squared" in line)
    assert expected in squared_row
