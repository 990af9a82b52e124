"""Every proof from assumptions and every simplification must hold at points that satisfy the assumptions."""

import mpmath
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.assumptions.signs import NEG, POS, ZERO
from bayes_sym.symbolic.simplify.simplifier import simplify_expression

a, b, c, n, x, p = sp.symbols("a b c n x p")
KNOWN = (a > 0, b > 0, p > 0, p < 1, n >= 1, x >= 0, x <= n)
R = sp.Rational
POINTS = [
    {a: R(1, 7), b: R(5, 2), c: R(-3, 2), n: 1, x: 0, p: R(1, 9)},
    {a: R(9, 2), b: R(1, 3), c: R(2, 5), n: 4, x: 4, p: R(6, 7)},
    {a: R(1), b: R(1), c: R(7, 2), n: 3, x: 1, p: R(1, 2)},
]

positive = st.recursive(
    st.sampled_from([a, b, p, 1 - p, n, a + x, n - x + b, R(2), R(1, 3)]),
    lambda inner: st.one_of(
        st.builds(sp.Add, inner, inner),
        st.builds(sp.Mul, inner, inner),
        st.builds(sp.Pow, inner, st.sampled_from([-1, 2, R(1, 2), a, -a, c, a + 1])),
        st.builds(lambda e, k: sp.gamma(e + k), st.sampled_from([a, a + x, a + b]), st.integers(0, 2)),
        st.builds(sp.exp, st.sampled_from([c, -c * a, 2 * c, -b])),
    ),
    max_leaves=4,
)
formulas = st.recursive(
    st.one_of(positive, st.sampled_from([c, x, c - a, x - 1]), st.builds(sp.log, positive)),
    lambda inner: st.one_of(
        st.builds(lambda u, v: u - v, inner, inner),
        st.builds(sp.Mul, inner, inner),
        st.builds(lambda u, v: u / v, inner, positive),
        st.builds(lambda u: sp.sqrt(u**2 * a), inner),
        st.builds(lambda u, v: sp.Max(u, v, evaluate=False), inner, inner),
    ),
    max_leaves=4,
)


def build_assumptions():
    return Assumptions([n, x]).with_conditions(*KNOWN)


@mpmath.workdps(100)
def evaluate_at_points(expr):
    """Return the values of `expr` at POINTS."""
    function = sp.lambdify(list(POINTS[0]), expr, "mpmath", docstring_limit=0)
    return [complex(function(*map(mpmath.mpmathify, point.values()))) for point in POINTS]


@settings(max_examples=150)
@given(formulas)
def test_simplification_preserves_value(expr):
    plain = simplify_expression(expr, build_assumptions())
    assert evaluate_at_points(plain) == pytest.approx(evaluate_at_points(expr), rel=1e-12, abs=1e-18)


@settings(max_examples=150)
@given(formulas)
def test_proved_sign_matches_numeric_sign(expr):
    signs = build_assumptions().infer_signs(expr)
    for value in evaluate_at_points(expr):
        assert signs & (ZERO if abs(value.real) < 1e-25 else POS if value.real > 0 else NEG)


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [
        (n - x + b > 0, True),
        ((x + a) / (n + a + b) < 1, True),
        (n * a - a >= 0, True),
        (c * (1 - sp.exp(-c)) >= 0, True),
        (c**2 - 2 * a * c + a**2 + b > 0, True),
        (sp.log(p) > 0, False),
        (x + a > 1, None),
        (c * a > 0, None),
    ],
)
def test_assumptions_decide_true_false_or_unknown(condition, verdict):
    assert build_assumptions().evaluate_condition(condition) is verdict


def test_integrality_tightens_bound():
    assert build_assumptions().with_conditions(x + a <= 1).is_zero(x)


@pytest.mark.parametrize(
    ("expr", "plain"),
    [
        (sp.beta(a + 1, b) / sp.beta(a, b), a / (a + b)),
        (sp.sqrt(a**2 * b), a * sp.sqrt(b)),
        (sp.sqrt(c**2), sp.sqrt(c**2)),
        (sp.log(b + n + a) - sp.log(b + n), sp.log(1 + a / (b + n))),
        ((sp.exp(c) - sp.exp(-c)) / (sp.exp(c) + sp.exp(-c)), sp.tanh(c)),
        (sp.gamma(n + 1) / (sp.factorial(x) * sp.factorial(n - x)), sp.binomial(n, x)),
    ],
)
def test_simplification_gives_textbook_form(expr, plain):
    assert simplify_expression(expr, build_assumptions()) == plain
