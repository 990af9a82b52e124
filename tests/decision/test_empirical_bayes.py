"""Empirical Bayes, against the usual formulas and SciPy's optimiser."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayes_sym as bs

NORMAL = "theta[1..k] ~ N(mu, tau^2); x[1..k] ~ N(theta[i], 1)"
POISSON = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(theta[i])"
EXPONENTIAL = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Exponential(rate=theta[i])"
BINOMIAL = "theta[1..k] ~ Beta(a, b); x[1..k] ~ Binomial(20, theta[i])"
COUNTS = np.array([0, 3, 1, 9, 4, 14, 2, 6])
TIMES = np.array([0.1, 0.4, 7.5, 0.9, 0.2, 1.6, 0.05, 3.1])


def solve_problem(model, find, **options):
    return bs.Problem(model, find, **options).solve()


def fit_hyperparameters(log_density):
    options = {"xatol": 1e-9, "fatol": 1e-13}
    return np.exp(
        optimize.minimize(lambda u: -log_density(*np.exp(u)).sum(), [0, 0], method="Nelder-Mead", options=options).x
    )


@pytest.mark.parametrize("x", [np.array([1, 5, -3, 2]), np.array([1, 1.5, 1, 2])])
def test_normal_means_shrink_by_the_positive_part(x):
    factor = max(0, 1 - 1 / x.var())
    assert solve_problem(NORMAL, "hyperparameters").evaluate(x=x) == pytest.approx(
        (x.mean(), max(0, x.var() - 1) ** 0.5)
    )
    assert solve_problem(NORMAL, "empirical_bayes").evaluate(x=x, i=[1, 2, 3, 4]) == pytest.approx(
        x.mean() + factor * (x - x.mean())
    )


def test_generic_group_represents_all_groups():
    result = solve_problem("theta ~ N(0, v); x ~ N(theta, 1)", "empirical_bayes")
    assert result.evaluate(x=[1, 5, -3], i=2) == pytest.approx(5 * (1 - 3 / 35))
    assert result.verification.status == "verified"


def test_only_named_hyperparameters_are_estimated():
    assert solve_problem(POISSON, "hyperparameters(b)").evaluate(a=2, x=COUNTS) == pytest.approx(2 / COUNTS.mean())
    assert solve_problem(EXPONENTIAL, "hyperparameters(a)").evaluate(b=2, x=TIMES) == pytest.approx(
        1 / np.log1p(TIMES / 2).mean()
    )


@pytest.mark.parametrize(
    ("model", "x", "distribution"),
    [
        (POISSON, COUNTS, lambda a, b: stats.nbinom(a, b / (1 + b))),
        (EXPONENTIAL, TIMES, lambda a, b: stats.lomax(a, scale=b)),
        (BINOMIAL, COUNTS, lambda a, b: stats.betabinom(20, a, b)),
    ],
)
def test_likelihood_and_moment_methods(model, x, distribution):
    matched = solve_problem(model, "hyperparameters_by_moments").evaluate(x=x)
    assert distribution(*matched).stats() == pytest.approx((x.mean(), x.var()))
    best = fit_hyperparameters(
        lambda a, b: distribution(a, b).logpdf(x) if model is EXPONENTIAL else distribution(a, b).logpmf(x)
    )
    assert solve_problem(model, "hyperparameters").evaluate(x=x) == pytest.approx(best, rel=1e-5)


def test_observed_data_give_numeric_estimate_per_group():
    x = np.random.default_rng(1).negative_binomial(2, 0.3, 150)
    a, b = fit_hyperparameters(lambda a, b: stats.nbinom.logpmf(x, a, b / (1 + b)))
    result = solve_problem(f"{POISSON}; observe x = {x.tolist()}", "empirical_bayes")
    assert result.evaluate() == pytest.approx((x + a) / (1 + b), rel=1e-5)


def test_pump_failures_with_exposures():
    t, x = [94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5], [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
    result = solve_problem("theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(t[i]*theta[i])", "hyperparameters")
    best = fit_hyperparameters(lambda a, b: stats.nbinom.logpmf(x, a, b / (b + np.array(t))))
    assert result.evaluate(x=x, t=t) == pytest.approx(best, rel=1e-5)


def test_plug_in_estimator_supports_any_loss():
    result = solve_problem(POISSON, "empirical_bayes(b)", loss="precautionary")
    assert result.evaluate(a=2, x=COUNTS, i=4) == pytest.approx((11 * 12) ** 0.5 / (1 + 2 / COUNTS.mean()))


@pytest.mark.parametrize(
    ("find", "error"), [("hyperparameters", bs.NotDerived), ("empirical_bayes_by_moments", bs.DoesNotExist)]
)
def test_underdispersed_counts_have_no_estimate(find, error):
    with pytest.raises(error):
        solve_problem(POISSON, find).evaluate(x=[2, 3, 2, 3], i=1)
    with pytest.raises(error, match="vary too little"):
        solve_problem(f"{POISSON}; observe x = [2, 3, 2, 3]", find)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("theta ~ N(mu, v); x[1..n] ~ N(theta, 1)", "a parameter for each group"),
        ("theta ~ N(0, 1); x ~ N(theta, 1)", "no free hyperparameters"),
        ("theta ~ Beta(a, b); x ~ Bernoulli(theta)", "determine"),
    ],
)
def test_unsupported_problem_is_rejected(model, message):
    with pytest.raises(bs.BayesSymError, match=message):
        solve_problem(model, "hyperparameters")
