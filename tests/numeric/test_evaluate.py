import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import special, stats
from sympy import Abs, Integral, Product, Rational, Sum, exp, log, oo, pi, sqrt

from bayes_sym.errors import InvalidInput, NotDerived
from bayes_sym.expressions.functions import (
    ArgMax,
    ArgMin,
    BetaQuantile,
    GammaQuantile,
    Indicator,
    IntegerArgMax,
    MaxValue,
    Phi,
    PhiInverse,
    Root,
    SampleMax,
    SampleMin,
)
from bayes_sym.numeric.evaluation.evaluate import (
    compile_vectorized,
    evaluate_condition,
    evaluate_float,
    evaluate_to_digits,
)

a, b, d, i, j, k, n, s, t, v = sp.symbols("a b d i j k n s t v")
x = sp.IndexedBase("x")
HALF = Rational(1, 2)


def match_approx(expected, digits):
    return pytest.approx(expected, rel=10.0**-digits, abs=0)


def build_normal_pdf(point, mean, variance):
    return exp(-((point - mean) ** 2) / (2 * variance)) / sqrt(2 * pi * variance)


def define_mean(g, kernel, lo=-oo, hi=oo):
    return Integral(g * kernel, (t, lo, hi)) / Integral(kernel, (t, lo, hi))


CLOSED_FORM_CASES = [
    (sp.beta(a + 1, b) / sp.beta(a, b), {"a": 700001, "b": 300001.5}, 700001 / 1000002.5),
    (
        sp.binomial(n, k) * t**k * (1 - t) ** (n - k),
        {"n": 10**6, "k": 300500, "t": 0.3},
        stats.binom.pmf(300500, 10**6, 0.3),
    ),
    (sp.betainc(a, b, 0, t) / sp.beta(a, b), {"a": 5000, "b": 4800, "t": 0.5}, special.betainc(5000, 4800, 0.5)),
    (1 - sp.betainc_regularized(a, b, 0, t), {"a": 7e5, "b": 3e5, "t": 0.71}, special.betaincc(7e5, 3e5, 0.71)),
    (sp.uppergamma(a, t) / sp.gamma(a), {"a": 1e6, "t": 1003000}, special.gammaincc(1e6, 1003000)),
    (1 - sp.lowergamma(a, t) / sp.gamma(a), {"a": 3.5, "t": 300}, special.gammaincc(3.5, 300)),
    (sp.uppergamma(a, t), {"a": -2, "t": 1.5}, special.expn(3, 1.5) / 1.5**2),
    (sp.uppergamma(a, t) * t**-a, {"a": -4000, "t": 1.5}, special.expn(4001, 1.5)),
    (Phi(b) - Phi(a), {"a": 30, "b": 31}, stats.norm.sf(30) - stats.norm.sf(31)),
    (log(Phi(b) - Phi(a)), {"a": 1e4, "b": 2e4}, stats.norm.logsf(1e4)),
    (log(1 + sp.erf(a)), {"a": -500}, math.log(special.erfcx(500)) - 250000),
    (sp.besselk(a, t), {"a": 2, "t": 0.3}, special.kv(2, 0.3)),
    (sp.besselk(a, t) * exp(t), {"a": 3000.5, "t": 2e5}, special.kve(3000.5, 2e5)),
    (sp.besseli(a, t) * exp(-t), {"a": 2000, "t": 3e4}, special.ive(2000, 3e4)),
    (sp.besseli(1, t) / sp.besseli(0, t), {"t": 1e6}, special.i1e(1e6) / special.i0e(1e6)),
    (sp.hyper([a], [b], t), {"a": 400, "b": 900, "t": -700}, float(mpmath.hyp1f1(400, 900, -700))),
    (sp.hyper([a, 3], [b], t), {"a": 400, "b": 900, "t": -7}, float(mpmath.hyp2f1(400, 3, 900, -7))),
    (sp.polygamma(0, a + 1) - sp.polygamma(0, a), {"a": 1e12}, 1e-12),
    (sp.zeta(a, n), {"a": 3, "n": 10**6}, special.zeta(3, 10**6)),
    (sp.zeta(a, n) * n**a, {"a": 50.5, "n": 571}, math.fsum((1 + q / 571) ** -50.5 for q in range(2000))),
    (
        sp.lerchphi(t, a, n) * n**a,
        {"a": 1433, "n": 6e5, "t": 0.5},
        sum(0.5**q * (1 + q / 6e5) ** -1433 for q in range(99)),
    ),
    (sp.betainc(1, b, 0, t), {"b": -400, "t": 0.5}, (2**400 - 1) / 400),
    (sp.lowergamma(a, t), {"a": 2, "t": -3}, 1 + 2 * math.exp(3)),
    (Phi(a) - Phi(-a) - 1, {"a": 30}, -2 * stats.norm.sf(30)),
    (sp.rf(a, k), {"a": 1e6, "k": 2}, 1e6 * (1e6 + 1)),
    (1 - exp(-t), {"t": 1e-80}, 1e-80),
    (log(1 + t), {"t": 1e-80}, 1e-80),
    (t**k * (1 - t) ** (n - k), {"t": 0, "k": 0, "n": 4}, 1),
    (1 + t * log(t), {"t": 0}, 1),
    (sp.floor(n * t) + sp.sign(t - Rational(1, 10)), {"n": 30, "t": 0.1}, 3),
    (sp.Piecewise((1 / t, t > 0), (sp.Max(a, 2), True)), {"t": 0, "a": 3}, 3),
    (Sum((-1) ** k * sp.binomial(n, k) / (k + 1), (k, 0, n)), {"n": 200}, 1 / 201),
    (Root(t**3 - a, t, 0, oo), {"a": 1e-30}, 1e-10),
    (GammaQuantile(t, a) + PhiInverse(t), {"t": 0.9, "a": 3}, stats.gamma.ppf(0.9, 3) + stats.norm.ppf(0.9)),
]


