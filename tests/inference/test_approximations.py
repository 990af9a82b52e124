"""The Laplace, Lindley and Tierney-Kadane approximations, against their definitions computed with SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayes_sym as bs
from bayes_sym.inference.approximation.posterior_means import LindleyPosterior

LIFETIMES = "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta)"
DATA = np.array([0.5, 1.2, 0.8, 2.1, 1.7, 0.3, 0.9, 1.1])


def compute_laplace_integral(log_function, start):
    peak = optimize.minimize(lambda v: -log_function(v), start, method="Nelder-Mead", tol=1e-12).x
    steps = 1e-3 * np.eye(len(peak))
    hessian = [
        [sum(s * t * log_function(peak + s * h + t * k) for s in (1, -1) for t in (1, -1)) / 4e-6 for k in steps]
        for h in steps
    ]
    return np.exp(log_function(peak)) / np.sqrt(np.linalg.det(-np.array(hessian)))


def test_laplace_interval_is_that_of_the_normal_at_the_mode():
    result = bs.Model("p ~ Beta(a, b); x ~ Binomial(n, p)").find("interval", method="laplace")
    expected = stats.norm(8 / 23, np.sqrt(8 * 15 / 23**3)).interval(0.95)
    assert result.evaluate(a=2, b=3, n=20, x=7) == pytest.approx(expected)
    with pytest.raises(bs.NotDerived):
        result.evaluate(a=1, b=3, n=20, x=0)


def test_lindley_replaces_the_mean_inside_a_linex_rule():
    result = bs.Problem(LIFETIMES, loss="linex(c)", method="lindley").solve()
    a, b, c, n, ml = 2, 1, 0.5, len(DATA), 1 / DATA.mean()
    variance, prior_slope, third = ml**2 / n, (a - 1) / ml - b, 2 * n / ml**3
    mean = np.exp(-c * ml) * (1 + (c**2 / 2 - c * prior_slope) * variance - c * third * variance**2 / 2)
    assert result.evaluate(a=a, b=b, c=c, x=DATA) == pytest.approx(-np.log(mean) / c)
    assert result.verification.status == "verified"


def test_tierney_kadane_for_two_parameters_without_a_closed_form():
    model = "k ~ Gamma(2, rate=1); l ~ Gamma(2, rate=1); x[1..n] ~ density(k*l*x^(k-1)*exp(-l*x^k), 0, oo)"

    def compute_log_joint(point):
        k, rate = point
        return stats.gamma.logpdf(point, 2).sum() + stats.weibull_min.logpdf(DATA, k, scale=rate ** (-1 / k)).sum()

    numerator = compute_laplace_integral(lambda point: np.log(point[0]) + compute_log_joint(point), [2, 1])
    expected = numerator / compute_laplace_integral(compute_log_joint, [2, 1])
    with bs.time_limit(60):
        result = bs.Problem(model, "mean", target="k", method="tierney_kadane").solve()
    assert result.evaluate(x=DATA) == pytest.approx(expected, rel=1e-5)


def test_steps_label_the_approximation_and_give_the_exact_value():
    model = "p ~ Beta(2, 3); x ~ Binomial(20, p); observe x = 7"
    text = " ".join(bs.Problem(model, "mean", method="lindley").solve().steps.text().split())
    assert "Lindley’s approximation" in text
    assert "The exact value is 0.36" in text


def test_wrong_correction_term_is_withheld(monkeypatch):
    approximate_mean = LindleyPosterior._approximate_mean

    def double_shift(posterior, *arguments):
        posterior.shift *= 2
        return approximate_mean(posterior, *arguments)

    monkeypatch.setattr(LindleyPosterior, "_approximate_mean", double_shift)
    with pytest.raises(bs.VerificationFailed):
        bs.Problem(LIFETIMES, "mean", method="lindley").solve()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (LIFETIMES, {"loss": "absolute", "method": "lindley"}),
        (LIFETIMES, {"loss": "zero_one", "method": "tierney_kadane"}),
        ("theta ~ N(0, 1); x ~ N(theta, 1)", {"method": "tierney_kadane"}),
        ("theta ~ Pareto(shape=3, scale=1); x ~ Uniform(0, theta)", {"method": "laplace"}),
        ("theta ~ Beta(1, 1); x ~ Binomial(5, theta); observe x = 0", {"method": "laplace"}),
        ("theta ~ Laplace(0, scale=1); x ~ N(theta, 1)", {"method": "laplace"}),
        ("theta[1..k] ~ N(0, 1); x[1..k] ~ N(theta[i], 1)", {"method": "laplace"}),
    ],
)
def test_irregular_problem_is_refused(model, options):
    with pytest.raises(bs.NotDerived):
        bs.Problem(model, **options).solve()


def test_statistic_beside_the_sample_is_not_called_sufficient():
    model = "k ~ Gamma(2, rate=1); x[1..n] ~ density(k*x^(k-1)*exp(-x^k), 0, oo)"
    assert "sufficient" not in bs.Problem(model, "posterior").solve().steps.text()
