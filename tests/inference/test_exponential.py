"""Exponential families and their conjugate priors, against SciPy's densities and quadrature."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs
from bayes_sym.inference.exponential_family import conjugate_prior

SAMPLE = [2, 1, 4]
FAMILIES = {
    "Poisson(theta)": (stats.poisson.pmf, stats.poisson.mean, np.inf),
    "Binomial(5, theta)": (lambda x, p: stats.binom.pmf(x, 5, p), lambda p: 5 * p, 1),
    "Geometric(theta, start=1)": (stats.geom.pmf, stats.geom.mean, 1),
    "Exponential(scale=theta)": (lambda x, s: stats.expon.pdf(x, 0, s), lambda s: s, np.inf),
    "Rayleigh(theta)": (lambda x, s: stats.rayleigh.pdf(x, 0, s), lambda s: 2 * s**2, np.inf),
    "density(theta^2/(1 + theta)*(1 + x)*exp(-theta*x), 0, oo)": (
        lambda x, r: (r * stats.expon.pdf(x, 0, 1 / r) + stats.gamma.pdf(x, 2, 0, 1 / r)) / (1 + r),
        lambda r: (r + 2) / (r * (r + 1)),
        np.inf,
    ),
}


def evaluate_at_sample(expr, **values):
    """Evaluate `expr` with SAMPLE as the data and its first entry as x[i]."""
    expr = expr.xreplace({sp.Symbol("n"): len(SAMPLE)}).doit()
    entries = {
        entry: SAMPLE[entry.indices[0] - 1 if entry.indices[0].is_Integer else 0] for entry in expr.atoms(sp.Indexed)
    }
    return float(expr.xreplace(entries).subs(values))


@pytest.mark.parametrize("model_text", FAMILIES)
def test_the_prior_is_conjugate(model_text):
    density, mean_of_statistic, end = FAMILIES[model_text]
    family = bs.conjugate_prior(f"x[1..n] ~ {model_text}")
    assert family.verification.status == "verified"
    rebuilt = sp.exp(family.eta * family.T - family.A) * family.h
    assert evaluate_at_sample(rebuilt, theta=0.4) == pytest.approx(density(SAMPLE[0], 0.4))
    assert evaluate_at_sample(family.mean_of_T, theta=0.4) == pytest.approx(mean_of_statistic(0.4))

    before, after = (
        dict(k=3, mu=2),
        dict(k=evaluate_at_sample(family.k_post, k=3), mu=evaluate_at_sample(family.mu_post, k=3, mu=2)),
    )
    ratios = [
        family.evaluate(theta=theta, **before) * np.prod(density(SAMPLE, theta)) / family.evaluate(theta=theta, **after)
        for theta in (0.4, 0.7)
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-9, abs=0)

    def compute_kernel(theta):
        return np.exp(3 * 2 * eta(theta) - 3 * partition(theta)) * abs(slope(theta))

    theta = sp.Symbol("theta")
    eta, partition, slope = (sp.lambdify(theta, e) for e in (family.eta, family.A, family.eta.diff(theta)))
    total = integrate.quad(compute_kernel, 0, end)[0]
    assert family.evaluate(theta=0.4, **before) == pytest.approx(compute_kernel(0.4) / total)
    assert integrate.quad(lambda theta: mean_of_statistic(theta) * compute_kernel(theta), 0, end)[
        0
    ] / total == pytest.approx(2)
    assert family.mu_post_is_posterior_mean


def test_mu_is_not_mean_under_other_base_measure():
    family = bs.conjugate_prior("theta ~ Gamma(2, rate=1); x[1..n] ~ Poisson(theta)")
    assert family.mu_post_is_posterior_mean is False
    assert evaluate_at_sample(family.posterior_mean, k=3, mu=2) == pytest.approx(
        stats.gamma.mean(2 + 6 + 7, scale=1 / (1 + 3 + 3))
    )


def test_normalizer_without_closed_form():
    family = bs.conjugate_prior("theta ~ Cauchy(0, 1); x[1..n] ~ N(theta, 1)")
    total = integrate.quad(lambda theta: np.exp(6 * theta - 3 * theta**2 / 2) * stats.cauchy.pdf(theta), -20, 20)[0]
    assert family.B.has(sp.Integral)
    assert evaluate_at_sample(
        family.B.replace(sp.Integral, lambda *parts: sp.Integral(*parts).subs(dict(k=3, mu=2)).evalf())
    ) == (pytest.approx(np.log(total)))
    assert family.mu_post_is_posterior_mean is False


def test_two_parameter_family():
    family = bs.conjugate_prior("x[1..n] ~ N(theta, v)", target="(theta, v)")
    expected = stats.norm(1, (0.8 / 3) ** 0.5).pdf(0.5) * stats.invgamma(3, 0, 3 * (4 - 1) / 2).pdf(0.8)
    assert family.evaluate(theta=0.5, v=0.8, k=3, mu_1=1, mu_2=4) == pytest.approx(expected)
    assert [evaluate_at_sample(mu, k=3, mu_1=1, mu_2=4) for mu in family.mu_post] == pytest.approx([10 / 6, 33 / 6])
    assert family.mu_post_is_posterior_mean


def test_angle_parameter_spans_one_period():
    family = bs.conjugate_prior("x[1..n] ~ VonMises(theta, 2)")
    assert family.evaluate(theta=1, k=3, mu_1=0, mu_2=0.5) == pytest.approx(stats.vonmises.pdf(1, 2 * 3 * 0.5))


def test_an_abstract_family():
    (eta, x, n), (T, A, h) = sp.symbols("eta x n"), sp.symbols("T A h", cls=sp.Function)
    family = bs.conjugate_prior(likelihood=sp.exp(eta * T(x) - A(eta)) * h(x), parameter=eta, data=x, size=n)
    total = sp.Sum(T(sp.IndexedBase("x")[bs.i]), (bs.i, 1, n))
    assert family.mu_post == (total + family.k * family.mu) / (n + family.k)
    assert family.mean_of_T == A(eta).diff(eta)
    assert family.mu_post_is_posterior_mean
    assert bs.conjugate_prior("eta ~ N(0, 1); x[1..n] ~ ExponentialFamily(eta)").mu_post_is_posterior_mean is None


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("x[1..n] ~ Uniform(0, theta)", "support of x depends on theta"),
        ("x[1..n] ~ Cauchy(theta, 1)", "does not split"),
        ("x[1..n] ~ N(m, v)", "name them"),
        ("x[1..n] ~ MVN(theta, Sigma)", "write them out"),
    ],
)
def test_unsupported_family_is_rejected(data, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.conjugate_prior(data)


def test_corrupted_update_fails_verification(monkeypatch):
    record = conjugate_prior.ConjugateUpdateStep
    monkeypatch.setattr(
        conjugate_prior, "ConjugateUpdateStep", lambda count, totals, k, mu: record(count, totals, k + 1, mu)
    )
    with pytest.raises(bs.VerificationFailed):
        bs.conjugate_prior("x[1..n] ~ Poisson(theta)")