@pytest.mark.parametrize(("expr", "values", "expected"), CLOSED_FORM_CASES, ids=str)
def test_closed_forms(expr, values, expected):
    assert evaluate_float(expr, values) == match_approx(expected, 10)  # as far as SciPy is exact


CAUCHY_PEAKS = Product(1 / (1 + (x[i] - t) ** 2 / s**2), (i, 1, n))
CHAIN = build_normal_pdf(t, a, v) * build_normal_pdf(s, t, v / 50) * v**3 * exp(-v)
UNEVALUATED_CASES = [
    (Integral(build_normal_pdf(t, a, v), (t, -oo, oo)), {"a": 412, "v": 1e-4}, 1),
    (Integral(t * build_normal_pdf(t, a, v), (t, 0, oo)), {"a": 116e6, "v": 1}, 116e6),
    (Integral(t**2 * build_normal_pdf(t, 0, v), (t, -oo, oo)), {"v": 1e-24}, 1e-24),
    (Integral(t * exp(-t / s), (t, 0, oo)), {"s": 1e-12}, 1e-24),
    (define_mean(t, t**a * (1 - t) ** b, 0, 1), {"a": 700000, "b": 300000}, 700001 / 1000002),
    (define_mean(t, build_normal_pdf(t, -300, v) + 3 * build_normal_pdf(t, 500, v)), {"v": 1e-4}, 300),
    (define_mean(t, exp(-((t**2 - a) ** 2)) * (t + 1000)), {"a": 1e4}, (1e4 - 0.25e-4) / 1000),
    (Integral(build_normal_pdf(t, 412, v) + 1 / (pi * (1 + t**2)), (t, -oo, oo)), {"v": 1e-8}, 2),
    (Integral((1 - t) ** a, (t, 0, 1)), {"a": -0.8}, 5),
    (Integral(t**a, (t, 0, 1)), {"a": -0.99}, 100),
    (Integral(-log(1 - t) * (1 - t) ** a, (t, 0, 1)), {"a": -0.8}, 25),
    (Integral(1 / sqrt(t - t**2), (t, 0, 1)), {}, math.pi),
    (Integral(exp(-t) * (1 - exp(-t)) ** a, (t, 0, oo)), {"a": -0.7}, 1 / 0.3),
    (Integral(t**a, (t, 1, oo)), {"a": -1.05}, 20),
    (Integral(Abs(t - a) * build_normal_pdf(t, 0, 1), (t, -oo, oo)), {"a": 0}, math.sqrt(2 / math.pi)),
    (Integral(Indicator(Abs(t - a) < s), (t, -oo, oo)), {"a": 77.7, "s": 1e-3}, 2e-3),
    (Integral(Indicator((t - a) ** 2 < s**2), (t, -oo, oo)), {"a": 77.7, "s": 1e-3}, 2e-3),
    (Integral(Indicator(exp(-t) > a) * t, (t, 0, oo)), {"a": 0.2}, math.log(5) ** 2 / 2),
    (define_mean(t, Product(Indicator(x[i] < t) / t, (i, 1, n)), 0, oo), {"x": [1, 4.5, 2, 3], "n": 4}, 4.5 * 3 / 2),
    (define_mean(t, Product(exp(-Abs(x[i] - t)), (i, 1, n))), {"x": [1, 3, 5], "n": 3}, 3),
    (define_mean(t, CAUCHY_PEAKS), {"x": [-30, 70], "n": 2, "s": 1e-3}, 20),
    (Integral(t * build_normal_pdf(t, 0, 1), (t, -oo, oo)), {}, 0),
    (Integral(t**2 * build_normal_pdf(t, 1, v) * v**-4 * exp(-2 / v) * 4, (t, -oo, oo), (v, 0, oo)), {}, 2),
    (Integral((s * t * (1 - s - t)) ** -HALF, (t, 0, 1 - s), (s, 0, 1)), {}, 2 * math.pi),
    (
        Integral(Indicator(s > t) * build_normal_pdf(s, 1, 1) * build_normal_pdf(t, 0, 1), (s, -oo, oo), (t, -oo, oo)),
        {},
        stats.norm.cdf(0.5**0.5),
    ),
    (
        Integral(s * CHAIN, (s, -oo, oo), (t, -oo, oo), (v, 0, oo)),
        {"a": 412},
        6 * 412,
    ),
    (Integral((s * t * v * (1 - s - t - v)) ** -HALF, (v, 0, 1 - s - t), (t, 0, 1 - s), (s, 0, 1)), {}, math.pi**2),
    (Integral(s * t * v, (v, 0, t), (t, 0, s), (s, 0, 1)), {}, 1 / 48),
    (Sum(k * a**k * exp(-a) / sp.factorial(k), (k, 0, oo)), {"a": 300}, 300),
    (Sum(a**k * exp(-a) / sp.factorial(k), (k, 0, oo)), {"a": 1e6}, 1),
    (Sum(1 / k**2, (k, 1, oo)), {}, math.pi**2 / 6),
    (Sum(k**a, (k, 5, oo)), {"a": -1.3}, special.zeta(1.3, 5)),
    (Sum(1 / k, (k, 1, n)), {"n": 10**9}, special.digamma(1e9 + 1) + np.euler_gamma),
    (Sum(k * sp.binomial(n, k) * t**k * (1 - t) ** (n - k), (k, 0, n)), {"n": 10**6, "t": 0.999999}, 999999),
    (Sum(exp(-((k - a) ** 2) * 50), (k, -oo, oo)), {"a": -123456}, 1),
    (Sum(Indicator(k >= a) / k**3, (k, 1, oo)), {"a": 1e5}, special.zeta(3, 1e5)),
    (Sum(Integral(k * t**k * exp(-3 * t) / sp.factorial(k), (t, 0, oo)), (k, 0, oo)), {}, 1 / 4),
    (Integral(exp(-2 * t) * Sum(k * t**k * exp(-t) / sp.factorial(k), (k, 0, oo)), (t, 0, oo)), {}, 1 / 4),
    (Root(Integral(t**2 * exp(-t), (t, 0, d)) - 1, d, 0, oo), {}, stats.gamma.median(3)),
    (
        Root(Integral(build_normal_pdf(t, a, v), (t, -oo, d)) - Rational(9, 10), d),
        {"a": 412, "v": 1e-4},
        stats.norm.ppf(0.9, 412, 0.01),
    ),
    (ArgMax(t**a * exp(-b * t), t, 0, oo), {"a": 3, "b": 7e12}, 3 / 7e12),
    (ArgMax(t**a * (1 - t) ** b, t, 0, 1), {"a": 700000, "b": 300000}, 0.7),
    (ArgMax(t**a * (1 - t) ** b, t, 0, 1), {"a": 2, "b": -0.5}, 1),
    (ArgMax(exp(-t), t, 0, oo), {}, 0),
    (ArgMax(build_normal_pdf(t, 5, 1), t, 0, a), {"a": 2.5}, 2.5),
    (ArgMax(build_normal_pdf(t, 0, 1) + build_normal_pdf(t, 412, v) / 50, t), {"v": 1e-4}, 412),
    (ArgMax(Product(Indicator(x[i] <= t) / t, (i, 1, n)), t, 0, oo), {"x": [1, 4.5, 2], "n": 3}, 4.5),
    (ArgMax(Product(Indicator(x[i] < t) / t, (i, 1, n)), t, 0, oo), {"x": [1, 4.5, 2], "n": 3}, 4.5),
    (ArgMax(Product(exp(-Abs(x[i] - t)), (i, 1, n)), t), {"x": [1, 3.3, 9], "n": 3}, 3.3),
    (ArgMin(Integral(Abs(t - d) * t**2 * exp(-t), (t, 0, oo)), d, 0, oo), {}, stats.gamma.median(3)),
    (ArgMin(Integral((t - d) ** 2 * build_normal_pdf(t, a, v), (t, -oo, oo)), d), {"a": 412, "v": 1e-4}, 412),
    (ArgMin(Integral((exp(d - t) - (d - t) - 1) * t * exp(-2 * t), (t, 0, oo)), d, 0, oo), {}, 2 * math.log(1.5)),
    (ArgMin(Integral(Indicator(Abs(t - d) > 1) * t * exp(-t), (t, 0, oo)), d, 0, oo), {}, 1 / math.tanh(1)),
    (
        ArgMin(Integral(Indicator(Abs(t - d) > s) * build_normal_pdf(t, a, v), (t, -oo, oo)), d),
        {"a": 412, "v": 1e-4, "s": 0.01},
        412,
    ),
    (
        ArgMin(Integral((1 - exp(-((t - d) ** 2))) * build_normal_pdf(t, a, v), (t, -oo, oo)), d),
        {"a": -3622, "v": 0.1},
        -3622,
    ),
    (ArgMin(Phi((d - s - a) / s) + Phi((a - d - s) / s), d), {"a": 3622, "s": 0.01}, 3622),
    (ArgMin((t - a) ** 2 - 3, t), {"a": 1.7}, 1.7),
    (IntegerArgMax(a**k / sp.factorial(k), k, 0, oo), {"a": 12345.6}, 12345),
    (
        ArgMax(MaxValue(Product(build_normal_pdf(x[i], t, v), (i, 1, n)), t, -oo, oo), v, 0, oo),
        {"x": [1, 2, 6], "n": 3},
        14 / 3,
    ),
]


