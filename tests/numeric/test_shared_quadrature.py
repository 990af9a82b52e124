"""Answers that share one quadrature of the posterior, against SciPy."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, optimize, special, stats

import bayes_sym as bs
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import ArgMin, Indicator, Phi
from bayes_sym.numeric.evaluation.compiler import Compiler
from bayes_sym.numeric.evaluation.evaluate import compile_vectorized, evaluate_float
from bayes_sym.numeric.sampling.domain_points import Sampler
from benchmarks.numerical import JOBS
from benchmarks.questions import list_jobs

t, s, d, c, i, n = sp.symbols("t s d c i n")
x, z = sp.IndexedBase("x"), sp.IndexedBase("z")
LINE = (t, -sp.oo, sp.oo)


@pytest.mark.parametrize(
    "name", ["shortest interval, 150 Cauchy values", "estimator under a capped loss, 150 Cauchy values"]
)
def test_benchmark_job_agrees_with_scipy(name):
    assert np.ravel(JOBS[name].ours()) == pytest.approx(np.ravel(JOBS[name].by_hand()), rel=1e-8)


def test_benchmark_covers_the_registry():
    from bayes_sym.decision.quantities import QUANTITY_DEFINITIONS

    assert {job.find.split("(")[0] for job in list_jobs(1)} == QUANTITY_DEFINITIONS.keys()


@pytest.mark.parametrize("half_width", [0.01, 1, 60])
def test_hit_or_miss_from_narrow_to_far_tails(half_width):
    """For the kernel t^400 e^−t, equal densities at d ± h give d = h coth(h/400)."""
    miss = sp.Integral(t**400 * sp.exp(-t) * Indicator(abs(t - d) > c), (t, 0, sp.oo))
    actual = evaluate_float(ArgMin(miss, d, 0, sp.oo), {"c": half_width * 3})
    assert actual == pytest.approx(3 * half_width / np.tanh(3 * half_width / 400), rel=1e-8)


def test_loss_with_a_jump_in_two_variables():
    """The marginal of t is a normal mixture over s, whose density at d + 1 balances the slope of the square."""
    kernel = sp.exp(-((t - 2) ** 2) / (2 * s) - s - 1 / s)
    loss = sp.Integral(((t - d) ** 2 + Indicator(t > d + 1)) * kernel, (s, 0, sp.oo), LINE)
    total = integrate.quad(lambda v: np.sqrt(2 * np.pi * v) * np.exp(-v - 1 / v), 0, np.inf, epsrel=1e-12)[0]

    def compute_slope(decision):
        root = np.sqrt(1 + (decision - 1) ** 2 / 2)
        return 2 * (decision - 2) * total - 2 * root * special.k1(2 * root)

    assert evaluate_float(ArgMin(loss, d), {}) == pytest.approx(optimize.brentq(compute_slope, 2, 3), rel=1e-8)


def test_repeated_entries_and_zero_exponents():
    random = np.random.default_rng(3)
    doses, outcomes, slopes = random.integers(-3, 4, 90), random.integers(0, 2, 90), np.array([-400, 0.3, 2])
    p = 1 / (1 + sp.exp(-t * z[i]))
    product = sp.Product(p ** x[i] * (1 - p) ** (1 - x[i]), (i, 1, n))
    values = {"x": outcomes, "z": doses, "n": 90, "t": slopes}
    logits = np.outer(slopes, doses)
    expected = (outcomes * logits - np.logaddexp(0, logits)).sum(axis=1)
    assert compile_vectorized(sp.log(product, evaluate=False))(values) == pytest.approx(expected, rel=1e-12)
    indexed = compile_vectorized(sp.Sum(i * sp.exp(z[i] / t), (i, 1, n)))(values)
    assert indexed == pytest.approx(np.exp(np.outer(1 / slopes, doses)) @ np.arange(1, 91), rel=1e-12)


def test_complement_of_a_normal_tail_does_not_underflow():
    points = np.array([-3.0, 50])
    actual = compile_vectorized(sp.log(1 - Phi(t), evaluate=False))({"t": points})
    assert actual == pytest.approx(stats.norm.logsf(points), rel=1e-12)


def test_normal_distribution_function_on_a_long_array():
    points = np.concatenate([-np.geomspace(1e-9, 1e12, 1500), np.linspace(-40, 37, 1500), [np.inf, -np.inf]])
    actual = compile_vectorized(sp.log(Phi(t), evaluate=False))({"t": points})
    assert actual == pytest.approx(special.log_ndtr(points), rel=1e-12, abs=0)
    assert actual[points < 3] == pytest.approx(special.log_ndtr(points[points < 3]), rel=1e-14, abs=0)


def test_log_gamma_on_a_long_array():
    points = np.geomspace(1e-200, 1e200, 1000).tolist() + np.linspace(0.01, 20, 1000).tolist()
    actual = compile_vectorized(sp.loggamma(t))({"t": np.array(points)})
    assert actual == pytest.approx(special.gammaln(points), rel=1e-14, abs=2e-14)


def test_difference_of_means_with_separate_variances():
    model = "a ~ Flat; u ~ density(1/u, 0, oo); x[1..5] ~ N(a, u); b ~ Flat; v ~ density(1/v, 0, oo); y[1..4] ~ N(b, v)"
    data = {"x": [1.2, 0.4, 2.2, 1.9, 0.8], "y": [3.1, 1.5, 4.4, 2.6]}
    quantile = bs.Problem(model, "quantile(0.9)", target="b - 2*a").solve().evaluate(**data)
    first, second = (stats.t(len(sample) - 1, np.mean(sample), stats.sem(sample)) for sample in data.values())
    level = integrate.fixed_quad(
        lambda u: first.pdf(np.sinh(u)) * np.cosh(u) * second.cdf(2 * np.sinh(u) + quantile), -8, 8, n=800
    )[0]
    assert level == pytest.approx(0.9, abs=1e-8)


def test_rare_branch_of_a_numerical_optimum_gets_a_point():
    """The optimum is c, and few draws of c fall in the interval."""
    optimum = ArgMin((d - sp.Integral(2 * c * t, (t, 0, 1))) ** 2, d)
    condition = sp.Lt(abs(sp.sin(40 * optimum, evaluate=False)), 0.01, evaluate=False)
    point = Sampler(Compiler(), Domain(), sp.true, (optimum,)).draw_point(condition, attempts=3)
    assert abs(np.sin(40 * point["c"])) < 0.01
