"""Forms of 1 − p that neither cancel nor underflow where the probability p is close to 1."""

from __future__ import annotations

import sympy as sp

from bayes_sym.expressions.functions import Phi
from bayes_sym.expressions.sympy_compat import create_product
from bayes_sym.expressions.traversal import build_unevaluated, contains_type

MINUS_ONE = sp.S.NegativeOne


def rewrite_complement(expr: sp.Add) -> sp.Expr | None:
    """Return 1 − Φ(z) as Φ(−z), and 1 − a/(a + b) in exponentials as b/(a + b); None for another `expr`."""
    one, negated, *others = expr.args
    if others or one is not sp.S.One or not negated.is_Mul or negated.args[0] is not MINUS_ONE:
        return None
    factors = negated.args[1:]
    if len(factors) == 1 and isinstance(factors[0], Phi):
        return Phi(_negate_terms(factors[0].args[0]), evaluate=False)
    for reciprocal in (factor for factor in factors if factor.is_Pow and factor.exp is MINUS_ONE):
        terms, numerator = sp.Add.make_args(reciprocal.base), create_product([f for f in factors if f != reciprocal])
        if len(terms) == 2 and numerator in terms and contains_type(reciprocal, sp.exp):
            other = terms[terms[0] == numerator]
            if numerator is sp.S.One and isinstance(other, sp.exp):  # e^z/(1 + e^z) would cancel for a large z
                total = build_unevaluated(sp.Add, numerator, sp.exp(_negate_terms(other.args[0]), evaluate=False))
                return build_unevaluated(sp.Pow, total, MINUS_ONE)
            return create_product([other, reciprocal])
    return None


def _negate_terms(expr: sp.Expr) -> sp.Expr:
    return sp.Add(*(-term for term in sp.Add.make_args(expr)))
