"""The one-pass evaluator agrees with SymPy's `evalf`, and declines what is undefined or ill conditioned."""

from fractions import Fraction

import pytest
import sympy as sp

from bayes_sym.homework.equivalence.elementary_evaluation import evaluate_elementary
from bayes_sym.homework.equivalence.point_evaluation import Point

a, b, n, i = sp.symbols("a b n i")
x = sp.IndexedBase("x")
SAMPLE = [2, 0, 5]
POINT = Point(a=Fraction(7, 3), b=Fraction(-2, 5), n=3, i=1, x=SAMPLE)


@pytest.mark.parametrize(
    "expr",
    [
        a**b * b**3 / sp.sqrt(a) + sp.log(a) * sp.exp(b),
        sp.beta(a, n) * sp.binomial(n, a) / sp.factorial(a),
        sp.Sum((x[i] - a) ** 2, (i, 1, n)) + sp.Sum(b * x[i], (i, 1, n)),
        sp.Product(a ** x[i] / sp.factorial(x[i]), (i, 1, n)),
    ],
)
def test_value_has_thirty_digits(expr):
    exact = expr.subs(n, 3).doit().subs({x[k]: value for k, value in enumerate(SAMPLE, 1)})
    sign, mantissa, exponent, _ = evaluate_elementary(expr, POINT)
    ratio = (-1) ** sign * mantissa * sp.Integer(2) ** exponent / exact.subs({a: POINT["a"], b: POINT["b"]})
    assert abs(ratio.evalf(50) - 1) < 1e-30


@pytest.mark.parametrize("expr", [b**a, sp.log(b), 1 / (n - 3), sp.binomial(n, n + 2), sp.exp(a / 10**30) - 1])
def test_undefined_or_cancelling_formula_is_declined(expr):
    assert evaluate_elementary(expr, POINT) is None
