from fractions import Fraction

import pytest
import sympy as sp
from sympy import Eq, Rational, Sum

from bayes_sym.expressions.domain import Domain, SampleOrder
from bayes_sym.expressions.functions import SampleMax
from bayes_sym.numeric.sampling.domain_points import draw_seeded_points

a, b, c, i, k, n, p, r, t = sp.symbols("a b c i k n p r t")
x, y = sp.IndexedBase("x"), sp.IndexedBase("y")
shares = sp.symbols("q:8")
total = Sum(x[i], (i, 1, n))


def are_integers(*values):
    return all(type(value) is int for value in values)


def build_domain(*relations, integers=(), **sizes):
    return Domain(relations, frozenset(integers), {sp.IndexedBase(name): sp.S(size) for name, size in sizes.items()})


CASES = {
    "binomial": (
        build_domain(t > 0, t < 1, k >= 0, k <= n, n >= 1, integers=[k, n]),
        lambda t, k, n: 0 < t < 1 and 0 <= k <= n and are_integers(k, n),
    ),
    "chain": (build_domain(a > 0, a < b, b < c, c < 1), lambda a, b, c: 0 < a < b < c < 1),
    "endpoint": (build_domain(x[i] > 0, x[i] < t, x=n), lambda x, t, n: len(x) == n and 0 < min(x) <= max(x) < t),
    "covariate": (
        build_domain(y[i] >= 0, y[i] <= x[i], integers=[x[i], y[i]], x=n, y=n),
        lambda x, y, n: all(0 <= u <= v for u, v in zip(y, x, strict=True)),
    ),
    "multinomial": (
        build_domain(a >= 0, b >= 0, c >= 0, n >= 1, Eq(a + b + c, n), integers=[a, b, c, n]),
        lambda a, b, c, n: a + b + c == n and min(a, b, c) >= 0,
    ),
    "simplex": (
        build_domain(*(q > 0 for q in shares), Eq(sum(shares), 1)),
        lambda **q: min(q.values()) > 0 and sum(q.values()) == pytest.approx(1),
    ),
    "atoms": (build_domain(Eq(p, Rational(1, 4)) | Eq(p, Rational(3, 4))), lambda p: p in (0.25, 0.75)),
    "observed sum": (
        build_domain(x[i] >= 0, Eq(total, 12), integers=[x[i]], x=n),
        lambda x, n: sum(x) == 12 and are_integers(*x),
    ),
    "observed successes": (
        build_domain(x[i] >= 0, x[i] <= 1, Eq(Sum(x[i], (i, 1, 100)), 70), integers=[x[i]], x=100),
        lambda x: sum(x) == 70 and set(x) == {0, 1},
    ),
    "many successes": (
        build_domain(x[i] >= 0, x[i] <= 1, Eq(total, 30), integers=[x[i]], x=n),
        lambda x, n: sum(x) == 30 and len(x) == n,
    ),
    "observed mean": (build_domain(x[i] > 0, Eq(total / n, 420), x=n), lambda x, n: sum(x) / n == pytest.approx(420)),
    "observed squares": (
        build_domain(Eq(Sum(x[i] ** 2, (i, 1, n)), 50), x=n),
        lambda x, n: sum(v * v for v in x) == pytest.approx(50),
    ),
    "observed maximum": (
        build_domain(x[i] > 0, Eq(SampleMax(x, n), 17), x=n),
        lambda x, n: max(x) == pytest.approx(17),
    ),
    "large sample": (build_domain(n > 40, x=n), lambda x, n: len(x) == n > 40),
    "far bound": (
        build_domain(a > 0, a < c, c < Rational(1, 1000), t > 0, t > 500 + r),
        lambda a, c, t, r: 0 < a < c < 0.001 and t > 500 + r,
    ),
    "nonlinear": (build_domain(a > 0, b > 0, a * b > 30, sp.Ne(a, b)), lambda a, b: a * b > 30 and a > 0),
    "assumptions": (
        build_domain(sp.Symbol("z", negative=True, integer=True) < a),
        lambda z, a: z < min(a, 0) and are_integers(z),
    ),
}


@pytest.mark.parametrize("prefer_simple", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_points_lie_in_the_domain(name, prefer_simple):
    space, is_inside = CASES[name]
    points = draw_seeded_points(space, count=5, prefer_simple=prefer_simple)
    assert len(points) == 5
    assert all(is_inside(**point) for point in points)
    assert points == draw_seeded_points(space, count=5, prefer_simple=prefer_simple)


def test_censored_samples_are_sorted():
    space = Domain((r >= 1, r <= n, x[i] > 0), frozenset({r, n}), {x: r}, {x: SampleOrder()})
    for point in draw_seeded_points(space):
        assert point["x"] == sorted(point["x"])
        assert 3 <= len(point["x"]) == point["r"] < point["n"]


def test_conditions_extra_symbols_and_seeds():
    points = draw_seeded_points(build_domain(a > 0), a > 2, extra=[b + c])
    assert all(point["a"] > 2.5 and set(point) == {"a", "b", "c"} for point in points)
    assert points != draw_seeded_points(build_domain(a > 0), a > 2, extra=[b + c], seed=1)
    assert draw_seeded_points(build_domain(a > 0), a < 0) == []


def test_small_rational_points_are_simple():
    for point in draw_seeded_points(build_domain(a > 0, t > 0, t < 1), prefer_simple=True):
        assert are_integers(point["a"])
        assert Fraction(point["t"]).denominator <= 10