@pytest.mark.parametrize(("expr", "values", "expected"), UNEVALUATED_CASES, ids=str)
def test_integrals_series_roots_and_optima(expr, values, expected):
    assert evaluate_float(expr, values) == match_approx(expected, 8)


@pytest.mark.parametrize(
    "expr",
    [
        Integral(1 / t, (t, 0, 1)),
        Integral(1 / (t * log(t)), (t, 2, oo)),
        Integral(t / (1 + t**2), (t, -oo, oo)),
        Integral(exp(t / 1000 - log(t) ** 2), (t, 0, oo)),
        Integral(1 / (t - 1) ** 2, (t, 0, 3)),
        Integral(sp.sin(t), (t, 0, oo)),
        Integral(sqrt(t), (t, -1, 1)),
        Sum(1 / k, (k, 1, oo)),
        Sum((-1) ** k, (k, 1, oo)),
        Root(t**2 + 1, t),
        ArgMax(t, t, 0, oo),
        ArgMin(Integral((t - d) ** 2 / (1 + t**2), (t, -oo, oo)), d),
        Root(t**2 - 1, t),
        sqrt(a - 2),
        (a - 1) / log(a),
        sp.Function("f")(a),
        exp(exp(exp(exp(10 * a)))),
    ],
    ids=str,
)
def test_undefined_expression_is_rejected(expr):
    with pytest.raises(NotDerived):
        evaluate_float(expr, {"a": 1})


