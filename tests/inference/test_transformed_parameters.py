"""Densities of functions of the parameters, against SciPy's distributions."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import bayes_sym as bs


def test_joint_posterior_of_mean_and_variance_under_a_typed_prior_on_the_variance():
    model = bs.Model("mu ~ Flat; sigma^2 ~ density(1/sigma^2, 0, oo); x[1..n] ~ N(mu, sigma^2)")
    density = model.find("posterior", target="(mu, sigma^2)")
    expected = stats.invgamma(1, scale=7).pdf(2) * stats.norm(3, np.sqrt(2 / 3)).pdf(1)
    assert density.evaluate(mu=1, psi=2, x=[1, 2, 6]) == pytest.approx(expected)
    assert density.verification.status == "verified"


def test_transformed_region_couples_the_components():
    model = bs.Model("a ~ Gamma(2, rate=1); b ~ U(0, a); x ~ Exp(rate=a); y ~ Bernoulli(b/a); observe x = 1, y = 1")
    density = model.find("posterior", target="(log(b), 1/a)")
    a, b = 2, np.exp(-1)
    expected = stats.gamma(3, scale=1 / 2).pdf(a) * 2 * b / a**2 * (a**2 * b)
    assert density.evaluate(psi_1=-1, psi_2=1 / 2) == pytest.approx(expected)
    assert density.evaluate(psi_1=1, psi_2=1 / 2) == 0


@pytest.mark.parametrize("target", ["(a^2, b)", "(a + b, b)", "(a, exp(a))"])
def test_other_joint_targets_are_refused(target):
    with pytest.raises(bs.NotDerived):
        bs.Model("a ~ N(0, 1); b ~ N(0, 1); x ~ N(a + b, 1)").find("posterior", target=target)


def test_bounds_of_a_typed_density_apply_to_the_function():
    mean = bs.Model("sigma^2 ~ density(exp(-sigma^2), 0, 4)").find("mean", target="sigma^2")
    assert mean.evaluate() == pytest.approx(stats.truncexpon(4).mean())


def test_quantile_of_an_integer_power_has_a_closed_form():
    quantile = bs.Model("theta ~ Beta(1, 11)").find("quantile(q)")
    assert quantile.expr == 1 - (1 - sp.Symbol("q")) ** sp.Rational(1, 11)


def test_mass_function_is_defined_where_its_general_formula_is_not():
    model = bs.Model("theta ~ U(0, 1); z ~ Bernoulli(1/2); y ~ Binomial(n, theta*z)")
    values = {sp.Symbol("n"): 5, sp.Symbol("y"): 0, sp.Symbol("z"): 0}
    assert model.posterior("z").expr.subs(values).doit() == sp.Rational(6, 7)
