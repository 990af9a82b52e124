import math

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs

BINOMIAL = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"
RATE = "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta)"
NORMAL = "theta ~ N(m, t^2); x ~ N(theta, s^2)"
NORMAL_MEAN = "(x/s**2 + m/t**2)/(1/s**2 + 1/t**2)"
PARETO = "theta ~ Pareto(shape=a, scale=m); x[1..n] ~ Uniform(0, theta)"


@pytest.mark.parametrize(
    ("model", "sample", "question", "formula"),
    [
        (BINOMIAL, None, dict(loss="weighted(1/(theta*(1 - theta)))"), "(x + a - 1)/(n + a + b - 2)"),
        (BINOMIAL, None, dict(target="theta*(1 - theta)"), "(x + a)*(n - x + b)/((n + a + b)*(n + a + b + 1))"),
        (BINOMIAL, None, dict(loss="map"), "(x + a - 1)/(n + a + b - 2)"),
        (BINOMIAL, None, dict(loss="map", target="log(theta/(1 - theta))"), "log((x + a)/(n - x + b))"),
        (BINOMIAL, None, dict(find="ml"), "x/n"),
        (BINOMIAL, None, dict(loss="(d - 1/theta)^2"), "(n + a + b - 1)/(x + a - 1)"),
        (BINOMIAL, None, dict(loss="-theta*log(d) - (1 - theta)*log(1 - d)"), "(x + a)/(n + a + b)"),
        (RATE, "times", dict(loss="relative"), "(a + n - 2)/(b + S)"),
        (RATE, "times", dict(loss="stein"), "(a + n - 1)/(b + S)"),
        (RATE, "times", dict(loss="linex(c)"), "(a + n)/c*log(1 + c/(b + S))"),
        (RATE, "times", dict(loss="entropy(c)"), "(gamma(a + n)/gamma(a + n - c))**(1/c)/(b + S)"),
        (RATE, "times", dict(loss="precautionary"), "sqrt((a + n)*(a + n + 1))/(b + S)"),
        (RATE, "times", dict(loss="squared_log"), "exp(digamma(a + n))/(b + S)"),
        (RATE, "times", dict(loss="hit_or_miss(c)"), "c*coth(c*(b + S)/(a + n - 1))"),
        (RATE, "times", dict(loss="cosh(c*(d - theta)) - 1"), "(a + n)/(2*c)*log((b + S + c)/(b + S - c))"),
        (RATE, "times", dict(loss="exp(c*(d*theta - 1)) - c*(d*theta - 1) - 1"), "(b + S)*(1 - exp(-c/(a + n + 1)))/c"),
        (RATE, "times", dict(loss="zero_one", target="1/theta"), "(b + S)/(a + n + 1)"),
        (NORMAL, None, dict(loss="absolute"), NORMAL_MEAN),
        (NORMAL, None, dict(loss="zero_one"), NORMAL_MEAN),
        (NORMAL, None, dict(loss="hit_or_miss(c)"), NORMAL_MEAN),
        (NORMAL, None, dict(loss="(theta - d)^4"), NORMAL_MEAN),
        (NORMAL, None, dict(loss="1 - exp(-(d - theta)^2/2)"), NORMAL_MEAN),
        (NORMAL, None, dict(loss="(theta - d)^2 + abs(d)"), f"{NORMAL_MEAN} - 1/2"),
        (NORMAL, None, dict(loss="quantile(q)"), f"{NORMAL_MEAN} + sqrt(2/(1/s**2 + 1/t**2))*erfinv(2*q - 1)"),
        (NORMAL, None, dict(loss="relative"), "0"),
        (PARETO, "times", dict(loss="absolute"), "2**(1/(a + n))*X"),
        (PARETO, "times", dict(loss="abs(theta - d)/theta"), "2**(1/(a + n + 1))*X"),
        (PARETO, "times", dict(loss="abs(log(d) - log(theta))"), "2**(1/(a + n))*X"),
        (PARETO, "times", dict(loss="hit_or_miss(c)"), "X + c"),
        ("theta ~ Uniform(-pi, pi); x ~ VonMises(theta, k)", None, dict(loss="1 - cos(theta - d)"), "x"),
        ("theta ~ Flat; x ~ Cauchy(theta, s)", None, dict(loss="absolute"), "x"),
        ("N ~ Poisson(t); x ~ Binomial(N, q)", None, dict(loss="zero_one"), "x + floor(t*(1 - q))"),
    ],
)
def test_textbook_estimators(agrees, model, sample, question, formula):
    agrees(model, formula, sample, **question)