def test_a_million_observations_with_a_large_mean():
    data = 1e8 + np.random.default_rng(0).normal(size=10**6)
    values, expected = {"x": data, "n": len(data)}, np.var(data - 1e8) * len(data)
    total = Sum(x[j], (j, 1, n))
    assert evaluate_float(Sum(x[i] ** 2, (i, 1, n)) - total**2 / n, values) == match_approx(expected, 11)
    assert evaluate_float(Sum((x[i] - total / n) ** 2, (i, 1, n)), values) == match_approx(expected, 11)
    assert evaluate_float(log(Product(x[i], (i, 1, n))), values) == match_approx(np.log(data).sum(), 12)
    assert evaluate_float(SampleMax(x, n) - SampleMin(x, n), values) == match_approx(np.ptp(data), 7)
    assert evaluate_condition(x[i] > 0, values)
    assert not evaluate_condition(x[i] < 1e8 + 4, values)


def test_precise_evaluation_has_requested_digits_and_preserves_mpmath_state():
    before = mpmath.mp.prec
    actual = evaluate_to_digits(sqrt(a) + Root(t**2 - 3, t, 0, oo), {"a": Fraction(1, 3)}, 40)
    assert mpmath.mp.prec == before
    with mpmath.workdps(50):
        assert abs(mpmath.mpf(actual) - 4 / mpmath.sqrt(3)) < 1e-39


