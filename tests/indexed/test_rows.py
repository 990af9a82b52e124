"""Groups with two indices, against hand formulas and quadrature of the stated model."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import bayes_sym as bs
from bayes_sym.rules.rows import statistics

COUNTS = "theta[1..k] ~ Gamma(a, rate=b); x[1..k, 1..n[i]] ~ Poisson(theta[i])"
ONE_WAY = "theta[1..k] ~ N(mu, u); x[1..k, 1..n] ~ N(theta[i], v)"
RAGGED = [[3, 0, 4], [1], [2, 5]]
BALANCED = np.array([[1.0, 2], [3, 5], [9, 7]])


def test_ragged_counts_update_each_group():
    result = bs.Model(COUNTS).estimator()
    assert str(result.expr) == "(a + Sum(x[i, j], (j, 1, n[i])))/(b + n[i])"
    assert result.verification.status == "verified"
    assert result.evaluate(a=2, b=1, x=RAGGED) == pytest.approx([9 / 4, 3 / 2, 3])
    assert result.evaluate(a=[2, 3], b=1, x=RAGGED, i=2) == pytest.approx([3 / 2, 2])
    assert "j = 1, …, nᵢ" in result.steps.text()


def test_a_row_may_have_any_family():
    model = bs.Model("theta[1..k] ~ Pareto(shape=a, scale=b); x[1..k, 1..n] ~ Uniform(0, theta[i])")
    assert model.estimator().evaluate(a=2, b=1, x=[[1, 2], [0.2, 0.5]]) == pytest.approx([8 / 3, 4 / 3])


def test_risk_of_a_rule_in_a_row():
    risk = bs.Model(COUNTS).risk("sum_{j=1}^{n[i]} x[i, j]/n[i]")
    assert risk.evaluate(theta=2, n=[4, 1]) == pytest.approx([0.5, 2])


def test_marginal_multiplies_the_groups():
    grid = np.linspace(0, 30, 30001)[:, None]
    densities = (stats.gamma(2).pdf(grid[:, 0]) * stats.poisson(grid).pmf(row).prod(axis=1) for row in RAGGED)
    expected = np.prod([density.sum() * 1e-3 for density in densities])
    assert bs.Model(COUNTS).marginal().evaluate(a=2, b=1, x=RAGGED) == pytest.approx(expected, rel=1e-6)


def test_full_conditionals_of_the_one_way_hierarchy():
    text = f"mu ~ Flat; v ~ InverseGamma(a, scale=b); {ONE_WAY.replace('1..n', '1..n[i]')}"
    of_theta, of_mu, of_v = bs.Model(text).full_conditionals().values()
    state = dict(a=2, b=1, u=2, mu=1, v=3, x=RAGGED)
    theta, lengths = np.array([1.0, 2, 3]), np.array([3, 1, 2])
    assert of_theta.to_scipy(**state).mean() == pytest.approx((1 / 2 + np.array([7, 1, 7]) / 3) / (1 / 2 + lengths / 3))
    assert of_mu.to_scipy(theta=theta, **state).var() == pytest.approx(2 / 3)
    squares = sum(((np.array(row) - mean) ** 2).sum() for row, mean in zip(RAGGED, theta, strict=True))
    assert of_v.to_scipy(theta=theta, **state).mean() == pytest.approx((1 + squares / 2) / (2 + 6 / 2 - 1))


def test_unknown_variance_uses_the_spread_within_rows():
    model = bs.Model("v ~ InverseGamma(2, scale=1); theta[1..k] ~ N(1, 2*v); x[1..k, 1..n[i]] ~ N(theta[i], v)")
    form = sum((np.array(r) - 1) @ np.linalg.solve(np.eye(len(r)) + 2, np.array(r) - 1) for r in RAGGED)
    assert model.estimator(target="v").evaluate(x=RAGGED) == pytest.approx((1 + form / 2) / (2 + 6 / 2 - 1))
    assert model.find("fisher_information", target="v").evaluate(v=1, n=[3, 1, 2]) == pytest.approx(6 / 2)


def test_empirical_bayes_shrinks_the_row_means():
    means = BALANCED.mean(axis=1)
    expected = means.mean() + (1 - 0.5 / means.var()) * (means - means.mean())
    assert bs.Model(ONE_WAY).find("empirical_bayes").evaluate(v=1, x=BALANCED) == pytest.approx(expected)


def test_empirical_bayes_with_exposures():
    exposures = [[1, 2, 3], [1], [2, 2]]
    totals, times = np.array([7, 1, 7]), np.array([6, 1, 4])
    rate = optimize.brentq(lambda b: (2 / b - (2 + totals) / (b + times)).sum(), 0.01, 100)
    text = COUNTS.replace("(theta[i])", "(t[i, j]*theta[i])")
    result = bs.Model(f"{text}; observe x = {RAGGED}, t = {exposures}, a = 2").find("empirical_bayes")
    assert result.evaluate() == pytest.approx((2 + totals) / (rate + times), rel=1e-6)


def test_a_wrong_statistic_is_withheld(monkeypatch):
    monkeypatch.setattr(statistics, "Normal", lambda mean, var: bs.Normal(mean, var=2 * var))
    with pytest.raises(bs.VerificationFailed):
        bs.Model(f"mu ~ Flat; {ONE_WAY}").estimator(target="mu")


def test_an_improper_prior_needs_every_group():
    model = bs.Model("theta[1..k] ~ density(1/theta[i], 0, oo); x[1..k, 1..n] ~ Poisson(theta[i])")
    with pytest.raises(bs.DoesNotExist):
        model.estimator(target="theta[1]").evaluate(x=[[1, 0], [0, 0]])


def test_rows_from_sympy():
    (a, b, k, j), (theta, x, n) = sp.symbols("a b k j"), map(sp.IndexedBase, ("theta", "x", "n"))
    model = bs.Model(
        prior={theta[bs.i]: bs.Gamma(a, rate=b)},
        likelihood={x[bs.i, j]: bs.Poisson(theta[bs.i])},
        size=(k, n[bs.i]),
        observe={x: RAGGED},
    )
    assert model.estimator(target=theta[1]).expr == (a + 7) / (b + 3)


@pytest.mark.parametrize(
    ("text", "target", "values", "mean"),
    [
        (COUNTS, "theta[1]", dict(a=2, b=1, x=RAGGED), 9 / 4),
        (f"mu ~ Flat; {ONE_WAY}", "theta[1]", dict(u=1, v=2, x=BALANCED), 3),
    ],
)
def test_figure_of_one_group(text, target, values, mean):
    assert bs.figure(bs.Model(text), target=target, **values).chart.marks[0].x == pytest.approx(mean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{ONE_WAY}; observe x = [[1, 2], [3]]", r"write 1\.\.n\[i\]"),
        (f"{ONE_WAY}; observe x = [1, 2]", "rows of numbers"),
        (f"{ONE_WAY}; observe mean(x) = 2", "takes the rows"),
        ("theta ~ N(0, 1); x[1..k, 1..n] ~ N(theta, 1)", "No parameter has a value for each group"),
        ("theta[1..k] ~ N(0, 1); x[1..k, 1..n] ~ N(j*theta[i], 1)", r"t\[i, j\]"),
        ("theta[1..k, 1..n] ~ N(0, 1); x[1..k, 1..n] ~ N(theta[i, j], 1)", "Only one statement"),
    ],
)
def test_invalid_models_are_refused(text, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.Model(text)


def test_invalid_values_are_refused():
    balanced, counts = bs.Model(ONE_WAY).estimator(), bs.Model(COUNTS).estimator()
    with pytest.raises(bs.InvalidInput, match=r"write 1\.\.n\[i\]"):
        balanced.evaluate(mu=0, u=1, v=1, x=RAGGED)
    for values, message in [
        (dict(x=[1, 2]), "nonempty rows"),
        (dict(x=[[1], []]), "nonempty rows"),
        (dict(x=[[1], [-1]], i=1), "outside its range"),
        (dict(x=RAGGED, n=[3, 1, 1]), "make them agree"),
        (dict(x=RAGGED, k=2), "each of the k groups"),
    ]:
        with pytest.raises(bs.InvalidInput, match=message):
            counts.evaluate(a=1, b=1, **values)
    with pytest.raises(bs.InvalidInput, match="two indices"):
        bs.Model(COUNTS).risk("mean(x)")