def test_sum_of_divergent_terms_may_converge():
    rule = bs.Model("theta ~ Gamma(0.6, rate=3); x ~ Poisson(theta); observe x = 0").estimator(
        "(d - (1 - exp(-theta))/theta)^2"
    )
    assert rule.evaluate() == pytest.approx(4**0.6 * (5**0.4 - 4**0.4) / 0.4)


def test_medians_match_scipy():
    actual = bs.Model(BINOMIAL).estimator("absolute").evaluate(a=2, b=3, n=9, x=2)
    assert actual == pytest.approx(stats.beta(4, 10).median())


@pytest.mark.parametrize(("a", "b", "x", "mode"), [(0.5, 2, 0, 0), (2, 0.5, 3, 1), (1, 1, 0, 0), (0.5, 0.5, 1, 0.25)])
def test_the_beta_mode_holds_on_every_branch(a, b, x, mode):
    assert bs.Model(BINOMIAL).estimator("map").evaluate(a=a, b=b, n=3, x=x) == pytest.approx(mode)


def test_the_soft_threshold():
    rule = bs.Model("theta ~ Laplace(0, 1/2); x ~ N(theta, 1)").estimator("map")
    assert list(rule.evaluate(x=[-3.5, -1, 0, 1.9, 6])) == pytest.approx([-1.5, 0, 0, 0, 4])


def test_the_median_under_a_spike_is_a_threshold_rule():
    rule = bs.Model("theta ~ Mixture({Point(0): 1/2, N(0, 1): 1/2}); x ~ N(theta, 1)").estimator("absolute")
    slab = stats.norm(1.5, 0.5**0.5)
    weight = 1 / (1 + stats.norm.pdf(3) / stats.norm(0, 2**0.5).pdf(3))
    assert list(rule.evaluate(x=[-3, 1, 3])) == pytest.approx([-slab.isf(0.5 / weight), 0, slab.isf(0.5 / weight)])


def test_decision_that_cancels_divergent_term_is_optimal():
    rule = bs.Model("p ~ Uniform(0, 1); x ~ Binomial(n, p)").estimator("(p - d)^2/(p*(1 - p))")
    assert (str(rule), rule.conditions) == ("x/n", True)
    assert bs.Model(BINOMIAL).estimator("relative").evaluate(a=0.5, b=1, n=4, x=1) == 0


def test_linex_reports_existence_condition():
    rule = bs.Model("theta ~ Gamma(a, rate=b); x[1..n] ~ Poisson(theta)").estimator("linex(c)")
    assert rule.conditions.subs({"b": 1, "n": 2, "c": -2.9})
    with pytest.raises(bs.DoesNotExist):
        rule.evaluate(a=1, b=1, c=-3, x=[1, 2])


@pytest.mark.parametrize(
    ("model", "loss"),
    [("theta ~ Flat; x ~ Cauchy(theta, 1)", "squared"), (NORMAL, "-(theta - d)^2"), (NORMAL, "exp(theta - d)")],
)
def test_loss_without_minimizer(model, loss):
    with pytest.raises(bs.DoesNotExist):
        bs.Model(model).estimator(loss)


def test_a_constant_may_be_called_d():
    rule = bs.Model("theta ~ Gamma(c, rate=d); x ~ Poisson(theta)").estimator("stein")
    assert rule.evaluate(c=3, d=2, x=4) == pytest.approx(2)


def test_summed_squared_error_estimates_each_component():
    model = bs.Model("(f, g) ~ Dirichlet(1, 3); (x, y) ~ Multinomial(6, f, g)")
    assert model.estimator(target="(f, g)").evaluate(x=2, y=4) == pytest.approx((0.3, 0.7))
    assert model.bayes_risk(target="(f, g)").evaluate() == pytest.approx(2 * 3 / (4 * 5 * 10))


