"""Implicit ranges of user-defined likelihoods, optima near 0, far tails and huge samples."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, optimize, special
from sympy import stats

import bayes_sym as bs


def compute_mean(kernel, lo, hi):
    return integrate.quad(lambda t: t * kernel(t), lo, hi)[0] / integrate.quad(kernel, lo, hi)[0]


@pytest.mark.parametrize("prior", ["Flat", "Uniform(-20, 20)"])
def test_even_power_in_user_mass_allows_both_signs(prior):
    model = bs.Model(f"t ~ {prior}; x ~ N(t, 1); y ~ mass(exp(-t^2)*t^(2*y)/factorial(y), 0, oo)")
    expected = compute_mean(lambda t: t**4 * np.exp(-t * t - (t + 2) ** 2 / 2), -20, 20)
    assert model.estimator().evaluate(x=-2, y=2) == pytest.approx(expected)


def test_flat_prior_covers_range_where_user_density_is_nonnegative():
    model = bs.Model("t ~ Flat; x ~ density((1 + t*x)/2, -1, 1)")
    assert model.estimator().evaluate(x=0.5) == pytest.approx(1 / 6)


def test_information_of_a_hyperparameter_is_labelled_with_it_alone():
    model = bs.Model("b ~ Gamma(2, rate=1); t ~ Gamma(3, rate=b); x ~ Poisson(t)")
    assert "I(b) = " in str(model.find("fisher_information", target="b").steps)


def test_difference_of_normal_cdfs_keeps_its_upper_tail():
    model = "theta ~ Flat; x ~ Truncated(Normal(theta, sd=1/2), -1/4, 5); observe x = -203/1000"
    assert bs.Problem(model, find="predictive").solve().evaluate(x_new=-0.0613) == pytest.approx(0.3615002983)


@pytest.mark.parametrize("x", [1e-3, -1e-4, 1e-8, -1e-30])
def test_interior_mode_near_zero_keeps_its_relative_accuracy(x):
    expected = optimize.brentq(lambda t: x - t - 2 * t / (1 + t * t), -1, 1, xtol=1e-60)
    mode = bs.Model("t ~ Cauchy(0, 1); x ~ N(t, 1)").find("mode")
    assert mode.evaluate(x=x) == pytest.approx(expected, rel=1e-8, abs=0)


def test_symmetric_likelihood_has_its_maximum_at_exactly_zero():
    assert bs.Model("t ~ Flat; x[1..n] ~ Cauchy(t, 1)").ml().evaluate(x=[-0.3, 0.1, -0.1, 0.3]) == 0


def test_beta_median_after_a_trillion_trials():
    median = bs.Model("t ~ Beta(2, 2); x ~ Binomial(10^12, t); observe x = 3").find("median")
    assert median.evaluate() == pytest.approx(special.gammaincinv(5, 0.5) / 1e12, rel=1e-8, abs=0)


def test_huge_power_is_not_multiplied_out():
    model = bs.Model("t ~ Pareto(shape=2, scale=1); x[1..10^8] ~ Uniform(0, t); observe max(x) = 3")
    assert model.find("median").evaluate() == pytest.approx(3 * 2 ** (1 / (1e8 + 2)), rel=1e-13)


def test_compound_distributions_take_sympy_variables():
    t, x = sp.symbols("t x")
    prior = bs.Truncated(stats.Normal("t", 0, 2), -1, 2)
    model = bs.Model(prior=prior, likelihood=bs.Normal(t, var=1), parameter=t, data=x)
    expected = compute_mean(lambda t: np.exp(-t * t / 8 - (t - 1) ** 2 / 2), -1, 2)
    assert model.estimator().evaluate(x=1) == pytest.approx(expected)
    prior = bs.Mixture({stats.Beta("t", 2, 1): 0.5, bs.Beta(1, 2): 0.5})
    model = bs.Model(prior=prior, likelihood=bs.Bernoulli(t), parameter=t, data=x)
    assert model.estimator().evaluate(x=1) == pytest.approx(2 / 3)


def test_compound_distributions_reject_a_bare_formula():
    with pytest.raises(bs.InvalidInput, match="Density or Mass"):
        bs.Truncated(sp.exp(-sp.Symbol("t")), 0, 1)


def test_quantile_distance_from_endpoint_below_float_precision_is_rejected():
    model = bs.Model("t ~ density((1-t)^(-0.9)*exp(-t^3), 0, 1); x ~ Bernoulli(t)")
    assert model.find("quantile(0.99)").evaluate(x=1) == pytest.approx(1, abs=1e-15)
    with pytest.raises(bs.NotDerived, match="eight digits"):
        model.find("quantile(0.01)", target="1 - t").evaluate(x=1)  # 1.4e-20
    mixture = bs.Model("t ~ Mixture({Beta(1, 1/10): 1/2, Beta(3, 3): 1/2}); x ~ Bernoulli(t)")
    with pytest.raises(bs.NotDerived, match="eight digits"):
        mixture.find("quantile(0.01)", target="1 - t").evaluate(x=1)  # 3.1e-19