def test_sympy_evaluates_roots_and_optima():
    expr = 1 + Root(t**2 - Sum(x[i], (i, 1, n)), t, 0, oo) * ArgMax(t * exp(-t / a), t, 0, oo)
    numbers = expr.xreplace({n: sp.Integer(2), a: sp.Integer(3)}).doit().xreplace({x[1]: 1, x[2]: 3})
    assert float(numbers.evalf(25)) == match_approx(7, 9)


def test_conditions():
    assert evaluate_condition(sp.Eq(a + b, Rational(3, 10)) & (a + b <= Rational(3, 10)), {"a": 0.1, "b": 0.2})
    assert evaluate_condition((x[i] < t) & (Sum(x[i], (i, 1, n)) > 3), {"x": [1, 3], "t": 4, "n": 2})
    assert not evaluate_condition(x[i] < t, {"x": [1, 4], "t": 4})
    assert evaluate_condition(sqrt(a) ** 3 >= a * sqrt(b), {"a": 2, "b": 2})


@pytest.mark.parametrize(
    "values", [{}, {"x": [1, 2], "n": 3}, {"x": 1, "n": 1}, {"x": ["a"], "n": 1}, {"x": [1], "n": [1]}]
)
def test_invalid_value_error_names_argument(values):
    with pytest.raises(InvalidInput):
        evaluate_float(Sum(x[i], (i, 1, n)), values)


