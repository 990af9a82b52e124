import pickle

import mpmath
import pytest
import sympy as sp
from scipy import stats

from bayes_sym.expressions.functions import (
    ArgMax,
    BetaQuantile,
    Expectation,
    GammaQuantile,
    Indicator,
    ParabolicCylinderD,
    Phi,
    PhiInverse,
    Probability,
    Root,
    SampleMax,
    SampleMin,
    StudentCDF,
    StudentQuantile,
    TricomiU,
)

x = sp.IndexedBase("x")
a, n, t = sp.symbols("a n t")
LEVELS = ["1e-40", "0.025", "0.5", "0.9", "0.999999"]


def compute_scipy_quantile(distribution, level):
    q = sp.Rational(level)
    return distribution.ppf(float(q)) if q < 0.5 else distribution.isf(float(1 - q))


def test_sample_extremes_expand_for_numeric_size():
    sample_range = SampleMax(x, n) - SampleMin(x, n)
    assert sample_range.doit() == sample_range
    assert sample_range.xreplace({n: sp.Integer(3)}).doit().xreplace({x[1]: 4, x[2]: 9, x[3]: 2}) == 7
    assert SampleMax(x, n).subs(n, 1).doit() == x[1]
    assert (t * SampleMax(x, n)).diff(t) == SampleMax(x, n)


def test_indicator_stays_unevaluated_for_symbolic_condition():
    inside = Indicator((t > 0) & (t < a))
    assert (2 * inside * t).expand().has(inside)
    assert inside.subs({t: 1, a: 2}) == 1
    assert inside.xreplace({t: sp.Integer(3), a: sp.Integer(2)}) == 0


@pytest.mark.parametrize(
    "expr",
    [SampleMax(x, n), Phi(t), BetaQuantile(t, a, n), Root(t - a, t, 0, n), Expectation(t), Probability(t > a)],
)
def test_pickling_and_rebuilding(expr):
    assert pickle.loads(pickle.dumps(expr)) == expr == expr.func(*expr.args)


def test_bound_variable_is_not_free_or_substituted():
    best = ArgMax(-((t - a) ** 2), t, 0, n)
    assert best.free_symbols == {a, n}
    assert best.subs(t, 1) == best.xreplace({t: sp.S.One}) == best
    assert best.subs(a, t).free_symbols == {t, n}


@pytest.mark.parametrize("level", LEVELS)
def test_quantiles_match_scipy(level):
    q, before = sp.Rational(level), mpmath.mp.prec
    assert float(PhiInverse(q).evalf(25)) == pytest.approx(compute_scipy_quantile(stats.norm, level), rel=1e-12, abs=0)
    for shape in (0.5, 7, 10**6):
        actual = GammaQuantile(q, sp.Rational(shape)).evalf(25)
        assert float(actual) == pytest.approx(compute_scipy_quantile(stats.gamma(shape), level), rel=1e-8, abs=0)
    for shapes in ((0.5, 0.5), (3, 8), (700_001, 300_001), (2, 10**6)):
        actual = BetaQuantile(q, *map(sp.Rational, shapes)).evalf(25)
        assert float(actual) == pytest.approx(compute_scipy_quantile(stats.beta(*shapes), level), rel=1e-9, abs=0)
    assert mpmath.mp.prec == before


def test_far_tails_keep_relative_accuracy():
    assert float((Phi(13) - Phi(12)).evalf(25)) == pytest.approx(
        stats.norm.sf(12) - stats.norm.sf(13), rel=1e-12, abs=0
    )
    assert float(PhiInverse(1 - sp.Rational(1, 10**90)).evalf()) == pytest.approx(stats.norm.isf(1e-90))


@pytest.mark.parametrize(
    "function",
    [
        Phi(t),
        PhiInverse(t),
        GammaQuantile(t, 3),
        BetaQuantile(t, 2, 5),
        StudentCDF(t, 3),
        StudentQuantile(t, 4),
        TricomiU(2, 3, t),
    ],
)
def test_derivatives_match_finite_differences(function):
    at, h = sp.Rational(3, 10), sp.Rational(1, 10**8)
    difference = (function.subs(t, at + h) - function.subs(t, at - h)) / (2 * h)
    assert float(function.diff(t).subs(t, at)) == pytest.approx(float(difference.evalf(20)), rel=1e-10)


@pytest.mark.parametrize("freedom", [0.5, 7, 10**6])
def test_student_functions_match_scipy(freedom):
    nu, distribution = sp.Rational(freedom), stats.t(freedom)
    for level in LEVELS[1:]:
        assert float(StudentQuantile(sp.Rational(level), nu).evalf()) == pytest.approx(
            compute_scipy_quantile(distribution, level), rel=1e-9
        )
    for z in (-20, -1, 2):
        assert float(StudentCDF(z, nu).evalf()) == pytest.approx(distribution.cdf(z), rel=1e-9, abs=0)


@pytest.mark.parametrize("args", [(0.25, 3, 2), (4.5, -2, 0.125), (300, 500, 40), (1, 1, 2**-10), (-1.5, 2, 3)])
def test_tricomi_matches_mpmath(args):
    actual = TricomiU(*map(sp.Rational, args)).evalf(25)
    with mpmath.workdps(40):
        assert abs(mpmath.mpf(actual) / mpmath.hyperu(*args) - 1) < 1e-23


@pytest.mark.parametrize("order", [-0.01, -2.5, -7, -40])
@pytest.mark.parametrize("z", [-20, -1, 0, 3, 30])
def test_parabolic_cylinder_function_values(order, z):
    actual = ParabolicCylinderD(sp.Rational(str(order)), z).evalf(20)
    assert float(actual) == pytest.approx(float(mpmath.pcfd(order, z)), rel=1e-12, abs=0)
