"""Printed formulas parse back to equal expressions."""

import random

import pytest
import sympy as sp

from bayes_sym import render
from bayes_sym.expressions import functions
from bayes_sym.parsing.expressions.parse_expression import parse_formula
from bayes_sym.parsing.scope import Scope

i, n = sp.symbols("i n")
x = sp.IndexedBase("x")
SYMBOLS = sp.symbols("theta alpha beta gamma lambda a b mu_0 sigma1 x_new")
SCOPE = Scope({symbol.name: symbol for symbol in (*SYMBOLS, n)}, {x: n}, is_closed=True)
theta, alpha, beta = SYMBOLS[:3]
STATISTICS = [
    sp.Sum(x[i], (i, 1, n)),
    sp.Sum(x[i] ** 2, (i, 1, n)),
    sp.Sum(sp.log(x[i]), (i, 1, n)),
    sp.Sum((x[i] - alpha) ** 2, (i, 1, n)),
    sp.Product(sp.factorial(x[i]), (i, 1, n)),
    functions.SampleMax(x, n),
    functions.SampleMin(x, n),
]
UNARY_OPERATIONS = [sp.exp, sp.log, sp.sqrt, sp.gamma, sp.factorial, lambda a: sp.Abs(a, evaluate=False), lambda a: -a]
BINARY_OPERATIONS = [
    *[lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b] * 3,
    lambda a, b: a**b,
    lambda a, b: sp.beta(a, b, evaluate=False),
    lambda a, b: sp.binomial(a, b, evaluate=False),
]


def generate_formula(rng, depth):
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([*SYMBOLS, *SYMBOLS, *STATISTICS, n, sp.pi, sp.S(2), sp.S(10), sp.Rational(3, 7)])
    if rng.random() < 0.25:
        return rng.choice(UNARY_OPERATIONS)(generate_formula(rng, depth - 1))
    return rng.choice(BINARY_OPERATIONS)(generate_formula(rng, depth - 1), generate_formula(rng, depth - 1))


def evaluate_formula(formula):
    point = {symbol: sp.Float(0.7 + 0.13 * k, 30) for k, symbol in enumerate(SYMBOLS)}
    expanded = formula.xreplace({n: sp.S(2)}).doit().xreplace({x[1]: sp.Float(1.3, 30), x[2]: sp.Float(2.1, 30)})
    return complex(expanded.xreplace(point).doit().evalf(20))


@pytest.mark.parametrize("format", ["latex", "text"])
def test_random_formulas_round_trip(format):
    rng, compared = random.Random(6), 0
    for _ in range(200):
        formula = generate_formula(rng, 3)
        if formula.has(sp.zoo, sp.nan) or any(abs(number) > 10**4 for number in formula.atoms(sp.Rational)):
            continue
        text = render.format_formula(formula, format)
        read = parse_formula(text, SCOPE)
        assert read == formula or evaluate_formula(read) == pytest.approx(
            evaluate_formula(formula), rel=1e-12, nan_ok=True
        ), text
        compared += 1
    assert compared > 150


@pytest.mark.parametrize("format", ["latex", "text"])
@pytest.mark.parametrize(
    "formula",
    [
        functions.Phi(theta / alpha) ** 2,
        functions.PhiInverse(theta),
        functions.GammaQuantile(theta, alpha),
        functions.BetaQuantile(theta, alpha, beta),
        sp.polygamma(0, alpha) - sp.polygamma(1, beta) * sp.polygamma(2, theta),
        sp.lowergamma(alpha, theta) / sp.uppergamma(beta, theta),
        sp.betainc(alpha, beta, 0, theta) + sp.betainc_regularized(alpha, beta, 0, theta),
        sp.coth(theta) - sp.tanh(alpha) ** 2,
        sp.lerchphi(theta, 1, alpha),
        functions.StudentCDF(theta, alpha) * functions.StudentQuantile(theta, beta),
        sp.besseli(1, theta) / sp.besselk(alpha, theta),
        sp.hyper((alpha, 2), (beta,), theta),
        sp.Max(alpha, functions.SampleMax(x, n)) * sp.Min(beta, theta),
        sp.sign(theta) * sp.floor(alpha) * functions.Indicator(theta > beta),
        sp.Piecewise((theta - 1, theta > 2), (0, True)),
        sp.Integral(theta**alpha * sp.exp(-theta), (theta, 0, sp.oo)),
    ],
    ids=str,
)
def test_special_forms_round_trip(formula, format):
    assert parse_formula(render.format_formula(formula, format), SCOPE) == formula
