import numpy as np
import pytest
import sympy as sp
from scipy import stats as scipy_stats
from sympy import stats

import bayes_sym as bs

theta, x, n, a, b, m, s, t = sp.symbols("theta x n alpha beta m s t")
X, i = sp.IndexedBase("x"), sp.Symbol("i")
BINOMIAL = sp.binomial(n, x) * theta**x * (1 - theta) ** (n - x)


@pytest.mark.parametrize(
    "prior",
    [
        theta ** (a - 1) * (1 - theta) ** (b - 1),
        sp.exp((a - 1) * sp.log(theta) + (b - 1) * sp.log(1 - theta)),
        7 * (theta / (1 - theta)) ** a * (1 - theta) ** (a + b) / (theta - theta**2),
        bs.Beta(a, b),
    ],
)
def test_beta_prior_is_recognized_in_any_input_form(prior):
    model = bs.Model(prior=prior, likelihood=BINOMIAL, parameter=(theta, 0, 1), data=(x, 0, n))
    assert model.posterior().law == bs.Beta(x + a, n - x + b).law
    assert model.estimator().expr == (x + a) / (n + a + b)
    assert model.bayes_risk().expr == a * b / ((a + b) * (a + b + 1) * (n + a + b))


def test_result_preserves_symbols_with_assumptions():
    rate, shape = sp.symbols("lambda k", positive=True)
    count = sp.Symbol("y", integer=True, nonnegative=True)
    model = bs.Model(
        prior=rate ** (shape - 1) * sp.exp(-rate), likelihood=rate**count * sp.exp(-rate), parameter=rate, data=count
    )
    rule = model.estimator((rate - bs.d) ** 2 / rate)
    assert rule.expr.free_symbols == {shape, count}
    assert rule.expr.subs({shape: 3, count: 5}) == sp.Rational(7, 2)


def test_two_symbols_of_one_name_are_merged():
    shape = sp.Symbol("alpha", positive=True)
    model = bs.Model(prior={theta: bs.Beta(a, shape)}, likelihood={x: bs.Binomial(n, theta)})
    assert model.estimator().expr == (x + shape) / (n + 2 * shape)


def test_a_likelihood_with_no_range_gives_a_posterior_but_no_risk():
    model = bs.Model(prior=1, likelihood=theta**x * (1 - theta) ** (n - x), parameter=(theta, 0, 1), data=x)
    assert model.estimator().expr == (x + 1) / (n + 2)
    for ask in (model.risk, model.marginal, model.predictive):
        with pytest.raises(bs.InvalidInput, match="range"):
            ask()


def test_formula_that_sums_to_one_is_mass_function():
    model = bs.Model(prior=bs.Beta(2, 3), likelihood=theta * (1 - theta) ** x, parameter=theta, data=(x, 0, sp.oo))
    assert model.marginal().evaluate(x=1) == pytest.approx(0.2)


@pytest.mark.parametrize(
    "sample",
    [
        dict(likelihood=bs.Exponential(rate=theta), data=X, size=n),
        dict(likelihood=bs.Exponential(rate=theta), data=x, size=n),
        dict(likelihood=theta * sp.exp(-theta * X[i]), data=(X[i], 0, sp.oo), size=n),
        dict(likelihood=sp.Product(theta * sp.exp(-theta * X[i]), (i, 1, n)), data=(X, 0, sp.oo)),
        dict(likelihood=theta * sp.exp(-theta * x), data=(x, 0, sp.oo), size=n),
    ],
)
def test_sample_input_forms(sample):
    rule = bs.Model(prior=bs.Gamma(a, rate=b), parameter=theta, **sample).estimator()
    assert rule.expr == (a + n) / (b + sp.Sum(X[i], (i, 1, n)))


def test_joint_prior_is_used_unchanged():
    v = sp.Symbol("v", positive=True)
    prior = v ** (-a - 1) * sp.exp(-(theta**2 + 2) / (2 * v))
    model = bs.Model(prior=prior, parameter=[v, theta], likelihood=bs.Normal(theta, var=v), data=x)
    assert model.estimator(target=v).evaluate(alpha=3, x=2) == pytest.approx(1)


def test_sympy_stats_variables_keep_their_parameterization():
    sd, prior_sd, shape, scale = sp.symbols("sigma tau k c", positive=True)
    mean = stats.Normal("mu", m, prior_sd)
    rule = bs.Model(prior=mean, likelihood=stats.Normal("x", mean, sd)).estimator()
    assert rule.evaluate(m=1, tau=2, sigma=3, x=5) == pytest.approx((5 / 9 + 1 / 4) / (1 / 9 + 1 / 4))
    rate = stats.Gamma("r", shape, scale)
    rule = bs.Model(prior=rate, likelihood=stats.Poisson("x", rate)).estimator(target=rate**2)
    assert rule.evaluate(k=2, c=4, x=1) == pytest.approx(3 * 4 / 1.25**2)


def test_observations_assumptions_and_named_losses():
    model = bs.Model(
        prior={theta: bs.Gamma(a, rate=b)},
        likelihood={X: bs.Poisson(theta)},
        size=n,
        observe={X: np.array([3, 0, 4])},
        assume=t > 0,
    )
    rule = model.estimator(bs.loss("linex", t))
    assert (rule.expr, rule.conditions) == ((a + 7) * sp.log(1 + t / (b + 3)) / t, True)


def test_sequential_update_equals_batch_update():
    first = bs.Model("p ~ Beta(1, 1); x ~ Binomial(10, p); observe x = 7")
    both = first.update("y ~ Binomial(5, p); observe y = 1")
    p, y = sp.symbols("p y")
    again = bs.Model(prior={p: first.posterior().as_prior()}, likelihood={y: bs.Binomial(5, p)}, observe={y: 1})
    assert both.posterior().law == again.posterior().law == bs.Beta(9, 8).law


@pytest.mark.parametrize(
    ("model", "values", "expected"),
    [
        ("r ~ Gamma(a, rate=b); x[1..n] ~ Poisson(r)", dict(a=2, b=1, x=[3, 4]), scipy_stats.gamma(9, scale=1 / 3)),
        ("r ~ Flat(0, oo); x ~ N(r, 4)", dict(x=1), scipy_stats.truncnorm(-0.5, np.inf, 1, 2)),
        ("r ~ Poisson(4); x ~ Binomial(r, 1/2)", dict(x=1), scipy_stats.poisson(2, loc=1)),
    ],
)
def test_a_posterior_converts_to_scipy(model, values, expected):
    frozen = bs.Model(model).posterior().to_scipy(**values)
    assert frozen.cdf([1, 2, 3]) == pytest.approx(expected.cdf([1, 2, 3]), rel=1e-6)


def test_a_posterior_converts_to_sympy_stats():
    named = bs.Model("r ~ Gamma(2, rate=3); x ~ Poisson(r); observe x = 4").posterior().to_sympy_stats()
    unnamed = bs.Model("p ~ density(1 + p, 0, 1); x ~ Bernoulli(p); observe x = 1").posterior().to_sympy_stats()
    assert (stats.E(named), stats.E(unnamed)) == (sp.Rational(3, 2), sp.Rational(7, 10))


def test_text_is_never_evaluated():
    with pytest.raises(bs.InvalidInput):
        bs.Beta("__import__('os').getpid()", 1)
