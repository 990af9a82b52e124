"""`sympy.lambdify` and `sympy.latex` on the custom functions and on samples."""

import numpy as np
import pytest
import sympy as sp

import bayes_sym as bs
from bayes_sym.expressions.functions import Held

z, t = sp.symbols("z t")
FORMULAS = [
    *(bs.Phi(z), bs.PhiInverse(z), bs.StudentCDF(z, 3), bs.StudentQuantile(z, 3), bs.GammaQuantile(z, 2)),
    *(bs.BetaQuantile(z, 2, 3), bs.TricomiU(1, 3, z), bs.ParabolicCylinderD(-2, z), Held(2) ** z),
    *(bs.Indicator(z > 0.5) + 1, bs.Root(t**3 - z, t, 0, 2), bs.ArgMax(z * t - t**2, t, 0, 2)),
]


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_lambdify_agrees_with_evalf(formula):
    expected = [float(formula.subs(z, point).evalf()) for point in (0.25, 0.75)]
    np.testing.assert_allclose(sp.lambdify(z, formula)(np.array([0.25, 0.75])), expected)
    for module in ("math", "mpmath"):
        assert float(sp.lambdify(z, formula, module)(0.75)) == pytest.approx(expected[1])


def test_latex_uses_mathematical_notation():
    assert sp.latex(bs.PhiInverse(z) ** 2) == r"\left(\Phi^{-1}\left(z\right)\right)^{2}"
    assert sp.latex(bs.Indicator(z > 1)) == r"\mathbf{1}\left\{z > 1\right\}"
    assert sp.latex(bs.ArgMin(t**2, t, 0, z)).startswith(r"\operatorname*{arg\,min}_{t \in \left[0, z\right]}")
    assert all("mathtt" not in sp.latex(formula) for formula in FORMULAS)


def test_lambdify_refuses_a_sample_indexed_from_one():
    expr = bs.Model("t ~ Gamma(a, rate=b); counts[1..n] ~ Poisson(t)").estimator().expr
    (x,), (a, b, n) = expr.atoms(sp.IndexedBase), sp.symbols("a b n")
    for formula in (expr, 2 * expr.subs(a, 2), expr.subs(n, 3).doit()):
        with pytest.raises(bs.NotDerived, match=r'code\("python"\)'):
            sp.lambdify((a, b, n, x), formula)
    entries = [x[1], x[2], x[3]]
    assert sp.lambdify((a, b, *entries), expr.subs(n, 3).doit())(2, 1, 3, 0, 4) == 2.25
    assert expr.subs(sp.Sum(x[sp.Symbol("i")], (sp.Symbol("i"), 1, n)), t) == (a + t) / (b + n)
    assert sp.lambdify((x, n), bs.SampleMax(x, n))([9, 1, 10], 2) == 9
    other = sp.IndexedBase("other")
    assert sp.lambdify(other, other[0] + other[1])([4, 5]) == 9
