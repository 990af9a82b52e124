"""CDFs near their limits, split into limit and tail: far in the tail, Φ(b) - Φ(a) is 1 - 1 at any precision."""

from __future__ import annotations

import sympy as sp

from bayes_sym.expressions.functions import Phi, StudentCDF
from bayes_sym.expressions.functions.tail_algorithms import Context, Real
from bayes_sym.numeric.special.arbitrary_precision import ROUTINES, lookup_routine

SATURATING = (Phi, StudentCDF, sp.erf, sp.erfc, sp.lowergamma, sp.uppergamma, sp.betainc, sp.betainc_regularized)


def split_limit_and_tail(ctx: Context, function: sp.Expr, args: list[Real]) -> tuple[Real, Real] | None:
    """Return (limit, tail) that sum to `function` at `args` if it is near a nonzero limit; otherwise None."""
    routine, (*shapes, x) = lookup_routine(function)[0], args
    if any(ctx.im(arg) for arg in args):
        return None
    if isinstance(function, sp.erf):
        return (ctx.sign(x), -ctx.sign(x) * ctx.erfc(abs(x))) if abs(x) > 3 else None
    if isinstance(function, sp.erfc):
        return (ctx.mpf(2), -ctx.erfc(-x)) if x < -3 else None
    if isinstance(function, Phi | StudentCDF):
        z, *freedom = args
        return (ctx.one, -routine(ctx, -z, *freedom)) if z > 3 else None
    if any(shape <= 0 for shape in shapes[:2]):
        return None
    if isinstance(function, sp.lowergamma | sp.uppergamma):
        is_lower, a = isinstance(function, sp.lowergamma), shapes[0]
        other = ROUTINES[sp.uppergamma if is_lower else sp.lowergamma]
        return (ctx.gamma(a), -other(ctx, a, x)) if x > 0 and (x > a) == is_lower else None
    a, b, start = shapes
    if start == 0 and a / (a + b) < x <= 1:
        return ctx.beta(a, b) if isinstance(function, sp.betainc) else ctx.one, -routine(ctx, a, b, x, ctx.one)
    return None
