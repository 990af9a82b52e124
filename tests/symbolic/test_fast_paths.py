"""Each fast path of the symbolic layer gives what the general method gives."""

import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from bayes_sym.expressions.traversal import contains_type, find_nodes
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.conditions import make_conjunction, make_disjunction
from bayes_sym.symbolic.constructors import make_power, multiply, sort_canonically
from bayes_sym.symbolic.expression_operations import has_negative_form
from bayes_sym.symbolic.integration.partition import split_into_segments
from bayes_sym.symbolic.simplify.polynomials import factorize_rational

a, b, n, t, i = sp.symbols("a b n t i")
x = sp.IndexedBase("x")
TOTAL = sp.Sum(x[i], (i, 1, n))
NODES = [a, b, sp.Symbol("a", positive=True), sp.Dummy("a"), x[i], x[1], TOTAL, sp.pi, sp.S(2), sp.Rational(-1, 3)]
NODES += [sp.Float(0.5), a + b, a + 1, a * b, 2 * a, a**2, sp.exp(a), sp.log(b), sp.Max(a, b), sp.gamma(a + n), a > b]
NODES += [sp.Piecewise((a, b > 0), (1, True)), (a > 0) & (b > 0), sp.Function("f")(a), sp.Function("g")(a)]
monomials = st.builds(
    lambda c, *powers: c * sp.prod(map(pow, (a, b, t), powers)), st.integers(-3, 3), *[st.integers(0, 2)] * 3
)
polynomials = st.lists(monomials, min_size=1, max_size=4).map(lambda terms: sp.Add(*terms))


def test_sort_order_matches_sympy():
    for first in NODES:
        for second in NODES:
            expected = [second, first] if first.compare(second) > 0 else [first, second]
            assert sort_canonically([first, second]) == expected


@pytest.mark.parametrize("kinds", [(sp.Symbol,), (sp.Function, sp.Sum), (sp.Rational,), (sp.Rel,), (sp.Integral,)])
def test_node_search_matches_sympy(kinds):
    for expr in (*NODES, sp.Tuple(*NODES)):
        assert find_nodes(expr, *kinds) == expr.atoms(*kinds)
        assert contains_type(expr, *kinds) == bool(expr.atoms(*kinds))


def test_constant_powers_match_sympy():
    for base in (sp.pi, sp.sqrt(sp.pi), 1 / sp.sqrt(sp.pi), sp.sqrt(2), sp.sqrt(6), sp.Rational(-2, 3), sp.S.Zero):
        for power in map(sp.S, ("-2", "-1", "-1/2", "0", "1/2", "2", "3")):
            assert make_power(base, power) == base**power
    for count in range(1, 5):
        factors = (sp.Rational(3, 4), a, *[sp.sqrt(2)] * count)
        assert multiply(*factors) == sp.Mul(*factors)


@given(polynomials)
def test_negative_form_matches_sympy(polynomial):
    assert bool(has_negative_form(polynomial)) == polynomial.could_extract_minus_sign()


@given(polynomials, polynomials)
def test_factors_multiply_to_the_polynomial(first, second):
    product = sp.expand(first * second)
    number, factors = factorize_rational(product)
    assert sp.expand(number * sp.prod(factor**power for factor, power in factors)) == product


def test_factorization_is_complete():
    number, factors = factorize_rational(sp.expand(-6 * t * (a - b) ** 2 * (a**2 + b * t + 1)))
    assert (number, dict(factors)) == (-6, {t: 1, a - b: 2, a**2 + b * t + 1: 1})


@pytest.mark.parametrize("conditions", [(a > 0, b > 1, a + b < n), (a > 0, a <= 0), (a > b, b < a), (t < 1, a > t)])
def test_junctions_match_sympy(conditions):
    assert make_conjunction(conditions) == sp.And(*conditions)
    assert make_disjunction(conditions) == sp.Or(*conditions)


def test_later_condition_reaches_linked_symbols():
    base = Assumptions().with_conditions(a > b, n > TOTAL, t > 0)
    assert not base.is_positive(a) and not base.is_positive(n)
    assert base.with_conditions(b > 0, t < 1).is_positive(a)
    assert base.with_conditions(x[i] > 0, t < 1).is_positive(n)
    assert Assumptions().with_conditions(a > 0).with_conditions(integers=[a]).is_nonnegative(a - 1)


def test_cached_region_is_still_split_at_a_pole():
    assumptions, region = Assumptions(), (t > -1, t < 1)
    assert len(split_into_segments(t, t, region, assumptions)) == 1
    assert len(split_into_segments(t**-2, t, region, assumptions)) == 2
