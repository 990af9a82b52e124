"""The fast constructors build exactly the same expressions as SymPy's constructors."""

import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_sym.symbolic.constructors import add, apply_unevaluated, exp, log, make_power, multiply, subtract

a, b, t = sp.symbols("a b t")
x = sp.IndexedBase("x")[sp.Symbol("i")]
ATOMS = [a, b, t, x, sp.pi, *map(sp.S, (0, 1, -1, 2, 3)), sp.Rational(1, 2), sp.Rational(-3, 2), sp.sqrt(2), sp.sqrt(6)]
ATOMS += [sp.gamma(a), sp.log(t), a + b, 1 - t, 2**a, 3**a, sp.E, sp.exp(-b * t), t**a, 1 / t, sp.Abs(a)]
ATOMS += [sp.Symbol("p", positive=True), t**2, sp.sqrt(t), t ** sp.Rational(3, 2), t**-2]
formulas = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(st.builds(sp.Mul, inner, inner), st.builds(sp.Add, inner, inner)),
    max_leaves=4,
)
many = settings(max_examples=400)


@many
@given(st.lists(formulas, max_size=4))
def test_products_match_sympy(factors):
    assert multiply(*factors) == sp.Mul(*factors)


@many
@given(formulas, st.one_of(st.integers(-3, 3).map(sp.Integer), formulas))
def test_powers_match_sympy(base, exponent):
    assert make_power(base, exponent) == base**exponent


@many
@given(st.lists(st.one_of(formulas, st.sampled_from([sp.oo, sp.Float(0.5), sp.I])), max_size=4))
def test_sums_match_sympy(terms):
    assert add(*terms) == sp.Add(*terms)


@given(formulas, formulas)
def test_differences_match_sympy(left, right):
    assert subtract(left, right) == left - right


@given(formulas)
def test_functions_match_sympy(argument):
    assert exp(argument) == sp.exp(argument)
    assert log(argument) == sp.log(argument)
    built, reference = apply_unevaluated(sp.gamma, argument), sp.gamma(argument, evaluate=False)
    assert (built, built.nargs, built.is_commutative) == (reference, reference.nargs, True)


def test_nonfinite_operands_are_delegated_to_sympy():
    assert multiply(0, sp.oo) is sp.nan
    assert multiply(-2, a, sp.oo) == -sp.oo * a
    assert make_power(a * sp.oo, -1) == (a * sp.oo) ** -1
