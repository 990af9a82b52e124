"""Names the exponent or coefficient in which the kernel of a submitted density differs from the expected one."""

from __future__ import annotations

from collections import defaultdict

import sympy as sp

from bayes_sym import render
from bayes_sym.expressions.functions import Indicator
from bayes_sym.homework.equivalence.numeric_comparison import Comparison
from bayes_sym.homework.interpretation import Interpretation
from bayes_sym.symbolic.expression_operations import count_operations, depends_on

_MAX_OPERATIONS = 80
"""The largest kernel that is expanded."""
_KernelTerm = tuple[bool, sp.Expr]
"""Whether the term is inside an exponential, and the function of the variable: a term there, and else a base."""


def _split_kernel(density: sp.Expr, variable: sp.Expr) -> dict[_KernelTerm, sp.Expr] | None:
    """Return the exponent of each base in `density` and the coefficient of each term of its exponential.

    Return None if `density` is not such a product.
    """
    terms: dict[_KernelTerm, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    factors = [f for f in sp.Mul.make_args(density) if depends_on(f, variable) and not isinstance(f, Indicator)]
    for factor in factors:
        base, exponent = factor.as_base_exp()
        is_small = all(abs(power.exp) <= 4 for power in exponent.atoms(sp.Pow) if power.exp.is_Number)
        if base is sp.E and is_small and count_operations(factor) <= _MAX_OPERATIONS:
            for term in sp.Add.make_args(sp.expand(exponent, power_exp=False, log=False)):
                coefficient, function = term.as_independent(variable, as_Add=False)
                if function != 1 and function.as_base_exp()[0] != variable:
                    return None
                if function != 1:
                    terms[True, function] += coefficient
        elif depends_on(exponent, variable) or base.is_Mul or base.atoms(sp.Function, sp.Sum, sp.Product):
            return None
        else:
            root, power = base.as_base_exp()
            terms[False, root] += exponent * power
    return terms


def describe_kernel_difference(mismatch: Comparison, hint: bool) -> str | None:
    """Return a sentence on the one or two terms in which the kernels differ, or None. `hint` omits their values."""
    formulas = mismatch.submitted.expr, mismatch.expected.expr
    if len(mismatch.variables) != 1 or mismatch.up_to == "constant" or not mismatch.expected.variables:
        return None
    submitted, expected = (_split_kernel(formula, mismatch.variables[0]) for formula in formulas)
    if not (submitted and expected and submitted.keys() <= expected.keys()):
        return None
    phrases = []
    for (is_exponential, function), value in expected.items():
        pair = Interpretation(submitted[is_exponential, function]), Interpretation(value)
        if Comparison(mismatch.points, *pair, point_source=mismatch).mismatch_points:
            name = render.format_formula(function)
            subject = f"coefficient of {name} in the exponential" if is_exponential else f"exponent of {name}"
            phrases.append(f"{subject} is off" if hint else f"{subject} should be {render.format_formula(value)}")
    return f"The {', and the '.join(phrases)}." if 0 < len(phrases) < 3 else None
