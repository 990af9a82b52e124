"""Posteriors with long denominators, for which the search for a closed form must stop early."""

import pytest
from scipy import integrate, stats

import bayes_sym as bs


def test_median_under_a_zero_truncated_binomial():
    model = bs.Model("theta ~ Beta(2, 3/2); x ~ Truncated(Binomial(10, theta), 1, 10); observe x = 9")

    def compute_kernel(theta):
        return stats.beta.pdf(theta, 2, 1.5) * stats.binom.pmf(9, 10, theta) / stats.binom.sf(0, 10, theta)

    median = model.estimator("absolute").evaluate()
    assert integrate.quad(compute_kernel, 0, median)[0] == pytest.approx(integrate.quad(compute_kernel, median, 1)[0])


def test_posterior_that_is_improper_for_all_data_is_reported_as_improper():
    model = bs.Model("theta ~ density(1/(theta*(1 - theta)), 0, 1); u ~ Binomial(3, theta); x ~ Binomial(u, 7/10)")
    with pytest.raises(bs.DoesNotExist, match="improper"):
        model.estimator(target="theta")


def test_ml_under_a_zero_truncated_binomial():
    estimate = bs.Model("theta ~ Beta(4, 4); x ~ Truncated(Binomial(m, theta), 1, m)").ml().evaluate(m=5, x=2)
    assert 5 * estimate / (1 - (1 - estimate) ** 5) == pytest.approx(2)  # the score equation: the mean equals x


def test_formula_that_cancels_in_floats_is_not_withheld():
    model = bs.Model("u ~ Gamma(5, rate=3); theta ~ Gamma(2, rate=u); x[1..45] ~ Poisson(theta)")
    posterior = stats.gamma(45 + 2, scale=1 / 45)  # the marginal prior is proportional to θ/(θ + 3)⁷
    expected = posterior.expect(lambda t: t * (4 / (t + 3)) ** 7) / posterior.expect(lambda t: (4 / (t + 3)) ** 7)
    assert model.estimator(target="theta").evaluate(x=[1] * 45) == pytest.approx(expected)


def test_truncation_bound_below_a_symbolic_support():
    model = bs.Model("theta ~ Truncated(Pareto(shape=3, scale=m), 0, 100); y ~ Poisson(theta)")
    posterior = stats.gamma(6 - 3)
    expected = posterior.expect(lb=2, ub=100, conditional=True)
    assert model.estimator().evaluate(m=2, y=6) == pytest.approx(expected)
