"""Each fault is a term that is nonzero only on part of the domain, so no branch of the formula shows it."""

import pytest
import sympy as sp
from sympy import Abs, Integral, Product, Rational, Sum, exp, floor, oo

import bayes_sym as bs
from bayes_sym.errors import VerificationFailed
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import ArgMax, ArgMin, GammaQuantile, Indicator, Root
from bayes_sym.numeric.verification.comparison import Comparison
from bayes_sym.numeric.verification.verify import verify_formula

a, b, d, i, k, n, t, z = sp.symbols("a b d i k n t z")
x = sp.IndexedBase("x")
UNIT, POSITIVE, REAL = (t, 0, 1), (t, 0, oo), (t, -oo, oo)
TOTAL = Sum(x[i], (i, 1, n))
BETA = t ** (a + k - 1) * (1 - t) ** (b + n - k - 1)
BETA_DOMAIN = Domain((a > 0, b > 0, n >= 1, k >= 0, k <= n), frozenset({n, k}))
GAMMA = t ** (a - 1) * exp(-b * t) * Product(t ** x[i] * exp(-t), (i, 1, n))
GAMMA_DOMAIN = Domain((a > 0, b > 0, n >= 1, x[i] >= 0), frozenset({n, x[i]}), {x: n})
NORMAL = exp(-(t**2) / 2) * Product(exp(-((x[i] - t) ** 2) / 2), (i, 1, n))
NORMAL_DOMAIN = Domain((n >= 1,), frozenset({n}), {x: n})


def build_unit_step(value):
    """Return 1 for `value` >= 0 and 0 otherwise."""
    return floor(1 + sp.atan(value) / 2)


def define_mean(density, limits):
    return Integral(t * density, limits) / Integral(density, limits)


def define_minimizer(density, limits):
    return ArgMin(Integral((t - d) ** 2 * density, limits), d, *limits[1:])


FAULTS = {
    "no successes": ((a + k) / (a + b + n), BETA, UNIT, BETA_DOMAIN, build_unit_step(-k) * build_unit_step(n - 2)),
    "no failures": ((a + k) / (a + b + n), BETA, UNIT, BETA_DOMAIN, build_unit_step(k - n)),
    "shape below 1 and no successes": (
        (a + k) / (a + b + n),
        BETA,
        UNIT,
        BETA_DOMAIN,
        build_unit_step(Rational(7, 10) - a) * build_unit_step(-k),
    ),
    "one observation": ((a + TOTAL) / (b + n), GAMMA, POSITIVE, GAMMA_DOMAIN, build_unit_step(1 - n)),
    "all counts zero": ((a + TOTAL) / (b + n), GAMMA, POSITIVE, GAMMA_DOMAIN, build_unit_step(-TOTAL)),
    "negative mean": (TOTAL / (n + 1), NORMAL, REAL, NORMAL_DOMAIN, build_unit_step(-1 - TOTAL / n)),
    "large scale": (400 * z / 401, exp(-(t**2) / 800 - (z - t) ** 2 / 2), REAL, Domain(), build_unit_step(z - 100)),
    "large negative scale": (
        400 * z / 401,
        exp(-(t**2) / 800 - (z - t) ** 2 / 2),
        REAL,
        Domain(),
        build_unit_step(-z - 100),
    ),
    "small scale": (
        2 / (z + 200),
        t * exp(-(z + 200) * t),
        POSITIVE,
        Domain((z > 0,)),
        build_unit_step(Rational(1, 50) - z),
    ),
}


@pytest.mark.parametrize("define", [define_mean, define_minimizer])
@pytest.mark.parametrize("name", FAULTS)
def test_fault_at_edge_is_withheld(name, define):
    formula, density, limits, domain, is_faulty = FAULTS[name]
    assert verify_formula(formula, define(density, limits), domain).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(formula * (1 - is_faulty / 100), define(density, limits), domain)


@pytest.mark.parametrize("name", FAULTS)
def test_interior_points_miss_fault_at_edge(name, monkeypatch):
    monkeypatch.setattr(Comparison, "_compare_at_edges", lambda self: None)
    formula, density, limits, domain, is_faulty = FAULTS[name]
    assert verify_formula(formula * (1 - is_faulty / 100), define_mean(density, limits), domain).status == "verified"


def test_ignored_distant_truncation_is_withheld():
    with pytest.raises(VerificationFailed):
        verify_formula(z, define_mean(exp(-((z - t) ** 2) / 2), (t, -oo, 900)), Domain())


def test_mode_outside_range_is_withheld():
    with pytest.raises(VerificationFailed):
        verify_formula((a + k - 1) / (a + b + n - 2), ArgMax(BETA, *UNIT), BETA_DOMAIN, n > 1)


def test_isolated_decision_is_compared_at_edge():
    loss = (t - d) ** 2 + Indicator(sp.Ne(d, Rational(1, 5))) / 10**5
    local_minimizer = ArgMin(Integral(loss * exp(-((t - 1 / (5 * n) - Rational(1, 1000)) ** 2) * 50), REAL), d)
    with pytest.raises(VerificationFailed, match="n = 1"):
        verify_formula(1 / (5 * n) + Rational(1, 1000), local_minimizer, NORMAL_DOMAIN)


def test_quantile_fault_at_edge_is_withheld():
    median = GammaQuantile(Rational(1, 2), a + TOTAL) / (b + n)
    root = Root(Integral((Indicator(t < d) - Rational(1, 2)) * GAMMA, POSITIVE), d, 0, oo)
    assert len(verify_formula(median, root, GAMMA_DOMAIN).points) > 4
    with pytest.raises(VerificationFailed):
        verify_formula(median * (1 + build_unit_step(1 - n) / 100), root, GAMMA_DOMAIN)


def test_pole_under_negligible_density_is_no_mismatch():
    def define_reference(power):
        return ArgMin(Integral((t - d) ** 2 * t**power * exp(-((t - z) ** 2) / 2), (t, 0, 1000)), d, 0, 1000)

    assert verify_formula(sp.S.Zero, define_reference(-1), Domain()).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(sp.S.Zero, define_reference(Rational(-1, 2)), Domain())


def test_rounding_in_huge_logarithm_is_no_mismatch():
    result = bs.Problem("theta ~ Flat; x[1..n] ~ N(theta, 10^-8)", loss="quantile(q)").solve()
    assert result.evaluate(x=[1, 3], q=0.5) == pytest.approx(2)


def test_undefined_edge_point_is_skipped():
    verification = verify_formula(Abs(k) / (k * (n + 1)), Integral(t**n, UNIT), BETA_DOMAIN)
    assert verification.status == "verified"
    assert all(point["k"] > 0 for point in verification.points)


def test_reported_samples_have_declared_length():
    points = verify_formula((a + TOTAL) / (b + n), define_mean(GAMMA, POSITIVE), GAMMA_DOMAIN).points
    assert {1, 3} <= {point["n"] for point in points}
    assert all(len(point["x"]) == point["n"] for point in points)
