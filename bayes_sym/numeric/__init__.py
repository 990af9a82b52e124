"""Numerical evaluation, quadrature, root finding, optimization and verification of SymPy expressions."""

import sympy as sp

from bayes_sym.expressions.functions import Implicit


def _evaluate_for_sympy(expr: sp.Expr, bits: int) -> sp.Expr | None:
    from bayes_sym.numeric.evaluation.evaluate import evaluate_for_sympy  # NumPy is loaded only on first evaluation

    return evaluate_for_sympy(expr, bits)


Implicit.evaluator = _evaluate_for_sympy
