"""Credibility with estimated structural parameters, against hand calculations and a one-way analysis of variance."""

import numpy as np
import pytest
import sympy as sp

import bayes_sym as bs

PRIOR = "theta[1..k] ~ Moments(mean=mu, var=a); "
BALANCED = PRIOR + "x[1..k, 1..n] ~ Moments(mean=theta[i], var=v)"
ROWS = [[0, 1, 0], [2, 1, 2]]


@pytest.fixture(scope="module")
def premium():
    return bs.Model(BALANCED).find("empirical_bayes_by_moments")


def test_premiums_match_the_analysis_of_variance(premium):
    rows = np.random.default_rng(0).normal(np.arange(5)[:, None], 1, (5, 4))
    factor = 1 - rows.var(axis=1, ddof=1).mean() / (4 * rows.mean(axis=1).var(ddof=1))
    expected = rows.mean() + factor * (rows.mean(axis=1) - rows.mean())
    assert premium.evaluate(x=rows) == pytest.approx(expected)
    assert premium.evaluate(x=rows, i=2) == pytest.approx(expected[1])
    assert premium.verification.status == "verified"
    assert "credibility factor" in premium.steps.text()


def test_negative_variance_estimate_gives_no_credibility(premium):
    assert premium.evaluate(x=[[3, 0, 0], [3, 0, 3]]) == pytest.approx([1.5, 1.5])


@pytest.mark.parametrize("rows", [[[3, 0, 0]], [[1], [2]], [[1, 1], [1, 1]]])
def test_undetermined_variances_are_rejected(premium, rows):
    with pytest.raises(bs.DoesNotExist):
        premium.evaluate(x=rows)


def test_observed_claims_with_exposures():
    model = bs.Model(
        PRIOR + "x[1..k, 1..n[i]] ~ Moments(mean=m[i, j]*theta[i], var=v*m[i, j]);"
        "observe x = [[0, 2, 2, 3], [0, 1, 2]]; observe m = [[1, 2, 2, 2], [2, 3, 4]]"
    )
    assert model.find("hyperparameters_by_moments").expr == tuple(map(sp.Rational, ("5/8", "166/945", "11/30")))


def test_poisson_process_variance_is_the_mean():
    rule = bs.Model(PRIOR + "x[1..k, 1..n] ~ Poisson(theta[i])").find("empirical_bayes_by_moments")
    assert rule.evaluate(x=ROWS) == pytest.approx([7 / 12, 17 / 12])


def test_standard_deviations_are_roots_of_the_variance_estimates():
    model = bs.Model("theta[1..2] ~ Moments(mean=mu, sd=tau); x[1..2, 1..3] ~ N(theta[i], sigma^2)")
    estimates = model.find("hyperparameters_by_moments")
    assert estimates.evaluate(x=ROWS) == pytest.approx([1, np.sqrt(7 / 9), np.sqrt(1 / 3)])
    assert "σ̂" in estimates.steps.text()


@pytest.mark.parametrize(
    ("model", "options"), [(BALANCED, {"loss": "absolute"}), (PRIOR + "x[1..k, 1..n] ~ Exp(scale=theta[i])", {})]
)
def test_other_structures_are_refused(model, options):
    with pytest.raises(bs.NotDerived):
        bs.Model(model).find("empirical_bayes_by_moments", **options)
