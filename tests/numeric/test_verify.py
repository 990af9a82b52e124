from concurrent.futures import ThreadPoolExecutor

import pytest
import sympy as sp
from sympy import Abs, Eq, Integral, Max, Piecewise, Product, Rational, Sum, Tuple, exp, log, oo, pi, sqrt

from bayes_sym.errors import VerificationFailed
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import (
    ArgMax,
    ArgMin,
    BetaQuantile,
    GammaQuantile,
    Indicator,
    IntegerArgMax,
    MaxValue,
    Phi,
    Root,
    SampleMax,
    SampleMin,
    StudentQuantile,
)
from bayes_sym.numeric.verification.verify import verify_formula

a, b, c, d, i, k, m, n, s, t, u, v, w, z = sp.symbols("a b c d i k m n s t u v w z")
x = sp.IndexedBase("x")
total, squares = Sum(x[i], (i, 1, n)), Sum(x[i] ** 2, (i, 1, n))
UNIT, POSITIVE, REAL = (t, 0, 1), (t, 0, oo), (t, -oo, oo)


def build_normal_pdf(point, mean, variance):
    return exp(-((point - mean) ** 2) / (2 * variance)) / sqrt(2 * pi * variance)


def build_gamma_pdf(point, shape, rate):
    return rate**shape * point ** (shape - 1) * exp(-rate * point) / sp.gamma(shape)


def build_sample_product(density):
    return Product(density, (i, 1, n))


def define_mean(g, joint, *limits):
    return Integral(g * joint, *limits) / Integral(joint, *limits)


def build_sample_domain(*relations, integers=()):
    return Domain((n >= 1, *relations), frozenset({n, *integers}), {x: n})


binomial = sp.binomial(n, k) * t**k * (1 - t) ** (n - k)
coin = t ** (a - 1) * (1 - t) ** (b - 1) / sp.beta(a, b) * binomial
COIN = Domain((a > 0, b > 0, n >= 1, k >= 0, k <= n), frozenset({n, k}))
counts = build_gamma_pdf(t, a, b) * build_sample_product(t ** x[i] * exp(-t) / sp.factorial(x[i]))
COUNTS = build_sample_domain(a > 0, b > 0, x[i] >= 0, integers=[x[i]])
level = build_normal_pdf(t, m, u) * build_sample_product(build_normal_pdf(x[i], t, v))
LEVEL = build_sample_domain(u > 0, v > 0)
endpoint = t ** (-a - 1) * Indicator(t > b) * build_sample_product(Indicator(x[i] < t) / t)
ENDPOINT = build_sample_domain(a > 0, b > 0, x[i] > 0)
both = v ** (-a - 1) * exp(-b / v) * build_normal_pdf(t, 0, v) * build_sample_product(build_normal_pdf(x[i], t, v))
BOTH = build_sample_domain(a > 0, b > 0)
shifted = build_sample_product(exp(-(x[i] - t) / v) / v * Indicator(x[i] > t)) / v
chain = (
    build_normal_pdf(s, 0, 1)
    * build_normal_pdf(t, s, 1)
    * build_normal_pdf(w, t, 1)
    * build_sample_product(build_normal_pdf(x[i], w, 1))
)
vague = build_sample_product(build_normal_pdf(x[i], t, v)) / v
simplex = s ** (a - 1) * t ** (b - 1) * (1 - s - t) ** (c - 1)
FLIPS = Domain((n >= 1, k >= 0, k <= n), frozenset({n, k}))

