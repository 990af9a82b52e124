"""Observed lists are used at any size, and a value for `evaluate` is used or rejected."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import bayes_sym as bs

CAUCHY = "theta ~ N(0, 1); x[1..n] ~ Cauchy(theta, 1)"
COUNTS = "theta ~ Gamma(2, rate=1); x[1..n] ~ Poisson(theta)"


def build_observed_model(model, sample):
    return bs.Model(model, observe={sp.Symbol("x"): sample})


def integrate_posterior_mean(grid, log_prior, log_likelihoods):
    log_density = log_prior + log_likelihoods.sum(axis=0)
    return np.average(grid, weights=np.exp(log_density - log_density.max()))


@pytest.mark.parametrize("size", [41, 500])
def test_long_observed_list_is_used_and_verified(size):
    sample = np.random.default_rng(size).normal(1, 1, size).round(2)
    result = build_observed_model(CAUCHY, sample).estimator()
    grid = np.linspace(-2, 4, 2001)
    expected = integrate_posterior_mean(grid, stats.norm.logpdf(grid), stats.cauchy.logpdf(sample[:, None], grid))
    assert result.evaluate() == pytest.approx(expected, rel=1e-7)
    assert result.evaluate(x=sample, n=size) == pytest.approx(expected, rel=1e-7)
    assert result.verification.status == "verified"
    with pytest.raises(bs.InvalidInput, match="observes another x"):
        result.evaluate(x=sample + 1)


def test_ten_thousand_counts_are_verified():
    sample = np.random.default_rng(0).poisson(3, 10_000)
    result = build_observed_model(COUNTS, sample).estimator()
    assert result.expr == sp.Rational(2 + int(sample.sum()), 10_001)
    assert result.verification.status == "verified"


def test_irrational_statistic_of_a_long_list():
    sample = (1.01 + np.random.default_rng(0).pareto(3, 300)).round(3)
    model = "theta ~ Gamma(2, rate=1); x[1..n] ~ Pareto(shape=theta, scale=1)"
    posterior = build_observed_model(model, sample).posterior()
    assert posterior.to_scipy().mean() == pytest.approx(302 / (1 + np.log(sample).sum()))
    assert posterior.verification.status == "verified"
    with pytest.raises(bs.InvalidInput, match="outside its support"):
        build_observed_model(model, [*sample, 0.5]).posterior()


def test_expression_and_prior_contain_the_observed_values():
    sample = np.arange(45) / 20
    model = build_observed_model(CAUCHY, sample)
    mean = model.estimator()
    assert not mean.expr.free_symbols
    theta, y = sp.symbols("theta y")
    updated = bs.Model(prior=model.posterior().as_prior(), parameter=theta, likelihood=bs.Cauchy(theta, 1), data=y)
    assert updated.estimator().evaluate(y=3) == pytest.approx(bs.Model(CAUCHY).estimator().evaluate(x=[*sample, 3]))


def test_list_of_groups_is_observed_through_a_plain_symbol():
    model = build_observed_model("theta[1..k] ~ Gamma(2, rate=1); x[1..k] ~ Poisson(theta[i])", [4, 0])
    assert model.estimator().evaluate() == pytest.approx([3, 1])


def test_mixture_weight_from_ten_observations():
    sample = np.arange(10) / 4
    model = build_observed_model("p ~ Beta(1, 1); x[1..n] ~ Mixture({N(0, 1): p, N(3, 1): 1 - p})", sample)
    grid, column = (np.arange(20000) + 0.5) / 20000, sample[:, None]
    densities = grid * stats.norm.pdf(column) + (1 - grid) * stats.norm.pdf(column, 3)
    assert model.estimator().evaluate() == pytest.approx(integrate_posterior_mean(grid, 0, np.log(densities)))


def test_closed_form_has_the_long_list_substituted():
    sample = np.arange(45) / 20
    likelihood = build_observed_model(CAUCHY, sample).find("likelihood").expr
    assert float(likelihood.subs("theta", 1)) == pytest.approx(stats.cauchy.pdf(sample, 1).prod(), rel=1e-9, abs=0)


def test_assumption_of_a_huge_sample_size():
    result = bs.Model("theta ~ Beta(1, 1); x[1..n] ~ Bernoulli(theta); assume n > 100000000").estimator()
    assert str(result) == "(Σᵢxᵢ + 1)/(n + 2)"


def test_statistic_of_a_million_observations():
    model = bs.Model("theta ~ Beta(1, 1); x[1..1000000] ~ Bernoulli(theta); observe sum(x) = 5")
    assert model.estimator().expr == sp.Rational(6, 1_000_002)


def test_constant_beyond_the_float_range():
    result = bs.Model("theta ~ Beta(10^320, 10^320); x ~ Binomial(n, theta)").estimator()
    assert result.evaluate(n=3, x=1) == pytest.approx(0.5)


def test_masked_value_is_rejected_everywhere():
    masked, model = np.ma.array([1, 2, 99], mask=[0, 0, 1]), bs.Model(COUNTS)
    groups = bs.Model("theta[1..k] ~ Gamma(2, rate=1); x[1..k] ~ Poisson(theta[i])")
    vector = bs.Model("mu ~ MVN(m, V); x ~ MVN(mu, S)")
    calls = (
        lambda: model.estimator().evaluate(x=masked),
        lambda: model.posterior().to_scipy(x=masked),
        lambda: bs.figure(model, x=masked),
        lambda: groups.estimator().evaluate(x=masked),
        lambda: vector.estimator().evaluate(x=masked, m=np.zeros(3), V=np.eye(3), S=np.eye(3)),
    )
    for call in calls:
        with pytest.raises(bs.InvalidInput, match="masked"):
            call()
    assert model.estimator().evaluate(x=np.ma.array([1, 2])) == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("model", "consistent", "conflicting"),
    [
        (f"{COUNTS}; observe x = [1, 2]", dict(n=2), dict(n=3)),
        (f"{COUNTS}; observe x = [1, 2]", dict(unrelated=3), dict(X=[4, 5])),
        (f"{COUNTS}; observe x = [1, 2]", {}, dict(xbar=4)),
        (f"{COUNTS}; observe sum(x) = 3", dict(x=[1, 2], n=2), dict(x=[4, 5], n=2)),
        (f"{COUNTS}; observe n = 2", dict(x=[1, 2], n=2), dict(x=[1, 2], n=3)),
        ("t ~ Gamma(k, rate=2); x ~ Poisson(t); let k = 2*a", dict(a=1, k=2, x=3), dict(a=1, k=5, x=3)),
        ("t[1..k] ~ Gamma(2, rate=2); x[1..k] ~ Poisson(t[i]); observe x = [3, 0]", dict(i=1), dict(i=1, x=[4, 0])),
    ],
)
def test_value_that_conflicts_with_the_model_is_rejected(model, consistent, conflicting):
    result = bs.Model(model).estimator()
    assert result.evaluate(**consistent) == pytest.approx(5 / 3)
    with pytest.raises(bs.InvalidInput, match=r"observes|defines"):
        result.evaluate(**conflicting)


@pytest.mark.parametrize(
    ("values", "message"),
    [(dict(x=1, a=1, level=0.5), "part of the query"), (dict(x=[1, 2], a=[1, 2, 3]), "incompatible shapes")],
)
def test_invalid_value_is_rejected(values, message):
    with pytest.raises(bs.InvalidInput, match=message):
        bs.Model("theta ~ Gamma(a, rate=1); x ~ Poisson(theta)").find("interval").evaluate(**values)
