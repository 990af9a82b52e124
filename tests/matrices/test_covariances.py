"""Unknown covariance matrices, against the updates in textbooks and SciPy's densities."""

import numpy as np
import pytest
from numpy.linalg import inv
from scipy import stats

import bayes_sym as bs
from bayes_sym.inference.gaussian import matrix_kernels

RANDOM = np.random.default_rng(2)
x, m, POINT = RANDOM.normal(size=(9, 3)), RANDOM.normal(size=3), RANDOM.normal(size=3)
Psi, MATRIX = (np.cov(RANDOM.normal(size=(3, 8))) for _ in range(2))
VALUES = dict(x=x, m=m, Psi=Psi, nu=6, kappa=2)

MEAN = (2 * m + x.sum(axis=0)) / 11
SCATTER = Psi + x.T @ x + 2 * np.outer(m, m) - 11 * np.outer(MEAN, MEAN)
NIW = "Sigma ~ InverseWishart(nu, Psi); mu ~ MVN(m, Sigma/kappa); x[1..n] ~ MVN(mu, Sigma)"


def solve_and_evaluate(model, find="estimator", overrides=None, **options):
    result = bs.Problem(model, find, **options).solve()
    assert result.verification.status == "verified"
    return result.evaluate(**{name: item for name, item in VALUES.items() if name in model} | (overrides or {}))


def compute_niw_density(mean, weight, degrees, scatter):
    return stats.multivariate_normal(mean, MATRIX / weight).pdf(POINT) * stats.invwishart(degrees, scatter).pdf(MATRIX)


POSTERIOR = compute_niw_density(MEAN, 11, 15, SCATTER)
MARGINAL = compute_niw_density(m, 2, 6, Psi) * stats.multivariate_normal(POINT, MATRIX).pdf(x).prod() / POSTERIOR


@pytest.mark.parametrize(
    ("find", "question", "at", "expected"),
    [
        ("posterior", {}, dict(mu=POINT, Sigma=MATRIX), POSTERIOR),
        ("marginal", {}, {}, MARGINAL),
        ("estimator", dict(target="mu"), {}, MEAN),
        ("estimator", dict(target="Sigma"), {}, stats.invwishart(15, SCATTER).mean()),
        ("estimator", dict(target="Sigma[1, 2]"), {}, stats.invwishart(15, SCATTER).mean()[0, 1]),
        ("estimator", dict(target="Sigma^-1"), {}, stats.wishart(15, inv(SCATTER)).mean()),
        ("estimator", dict(target="Sigma", loss="zero_one"), {}, stats.invwishart(15, SCATTER).mode()),
        ("estimator", dict(target="Sigma", loss="map"), {}, SCATTER / (15 + 3 + 2)),
        ("estimator", dict(target="Sigma", loss="stein"), {}, SCATTER / 15),
        ("ml", dict(target="Sigma"), {}, np.cov(x.T, bias=True)),
        ("posterior", dict(target="mu"), dict(mu=POINT), stats.multivariate_t(MEAN, SCATTER / 11 / 13, 13).pdf(POINT)),
        ("predictive", {}, dict(x_new=POINT), stats.multivariate_t(MEAN, SCATTER * 12 / 11 / 13, 13).pdf(POINT)),
        ("bayes_risk", {}, {}, np.trace(stats.invwishart(6, Psi).mean()) / 11),
    ],
)
def test_normal_inverse_wishart(find, question, at, expected):
    assert solve_and_evaluate(NIW, find, at, **question) == pytest.approx(expected, rel=1e-8, abs=0)


def test_a_wishart_precision_with_a_known_mean():
    model, scatter = "W ~ Wishart(nu, Psi); x[1..n] ~ MVN(m, precision=W)", inv(Psi) + (x - m).T @ (x - m)
    density, predictive = (
        stats.wishart(15, inv(scatter)).pdf(MATRIX),
        stats.multivariate_t(m, scatter / 13, 13).pdf(POINT),
    )
    assert solve_and_evaluate(model, "posterior", dict(W=MATRIX)) == pytest.approx(density, rel=1e-8, abs=0)
    assert solve_and_evaluate(model, "predictive", dict(x_new=POINT)) == pytest.approx(predictive, rel=1e-8)
    assert solve_and_evaluate(model, "posterior", dict(W=-MATRIX)) == 0


def test_the_jeffreys_prior_needs_more_observations_than_dimensions():
    model = "Sigma ~ Jeffreys; mu ~ Flat; x[1..n] ~ MVN(mu, Sigma)"
    expected = stats.invwishart(8, 8 * np.cov(x.T)).pdf(MATRIX)
    assert solve_and_evaluate(model, "posterior", dict(Sigma=MATRIX), target="Sigma") == pytest.approx(
        expected, rel=1e-8, abs=0
    )
    with pytest.raises(bs.DoesNotExist):
        solve_and_evaluate(model, "posterior", dict(Sigma=MATRIX, x=x[:3]), target="Sigma")


def test_the_mean_of_a_covariance_may_not_exist():
    with pytest.raises(bs.DoesNotExist):
        solve_and_evaluate(NIW, overrides=dict(nu=2.5, x=x[:1]), target="Sigma")


def test_few_degrees_of_freedom_do_not_fail_verification():
    result = bs.Model("Sigma ~ InverseWishart(4, Psi); x[1..3] ~ MVN(0, Sigma)").estimator()
    assert result.evaluate(Psi=Psi, x=x[:3]) == pytest.approx(stats.invwishart(7, Psi + x[:3].T @ x[:3]).mean())


def test_corrupted_kernel_fails_verification(monkeypatch):
    degrees = matrix_kernels.WishartForm.degrees.fget
    monkeypatch.setattr(matrix_kernels.WishartForm, "degrees", property(lambda form: degrees(form) + 1))
    with pytest.raises(bs.VerificationFailed):
        bs.Model(NIW).estimator(target="Sigma")


def test_summary_defines_its_symbols():
    text = repr(bs.Model(NIW).estimator(target="Sigma"))
    assert "Ψ_post/(ν + n − p − 1)" in text
    assert "Ψ_post = Ψ + S + " in text
    assert "S = Σᵢ₌₁ⁿ (xᵢ − x̄)(xᵢ − x̄)ᵀ" in text