@pytest.mark.parametrize(
    ("model", "question", "formula"),
    [
        ("u ~ density(1/u, 0, oo); x[1..n] ~ Uniform(0, u) censored after 5", dict(at={"n": 8}), "n*X/4"),
        ("u ~ N(0, t^2); y ~ Bernoulli(erfc(-u/sqrt(2))/2); observe y = 1", {}, "t**2*sqrt(2/pi/(1 + t**2))"),
        ("u ~ Discrete({-1: 1/2, 1: 1/2}); x[1..n] ~ Laplace(u, s)", {}, "tanh(8/s/2)"),
        (
            "u ~ Mixture({Uniform(0, 1/2): 1/3, Uniform(1/2, 1): 2/3}); y ~ Bernoulli(u); observe y = 1",
            dict(loss="absolute"),
            "3/4",
        ),
    ],
)
def test_uncommon_models_have_closed_forms(agrees, model, question, formula):
    agrees(model, formula, "times", **question)


def test_covariates_of_a_short_sample_keep_their_signs():
    rule = bs.Model("u ~ density(1/u, 0, oo); y[1..3] ~ Uniform(0, u*z[i])").estimator()
    assert not rule.expr.has(bs.Indicator)
    assert rule.evaluate(y=[1, 3, 2], z=[1, 2, 4]) == pytest.approx(1.5 * 1.5)


THINNED = "M ~ Poisson(8); x ~ Binomial(M, 1/2); observe x = 3"


@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        ("hit_or_miss(1)", lambda m, d: abs(m - d) > 1),
        ("Piecewise((0, abs(d - M) < 1), (1, True))", lambda m, d: abs(m - d) >= 1),
        ("Piecewise((0, Eq(d, M)), (M, True))", lambda m, d: m * (m != d)),
        ("Piecewise((0, Eq(d, M)), (3, d > M), (1, True))", lambda m, d: 3 * (d > m) + (d < m)),
        ("Piecewise((5, d < M), (d - M, True))", lambda m, d: 5 if d < m else d - m),
    ],
)
def test_discontinuous_loss_on_integer_parameter(loss, cost):
    def compute_expected_loss(d):
        return sum(stats.poisson.pmf(k, 4) * cost(k + 3, d) for k in range(40))

    best = min(compute_expected_loss(quarters / 4) for quarters in range(60))
    assert compute_expected_loss(bs.Model(THINNED).estimator(loss).evaluate()) == pytest.approx(best)


def test_mode_with_several_breakpoints():
    assert bs.Model("u ~ Flat; x[1..3] ~ Laplace(u, 1); observe x = [1, 2, 7]").ml().expr == 2


def test_a_clipped_target_keeps_its_atom():
    model = bs.Model("u ~ Flat; x ~ N(u, 1)")
    assert model.estimator("absolute", "Max(u, 0)").evaluate(x=-1) == 0
    assert model.posterior("Max(u, 0)").evaluate(x=-1, psi=0) == pytest.approx(stats.norm.cdf(1))


def test_even_loss_is_minimized_at_center_of_symmetric_posterior(agrees):
    agrees("u ~ N(0, 1); x ~ N(u, 1)", "x/2", loss="Min((d - u)^2, 4)")


def test_only_finite_decision_is_included_in_formula():
    rule = bs.Model("u ~ Gamma(a, rate=b); x ~ Poisson(u)").estimator("relative")
    assert rule.conditions is sp.true
    assert [rule.expr.subs({"a": 1, "b": 1, "x": x}) for x in (0, 5)] == [0, 2]


def test_a_jeffreys_prior_keeps_its_sum_over_covariates():
    z, y = np.array([0.5, 1, 2]), np.array([1, 0, 3])

    def compute_density(u):
        return math.sqrt(z**2 @ np.exp(u * z)) * stats.poisson.pmf(y, np.exp(u * z)).prod()

    mean = integrate.quad(lambda u: u * compute_density(u), -9, 3)[0] / integrate.quad(compute_density, -9, 3)[0]
    rule = bs.Model("u ~ Jeffreys; y[1..n] ~ Poisson(exp(u*z[i]))").estimator()
    assert rule.evaluate(z=z, y=y) == pytest.approx(mean)


def test_a_normal_scale_mixture_is_a_laplace_prior():
    mixture = bs.Model("v ~ Exponential(rate=1/2); u ~ N(0, v); x ~ N(u, 1)").estimator(target="u")
    assert mixture.evaluate(x=2) == pytest.approx(bs.Model("u ~ Laplace(0, 1); x ~ N(u, 1)").estimator().evaluate(x=2))
