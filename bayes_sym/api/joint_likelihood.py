"""Factorizes a user-supplied likelihood of a complete sample into the density of one observation."""

from __future__ import annotations

import sympy as sp

from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.domain import INDEX


def factorize_joint_likelihood(expr: sp.Expr, sample: sp.IndexedBase, size: sp.Expr | None) -> tuple[sp.Expr, sp.Expr]:
    """Return the density whose product over `sample` is `expr`, and the sample size.

    `expr` must be a product of powers in which each `Product` is a base and each `Sum` is linear in an exponent.
    """
    reductions = [part for part in expr.atoms(sp.Sum, sp.Product) if part.has(sample)]
    sizes = {part.limits[0][2] for part in reductions} | ({size} if size is not None else set())
    error = InvalidInput(
        f"The likelihood is not a product over {sample}[1], …, {sample}[n] for one size n; "
        f"give the density of one observation {sample}[i], and size=n."
    )
    if len(sizes) > 1 or any(part.limits[1:] or part.limits[0][1] != 1 for part in reductions):
        raise error
    (size,) = sizes
    placeholders = {part: sp.Dummy() for part in reductions}
    terms = {placeholders[part]: part.function.xreplace({part.limits[0][0]: INDEX}) for part in reductions}
    sums = [placeholders[part] for part in reductions if isinstance(part, sp.Sum)]
    products = terms.keys() - sums
    reduced = expr.xreplace(placeholders)
    if reduced.has(sample) or any(term.has(*reductions) for term in terms.values()):
        raise error
    factors = []
    for factor in sp.Mul.make_args(reduced):
        base, exponent = factor.as_base_exp()
        coefficients = {total: exponent.diff(total) for total in sums}
        if base in products and not exponent.has(*terms):
            factors.append(terms[base] ** exponent)
        elif (
            base.has(*terms)
            or exponent.has(*products)
            or any(coefficient.has(*terms) for coefficient in coefficients.values())
        ):
            raise error
        else:
            intercept = sp.expand_mul(exponent.xreplace(dict.fromkeys(sums, sp.S.Zero)) / size)
            factors.append(
                base ** sp.Add(intercept, *(coefficient * terms[total] for total, coefficient in coefficients.items()))
            )
    return sp.Mul(*factors), size
