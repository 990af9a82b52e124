"""Evaluation of a curve to the accuracy of a figure."""

from __future__ import annotations

import numpy as np
import sympy as sp

from bayes_sym.errors import DeadlineExceeded, NotDerived
from bayes_sym.expressions.traversal import memoize
from bayes_sym.numeric.evaluation.batch import Batch
from bayes_sym.numeric.evaluation.batch_evaluator import BatchEvaluator, needs_quadrature
from bayes_sym.numeric.evaluation.environment import Values
from bayes_sym.numeric.evaluation.evaluate import compile_vectorized, evaluate_float

TOLERANCE = 1e-4
_compile_once = memoize(compile_vectorized)


def evaluate_curve_points(expr: sp.Expr, values: Values, variable_name: str) -> np.ndarray:
    """Return `expr` at `values`, in which `variable_name` has a vector; NaN where it is undefined.

    A point is computed in arbitrary precision if its error bound is too large and a second method disagrees. Integrals,
    and functions without an array routine, get one run at low accuracy, so that a slider stays responsive.
    """
    xs = np.asarray(values[variable_name], float)
    batch = Batch(
        xs.shape, {name: value for name, value in values.items() if name != variable_name}, {variable_name: xs}
    )
    ys, is_accurate = np.full(xs.shape, np.nan), np.zeros(xs.shape, bool)
    if not needs_quadrature(expr):
        ys, is_accurate = BatchEvaluator(expr, batch).estimate_entries(expr, TOLERANCE)
    if is_accurate.all():
        return ys
    plain = np.broadcast_to(_compile_once(expr)(values), xs.shape)
    has_estimate = np.isfinite(ys)
    is_cancelled = ~is_accurate & has_estimate & ~np.isclose(ys, plain, TOLERANCE, 0)
    ys = np.where(is_accurate | has_estimate, ys, plain)
    for index in is_cancelled.nonzero()[0]:
        try:
            ys[index] = evaluate_float(expr, batch.get_entry(index))
        except DeadlineExceeded:
            raise
        except NotDerived:
            ys[index] = np.nan
    return ys
