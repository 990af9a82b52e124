"""Roots and optima many orders of magnitude from 1 keep their relative accuracy."""

import math

import pytest
import sympy as sp
from sympy import Abs, Integral, Rational, exp, log, oo

import bayes_sym as bs
from bayes_sym.errors import VerificationFailed
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import ArgMax, ArgMin, Indicator, Root
from bayes_sym.numeric.evaluation.evaluate import evaluate_float
from bayes_sym.numeric.verification.verify import verify_formula

a, d, t = sp.symbols("a d t")


def match_approx(expected):
    return pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("exponent", [-20, -61, -150, -280])
@pytest.mark.parametrize("sign", [1, -1])
def test_tiny_root(exponent, sign):
    root = Root((sign * t) ** Rational(1, 100) - a ** Rational(1, 100), t, *sorted((0, sign * oo)))
    assert evaluate_float(root * Integral(exp(-t), (t, 0, oo)), {"a": 3 * 10.0**exponent}) == match_approx(
        sign * 3 * 10.0**exponent
    )


def test_root_at_a_jump_at_zero_is_zero():
    assert evaluate_float(Root(Indicator(t > 0) - Rational(1, 2), t, 0, 1), {}) == 0


@pytest.mark.parametrize("exponent", [-6, -12, -50, -200])
@pytest.mark.parametrize(
    "optimum",
    [
        ArgMax(t**a * exp(-t), t, 0, oo),
        ArgMax(a * log(t) - t + 5, t, 0, 1),
        ArgMin(1 + (t - a) ** 2, t, 0, oo),
        -ArgMin(1 + (t + a) ** 2, t, -oo, 0),
    ],
)
def test_optimum_hidden_by_rounding_near_zero(optimum, exponent):
    assert evaluate_float(optimum, {"a": 2 * 10.0**exponent}) == match_approx(2 * 10.0**exponent)


def test_optimum_at_zero_stays_zero():
    assert evaluate_float(ArgMin(1 + (t + a) ** 2, t, 0, oo), {"a": 1e-30}) == 0
    assert evaluate_float(ArgMin((t - a) ** 2 + Indicator(t > 0), t, 0, oo), {"a": 1e-30}) == 0


def test_tiny_minimizer_of_expected_loss():
    median = ArgMin(Integral(Abs(t - d) * t ** (a - 1), (t, 0, 1)), d, 0, 1)
    assert evaluate_float(median, {"a": 0.005}) == match_approx(2.0**-200)


@pytest.mark.parametrize("bound", [1e-30, 1e-100, 1e-250])
def test_integral_of_power_law_from_tiny_bound(bound):
    assert evaluate_float(Integral(t ** Rational(-995, 1000), (t, a, 1)), {"a": bound}) == match_approx(
        200 * (1 - bound**0.005)
    )


@pytest.mark.parametrize("shape", [0.005, 0.002])
def test_tiny_posterior_median(shape):
    model = f"theta ~ density(theta^({shape} - 1)/(1 + theta^2), 0, oo); x ~ Poisson(theta)"
    median = bs.Problem(model, loss="absolute").solve().evaluate(x=0)
    # Below the median the density is theta^(shape - 1), so the mass there is median^shape/shape.
    remainder = Integral(t ** (a - 1) * (exp(-t) / (1 + t**2) - Indicator(t < 1)), (t, 0, oo))
    assert median == pytest.approx(
        math.exp(math.log((1 + shape * evaluate_float(remainder, {"a": shape})) / 2) / shape), rel=1e-7, abs=0
    )


@pytest.mark.parametrize(("loss", "level"), [("absolute", 0.5), ("quantile(1/4)", 0.25)])
def test_huge_posterior_quantile(loss, level):
    model = "theta ~ density(1/theta^(1/100), 1, oo); x ~ Uniform(0, theta)"
    result = bs.Problem(model, loss=loss).solve()
    assert result.verification.status == "verified"
    assert result.evaluate(x=3) == match_approx(3 * (1 - level) ** -100)


def test_wrong_huge_median_is_withheld():
    median = ArgMin(Integral((Abs(t - d) - Abs(t - 2)) * t ** Rational(-101, 100), (t, 1, oo)), d, 1, oo)
    assert verify_formula(sp.Integer(2**100), median, Domain()).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula(sp.Integer(2**99), median, Domain())