# formula, definition, domain, conditions
CASES = {
    "beta mean": ((k + a) / (n + a + b), define_mean(t, coin, UNIT), COIN),
    "beta density": (
        t ** (a + k - 1) * (1 - t) ** (b + n - k - 1) / sp.beta(a + k, b + n - k),
        coin / Integral(coin, UNIT),
        COIN,
        (t > 0) & (t < 1),
    ),
    "beta mode": (sp.Min(1, Max(0, (k + a - 1) / (n + a + b - 2))), ArgMax(coin, *UNIT), COIN, n > 1),
    "beta median": (
        BetaQuantile(Rational(1, 2), a + k, b + n - k),
        ArgMin(Integral(Abs(t - d) * coin, UNIT), d, 0, 1),
        COIN,
    ),
    "boundary decision": (
        Piecewise((0, Eq(k, 0)), (k / n, True)),
        ArgMin(Integral((t - d) ** 2 / (t * (1 - t)) * binomial, UNIT), d, 0, 1),
        FLIPS,
    ),
    "gamma mean": ((a + total) / (b + n), ArgMin(Integral((t - d) ** 2 * counts, POSITIVE), d, 0, oo), COUNTS),
    "linex": (
        (a + total) / c * log(1 + c / (b + n)),
        ArgMin(Integral((exp(c * (d - t)) - c * (d - t) - 1) * counts, POSITIVE), d, 0, oo),
        COUNTS,
        c > -b - n,
    ),
    "quantile of a function": (
        exp(-GammaQuantile(Rational(1, 2), a + total) / (b + n)),
        ArgMin(Integral(Abs(exp(-t) - d) * counts, POSITIVE), d, 0, 1),
        COUNTS,
    ),
    "normal moments": (
        Tuple((m / u + total / v) / (1 / u + n / v), 1 / (1 / u + n / v)),
        Tuple(define_mean(t, level, REAL), define_mean((t - define_mean(t, level, REAL)) ** 2, level, REAL)),
        LEVEL,
    ),
    "window": (
        (m / u + total / v) / (1 / u + n / v),
        ArgMin(Integral(Indicator(Abs(t - d) > c) * level, REAL), d),
        LEVEL,
        (c > 0) & (c < 1),
    ),
    "endpoint mean": ((a + n) / (a + n - 1) * Max(b, SampleMax(x, n)), define_mean(t, endpoint, POSITIVE), ENDPOINT),
    "endpoint mode": (Max(b, SampleMax(x, n)), ArgMax(endpoint, *POSITIVE), ENDPOINT),
    "soft threshold": (
        sp.sign(z) * Max(Abs(z) - v / b, 0),
        ArgMax(exp(-Abs(t) / b) * build_normal_pdf(z, t, v), t),
        Domain((b > 0, v > 0)),
    ),
    "spike and slab": (
        z / 2 / (1 + (1 - w) / w * sqrt(2) * exp(-(z**2) / 4)),
        w
        * Integral(t * build_normal_pdf(t, 0, 1) * build_normal_pdf(z, t, 1), REAL)
        / (
            w * Integral(build_normal_pdf(t, 0, 1) * build_normal_pdf(z, t, 1), REAL)
            + (1 - w) * build_normal_pdf(z, 0, 1)
        ),
        Domain((w > 0, w < 1)),
    ),
    "tanks": (
        sp.zeta(n, m) / sp.zeta(n + 1, m),
        Sum(k**-n * Indicator(k >= m), (k, 1, oo)) / Sum(k ** (-n - 1) * Indicator(k >= m), (k, 1, oo)),
        Domain((n >= 2, m >= 1), frozenset({n, m})),
    ),
    "poisson mode": (sp.floor(a), IntegerArgMax(a**k / sp.factorial(k), k, 0, oo), Domain((a > 1,))),
    "risk": (
        (n * t * (1 - t) + (1 - 2 * t) ** 2) / (n + 2) ** 2,
        Sum(((k + 1) / (n + 2) - t) ** 2 * binomial, (k, 0, n)),
        Domain((n >= 1, t > 0, t < 1), frozenset({n})),
    ),
    "bayes risk, counts": (
        a / (b * (b + n)),
        Integral(
            build_gamma_pdf(t, a, b)
            * Sum(((a + k) / (b + n) - t) ** 2 * (n * t) ** k * exp(-n * t) / sp.factorial(k), (k, 0, oo)),
            POSITIVE,
        ),
        Domain((a > 0, b > 0, n >= 1), frozenset({n})),
    ),
    "bayes risk, absolute": (
        sqrt(2 / pi * u * v / (u + v)),
        Integral(
            build_normal_pdf(t, 0, u) * Integral(Abs(z * u / (u + v) - t) * build_normal_pdf(z, t, v), (z, -oo, oo)),
            REAL,
        ),
        Domain((u > 0, v > 0)),
    ),
    "two parameters": (
        (2 * b + squares - total**2 / (n + 1)) / (2 * a + n - 2),
        define_mean(v, both, REAL, (v, 0, oo)),
        BOTH,
    ),
    "joint mode": (
        (2 * b + squares - total**2 / (n + 1)) / (2 * a + n + 3),
        ArgMax(MaxValue(both, *REAL), v, 0, oo),
        BOTH,
    ),
    "shifted exponential": (
        SampleMin(x, n) - (total / n - SampleMin(x, n)) / (n - 2),
        define_mean(t, shifted, REAL, (v, 0, oo)),
        build_sample_domain(),
        n > 2,
    ),
    "three levels": (
        total / (3 * n + 1),
        define_mean(s, chain, (w, -oo, oo), REAL, (s, -oo, oo)),
        build_sample_domain(),
    ),
    "regression, unknown variance": (
        12 * Sum((i - (n + 1) / 2) * x[i], (i, 1, n)) / (n**3 - n),
        define_mean(s, build_sample_product(build_normal_pdf(x[i], t + s * i, v)) / v, (v, 0, oo), REAL, (s, -oo, oo)),
        build_sample_domain(),
        n > 3,
    ),
    "t quantile": (
        total / n + sqrt((squares - total**2 / n) / (n * (n - 1))) * StudentQuantile(Rational(9, 10), n - 1),
        Root(define_mean(Indicator(t < d), vague, (v, 0, oo), REAL) - Rational(9, 10), d),
        build_sample_domain(),
        n > 1,
    ),
    "dirichlet": (a / (a + b + c), define_mean(s, simplex, (t, 0, 1 - s), (s, 0, 1)), Domain((a > 0, b > 0, c > 0))),
    "order of two means": (
        Phi((a - b) / sqrt(u + v)),
        Integral(Indicator(s > t) * build_normal_pdf(s, a, u) * build_normal_pdf(t, b, v), REAL, (s, -oo, oo)),
        Domain((u > 0, v > 0)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_correct_formula_is_verified(name):
    verification = verify_formula(*CASES[name])
    assert (verification.status, verification.reason) == ("verified", "")
    assert len(verification.points) >= 2
    assert verification.error < 1e-6


@pytest.mark.parametrize("name", CASES)
def test_error_in_fifth_digit_is_detected(name):
    formula, *rest = CASES[name]
    factor = 1 + Rational(1, 10**5)
    wrong = Tuple(formula[0], formula[1] * factor) if isinstance(formula, Tuple) else formula * factor
    with pytest.raises(VerificationFailed):
        verify_formula(wrong, *rest)


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ((a + n) / (a + n - 1) * Max(b * 1.01, SampleMax(x, n)), "endpoint mean"),
        (Piecewise((Rational(1, 100), Eq(k, 0)), (k / n, True)), "boundary decision"),
        (Piecewise((z - v / b, z > v / b), (z, z < -v / b), (0, True)), "soft threshold"),
    ],
)
def test_error_in_one_branch_is_detected(formula, name):
    with pytest.raises(VerificationFailed):
        verify_formula(formula, *CASES[name][1:])


def test_local_optimum_fails_verification():
    peaks = ArgMax(build_normal_pdf(t, a, Rational(1, 50)) + 2 * build_normal_pdf(t, a + 3, Rational(1, 50)), t)
    assert verify_formula(a + 3, peaks, Domain()).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(a, peaks, Domain())


def test_tied_optima_are_accepted():
    assert verify_formula(-sqrt(a), ArgMin((t**2 - a) ** 2, t), Domain((a > 0,))).status == "verified"
    assert verify_formula(a + 0.3, ArgMin(Abs(t - a) + Abs(t - a - 1), t), Domain()).status == "verified"


def test_uncheckable_formula_is_reported_unverified():
    divergent = Integral(a / t, UNIT)
    assert verify_formula(a, Integral(sqrt(t), (t, -1, 1)), Domain()).status == "unverified"
    assert verify_formula(divergent, divergent, Domain()).status == "numerical"
    assert verify_formula(a, sp.Function("f")(a), Domain()).status == "unverified"
    assert verify_formula(a, 2 * a, Domain((a > 0,)), a < 0).status == "unverified"
    half = Piecewise((1 / sqrt(a), a > 0), (1, True))
    assert verify_formula(half, Integral(exp(-sqrt(a) * t), POSITIVE), Domain()).status == "partial"


def test_a_formula_with_no_real_value_is_withheld():
    with pytest.raises(VerificationFailed, match="no real value"):
        verify_formula(sqrt(-a), Integral(exp(-a * t), POSITIVE), Domain((a > 0,)))


def test_an_infinite_risk_is_checked_too():
    assert verify_formula(oo, Integral(a / t, UNIT), Domain((a > 0,))).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(oo, Integral(a / sqrt(t), UNIT), Domain((a > 0,)))
    with pytest.raises(VerificationFailed):
        verify_formula(1 / (a - 3), Integral(t ** (2 - a), (t, 1, oo)), Domain((a > 0,)), a < 2)


def test_threads_get_the_same_verdicts():
    cases = list(CASES.values())[:12]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda case: verify_formula(*case), cases)) == [verify_formula(*case) for case in cases]


def test_either_endpoint_of_flat_interval_is_root():
    t = sp.Symbol("t")
    steps = Root(Indicator(t >= 1) + Indicator(t >= 2) - 1, t, 0, 3)
    for end in (1, 2):
        assert verify_formula(sp.Integer(end), steps, Domain()).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(sp.Rational(5, 2), steps, Domain())
