import numpy as np
import pytest
import sympy as sp
from sympy import Integral, exp, oo

from bayes_sym.numeric.evaluation import bound_variables
from bayes_sym.numeric.evaluation.compiler import Compiler
from bayes_sym.numeric.evaluation.environment import LOW_ACCURACY, Budget, Frame

b, t, u = sp.symbols("b t u")
RATES = np.array([0.01, 0.5, 3, 40])


@np.errstate(all="ignore")
def evaluate_at_rates(expr):
    return Compiler().compile_float(expr)(Frame({b: RATES}, {}, LOW_ACCURACY, Budget(10)))


def test_inner_integral_without_outer_variable_is_computed_once_per_row(monkeypatch):
    row_counts, integrate = [], bound_variables.integrate_adaptively

    def record_row_count(function, rule, row_count, *options):
        row_counts.append(row_count)
        return integrate(function, rule, row_count, *options)

    monkeypatch.setattr(bound_variables, "integrate_adaptively", record_row_count)
    mean = Integral(t * b * exp(-b * t), (t, 0, oo))
    variance = Integral((t - mean) ** 2 * b * exp(-b * t), (t, 0, oo))
    assert evaluate_at_rates(variance) == pytest.approx(RATES**-2.0, rel=1e-6)
    assert row_counts == [len(RATES), len(RATES)]


def test_inner_integral_with_outer_variable_in_its_limit_varies():
    cdf = Integral(b * exp(-b * u), (u, 0, t))
    assert evaluate_at_rates(Integral(cdf**2 * b * exp(-b * t), (t, 0, oo))) == pytest.approx(1 / 3, rel=1e-5)