GRID = np.array([0.05, 0.4, 0.93])
ARRAYS = [
    (t ** (a - 1) * (1 - t) ** 2999 / sp.beta(a, 3000), stats.beta.pdf(GRID, 2500, 3000)),
    (Phi(-35 * t) + sp.erf(t) * sp.erfc(t), stats.norm.cdf(-35 * GRID) + special.erf(GRID) * special.erfc(GRID)),
    (log(Phi(-a * t)), stats.norm.logcdf(-2500 * GRID)),
    (sp.polygamma(0, t) + sp.polygamma(1, t), special.digamma(GRID) + special.polygamma(1, GRID)),
    (sp.gamma(-3 * t) * sp.binomial(t, 3), special.gamma(-3 * GRID) * special.binom(GRID, 3)),
    (sp.uppergamma(a, 2600 * t) / sp.gamma(a), special.gammaincc(2500, 2600 * GRID)),
    (
        sp.betainc_regularized(2, 3, 0, t) + BetaQuantile(t, 2, a),
        special.betainc(2, 3, GRID) + stats.beta.ppf(GRID, 2, 2500),
    ),
    (sp.besselk(1, t) * sp.besseli(0, t), special.k1(GRID) * special.i0(GRID)),
    (
        sp.Piecewise((t, t < HALF), (exp(t), True)) * sp.Max(t, HALF),
        np.where(GRID < 0.5, GRID / 2, GRID * np.exp(GRID)),
    ),
    (Integral(exp(-s * t), (s, 0, oo)) + Root(s**2 - t, s, 0, oo), 1 / GRID + np.sqrt(GRID)),
    (sp.Derivative(t**3, t) * sp.Heaviside(t - HALF), 3 * GRID**2 * (GRID > 0.5)),
]


@pytest.mark.parametrize(("expr", "expected"), ARRAYS, ids=lambda case: str(case)[:40])
def test_vectorized_evaluation(expr, expected):
    assert compile_vectorized(expr)({"t": GRID, "a": 2500}) == match_approx(expected, 7)


def test_evaluation_beyond_budget_is_rejected():
    slow = Integral(sp.hyper([2, b, 1], [a, 4], -(1 - t) / t) * t**3, (t, 0, 1))
    with pytest.raises(NotDerived, match="too much work"):
        evaluate_to_digits(slow, {"a": 7.5, "b": 3}, 10, seconds=0.05)


def test_a_regression_with_unknown_variance_and_heavy_tails():
    joint = Product(build_normal_pdf(x[i], t + s * i, v), (i, 1, n)) / v
    limits = (v, 0, oo), (t, -oo, oo), (s, -oo, oo)
    data = [1.2, 1.9, 3.4, 3.8, 5.5]
    squares = np.polyfit(range(1, 6), data, 1, full=True)[1][0]
    assert evaluate_float(Integral(v * joint, *limits) / Integral(joint, *limits), {"x": data, "n": 5}) == match_approx(
        squares, 8
    )


def test_a_failed_search_chooses_no_branch_of_an_array():
    """t² + c has no root for c > 0, so neither branch is known to hold there."""
    t, c = sp.symbols("t c")
    is_large = sp.Gt(Root(t**2 + c, t, 0, sp.oo), 1, evaluate=False)
    for formula in (sp.Piecewise((c, is_large), (0, True)), c * Indicator(is_large)):
        actual = compile_vectorized(formula)({"c": np.array([-4, -0.25, 1])})
        assert np.allclose(actual, [-4, 0, np.nan], equal_nan=True)


def test_constant_inside_integral_keeps_precision():
    """In floats, 1 − Γ(30, z)/29! is 0."""
    t, z = sp.symbols("t z")
    rate = 1 - sp.uppergamma(30, z, evaluate=False) / sp.factorial(29)
    area = Integral(t ** (rate ** Rational(1, 50)), (t, 0, 1))
    assert evaluate_float(area, {"z": 1}) == pytest.approx(1 / (1 + special.gammainc(30, 1) ** 0.02))


@pytest.mark.parametrize("cut", [7, 65_536, 99_000, 100_000, 100_500, 101_921, 131_071])
def test_sum_truncated_close_to_its_mode(cut):
    k, t = sp.symbols("k t")
    total = Sum(Indicator(k <= t) * exp(k * log(100_000) - 100_000) / sp.factorial(k), (k, 0, oo))
    assert evaluate_float(total, {"t": cut}) == pytest.approx(stats.poisson.cdf(cut, 100_000), rel=1e-8)


def test_integer_with_millions_of_digits():
    huge, x = sp.Integer(3 << 20_000_000), sp.Symbol("x")
    assert evaluate_float(huge * sp.exp(-x * sp.log(2), evaluate=False), {"x": 20_000_000}) == pytest.approx(3)
