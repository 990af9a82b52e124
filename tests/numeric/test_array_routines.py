"""The array versions of special functions and the centered rule, against SciPy and mpmath."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from bayes_sym.expressions.functions import ParabolicCylinderD, StudentCDF, TricomiU
from bayes_sym.numeric.evaluation.environment import HIGH_ACCURACY, Budget
from bayes_sym.numeric.integration.centered_rule import integrate_centered
from bayes_sym.numeric.special.incomplete import INCOMPLETE_FUNCTIONS
from bayes_sym.numeric.special.integral_forms import find_integral_form

LEVELS = np.array([1e-200, 1e-30, 1e-5, 0.1, 0.4, 0.5, 0.6, 0.9, 1 - 1e-6])
x = sp.Symbol("x")


def compute_log(routine, *args):
    with np.errstate(all="ignore"):
        return routine(Budget(5), *(np.asarray(arg, float)[()] for arg in args))[1]


@pytest.mark.parametrize(("a", "b"), [(0.7, 0.5), (1, 1), (3, 40), (150, 2.5), (1581, 28421), (2e5, 3e5)])
def test_incomplete_beta_keeps_relative_accuracy_in_both_tails(a, b):
    points, routine = stats.beta(a, b).ppf(LEVELS[1:]), INCOMPLETE_FUNCTIONS[sp.betainc_regularized]
    assert compute_log(routine, a, b, 0, points) == pytest.approx(stats.beta(a, b).logcdf(points), abs=1e-10)
    assert compute_log(routine, a, b, points, 1) == pytest.approx(stats.beta(a, b).logsf(points), abs=1e-10)
    assert compute_log(routine, a, b, 0, [0, 1]).tolist() == [-np.inf, 0]


@pytest.mark.parametrize("a", [0.8, 1, 7.5, 120, 5000])
def test_incomplete_gamma_keeps_relative_accuracy_in_both_tails(a):
    gamma = stats.gamma(a)
    points = np.concatenate([gamma.ppf(LEVELS), gamma.isf(LEVELS), [0]])
    for function, expected in ((sp.lowergamma, gamma.logcdf(points)), (sp.uppergamma, gamma.logsf(points))):
        log = compute_log(INCOMPLETE_FUNCTIONS[function], a, points) - special.gammaln(a)
        assert log == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("freedom", [0.5, 1, 19, 3000])
def test_student_distribution_function(freedom):
    points = np.array([-30, -2, -1e-3, 0, 0.3, 5, 1e6])
    log = compute_log(INCOMPLETE_FUNCTIONS[StudentCDF], points, freedom)
    assert log == pytest.approx(stats.t(freedom).logcdf(points), abs=1e-10)


@pytest.mark.parametrize(
    ("expr", "reference", "parameters", "points"),
    [
        (TricomiU(x, x, x), mpmath.hyperu, (12, 12), [1e-3, 0.7, 40]),
        (TricomiU(x, x, x), mpmath.hyperu, (0.6, -3.5), [1e-3, 0.7, 400]),
        (ParabolicCylinderD(x, x), mpmath.pcfd, (-2.5,), [-20, 0, 9]),
        (TricomiU(x, x, x), mpmath.hyperu, (3, 5.5), [1e-40, 1e40]),
        (sp.besselk(x, x), mpmath.besselk, (-3.2,), [1e-4, 1, 800]),
        (sp.hyper([x], [x + 1], x), mpmath.hyp1f1, (2.5, 7), [-300, 0.1, 90]),
        (sp.hyper([x, 2 * x], [x + 1], x), mpmath.hyp2f1, (24, 13, 25), [-500, -0.2, 0.999]),
    ],
)
def test_integral_forms(expr, reference, parameters, points):
    expected = [float(mpmath.log(reference(*parameters, point))) for point in points]
    assert compute_log(find_integral_form(expr), *parameters, points) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("z", [-1e5, 1e5])
def test_parabolic_cylinder_far_from_zero(z):
    log = compute_log(find_integral_form(ParabolicCylinderD(x, x)), -7.5, [z])
    assert log == pytest.approx([float(mpmath.log(mpmath.pcfd(-7.5, z)))], abs=1e-5)


def test_long_arrays_are_interpolated_accurately():
    points = 1 - np.geomspace(1e-3, 1e3, 2000)
    log = compute_log(find_integral_form(sp.hyper([x, 2 * x], [x + 1], x)), 1, 12, 25, points)
    expected = [float(mpmath.log(mpmath.hyp2f1(1, 12, 25, point))) for point in points[::111]]
    assert log[::111] == pytest.approx(expected, abs=1e-11)


def test_centered_rule_declines_a_second_mode():
    separations = np.array([0.0, 6, 40, 3000])

    def evaluate_rows(rows, points, _):
        return 1.0, np.logaddexp(-(points**2) * 50, -((points - separations[rows, None]) ** 2) * 50)

    with np.errstate(all="ignore"):
        log = integrate_centered(evaluate_rows, np.full(4, -np.inf), np.full(4, np.inf), HIGH_ACCURACY)[1]
    assert log[0] == pytest.approx(np.log(2 * np.sqrt(np.pi / 50)), abs=1e-12)
    assert np.isnan(log[1:]).all()
