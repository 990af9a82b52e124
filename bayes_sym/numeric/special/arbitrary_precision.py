"""Scalar special functions in an mpmath context, with replacements where mpmath fails at large arguments."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import sympy as sp
from mpmath.libmp import NoConvergence

from bayes_sym.errors import NotDerived
from bayes_sym.expressions.functions import tail_algorithms
from bayes_sym.expressions.functions.distribution_functions import TailFunction
from bayes_sym.expressions.functions.tail_algorithms import Context, Real
from bayes_sym.numeric.special import hypergeometric

Routine = Callable[..., Real]
"""A function of (context, *arguments)."""

MPMATH_ERRORS = (NoConvergence, ValueError, ArithmeticError, TypeError, NotImplementedError)
"""The exceptions with which mpmath signals that it cannot compute a value."""


def _compute_gamma(ctx: Context, x: Real) -> Real:
    return ctx.inf if ctx.isnpint(x) else ctx.gamma(x)


def _compute_binomial(ctx: Context, n: Real, k: Real) -> Real:
    return ctx.zero if ctx.isnpint(k + 1) else ctx.binomial(n, k)


def _compute_lower_gamma(ctx: Context, a: Real, x: Real) -> Real:
    if a > 0 and x >= 0:
        return ctx.gamma(a) * tail_algorithms.compute_gamma_tails(ctx, a, x)[0]
    return (
        x**a / a * ctx.exp(-x) * hypergeometric.compute_hyper(ctx, [ctx.one], [a + 1], x)
    )  # gammainc never returns for x < 0


def _compute_upper_gamma(ctx: Context, a: Real, x: Real) -> Real:
    if a > 0 and x >= 0:
        return ctx.gamma(a) * tail_algorithms.compute_gamma_tails(ctx, a, x)[1]
    if x == 0 or x == ctx.inf:
        return ctx.zero if x else ctx.inf
    if x > 0 and x - a > ctx.prec / 4 and (x > 2 or -a > ctx.prec):
        return ctx.exp(a * ctx.log(x) - x) / tail_algorithms.compute_gamma_fraction(ctx, a, x)
    return ctx.gammainc(a, x)


def _compute_regularized_beta(ctx: Context, a: Real, b: Real, lo: Real, hi: Real) -> Real:
    if not (a > 0 and b > 0 and 0 <= lo <= 1 and 0 <= hi <= 1):
        return ctx.betainc(a, b, lo, hi, regularized=True)
    first, second = (tail_algorithms.compute_beta_tails(ctx, a, b, x, 1 - x) for x in (lo, hi))
    return second[0] - first[0] if first[0] < 0.5 else first[1] - second[1]


def _compute_incomplete_beta(ctx: Context, a: Real, b: Real, lo: Real, hi: Real) -> Real:
    if a > 0 and b > 0:
        return ctx.beta(a, b) * _compute_regularized_beta(ctx, a, b, lo, hi)
    if max(abs(a), abs(b)) > hypergeometric.LARGE_ARGUMENT:
        raise NoConvergence
    return ctx.betainc(a, b, lo, hi) if lo == 0 or hi < 1 else ctx.betainc(b, a, 0, 1 - lo)


def _compute_inverse_erf(ctx: Context, y: Real) -> Real:
    return -tail_algorithms.compute_normal_quantile(ctx, (1 - y) / 2) / ctx.sqrt(2)


def _compute_polygamma(ctx: Context, order: Real, x: Real) -> Real:
    return (-1) ** (int(order) + 1) * ctx.inf if x == 0 else ctx.psi(int(order), x)


def _compute_hyper(upper_count: int, ctx: Context, *args: Real) -> Real:
    return hypergeometric.compute_hyper(ctx, args[:upper_count], args[upper_count:-1], args[-1])


def _wrap_context_method(name: str) -> Routine:
    return lambda ctx, *args: getattr(ctx, name)(*args)


_SAME_NAME = (
    "exp log sin cos tan cot sec csc sinh cosh tanh coth sech csch asin acos atan acot asinh acosh atanh acoth atan2 "
    "erf erfc erfi loggamma beta harmonic besselj bessely polylog re im arg factorial2"
)
ROUTINES: dict[type, Routine] = {
    **{getattr(sp, name): _wrap_context_method(name) for name in _SAME_NAME.split()},
    sp.RisingFactorial: _wrap_context_method("rf"),
    sp.FallingFactorial: _wrap_context_method("ff"),
    sp.Ei: _wrap_context_method("ei"),
    sp.Si: _wrap_context_method("si"),
    sp.Ci: _wrap_context_method("ci"),
    sp.conjugate: _wrap_context_method("conj"),
    sp.exp_polar: _wrap_context_method("exp"),
    sp.LambertW: lambda ctx, x, branch=0: ctx.lambertw(x, int(branch)),
    sp.gamma: _compute_gamma,
    sp.factorial: lambda ctx, x: _compute_gamma(ctx, x + 1),
    sp.binomial: _compute_binomial,
    sp.polygamma: _compute_polygamma,
    sp.lowergamma: _compute_lower_gamma,
    sp.uppergamma: _compute_upper_gamma,
    sp.expint: lambda ctx, order, x: x ** (order - 1) * _compute_upper_gamma(ctx, 1 - order, x),
    sp.betainc: _compute_incomplete_beta,
    sp.betainc_regularized: _compute_regularized_beta,
    sp.erfinv: _compute_inverse_erf,
    sp.erfcinv: lambda ctx, y: -tail_algorithms.compute_normal_quantile(ctx, y / 2) / ctx.sqrt(2),
    sp.zeta: hypergeometric.compute_hurwitz_zeta,
    sp.lerchphi: hypergeometric.compute_lerch,
    sp.besseli: hypergeometric.compute_bessel_i,
    sp.besselk: hypergeometric.compute_bessel_k,
}


def lookup_routine(expr: sp.Basic) -> tuple[Routine, tuple[sp.Expr, ...]]:
    """Return the routine that evaluates the function `expr`, and its argument expressions."""
    if isinstance(expr, sp.hyper):
        return partial(_compute_hyper, len(expr.ap)), (*expr.ap, *expr.bq, expr.argument)
    if isinstance(expr, TailFunction):
        return type(expr).routine, expr.args
    if expr.func not in ROUTINES:
        raise NotDerived(f"{expr.func.__name__} has no numerical value; write it out in known functions.")
    return ROUTINES[expr.func], expr.args


def to_defining_integral(expr: sp.Basic) -> sp.Expr | None:
    """Return `expr` as an integral or a series, for arguments at which its routine fails.

    Return None if there is no such form.
    """
    t = sp.Dummy("t")
    if isinstance(expr, sp.betainc):
        a, b, lo, hi = expr.args
        return sp.Integral(t ** (a - 1) * (1 - t) ** (b - 1), (t, lo, hi))
    if isinstance(expr, sp.lerchphi):
        z, s, a = expr.args
        return sp.Sum(z**t / (t + a) ** s, (t, 0, sp.oo))
    if isinstance(expr, sp.hyper) and len(expr.bq) == 1 and len(expr.ap) in (1, 2):
        c, z, cases = expr.bq[0], expr.argument, []
        for a, *other in (tuple(expr.ap), tuple(expr.ap)[::-1]):  # Euler's integral, in whichever form converges
            rest = (1 - z * t) ** -other[0] if other else sp.exp(z * t)
            area = sp.Integral(t ** (a - 1) * (1 - t) ** (c - a - 1) * rest, (t, 0, 1))
            cases.append((area / sp.beta(a, c - a, evaluate=False), (a > 0) & (c > a)))
        return sp.Piecewise(*cases, (sp.nan, True))
    return None


def rewrite_for_evaluation(expr: sp.Basic) -> sp.Basic | None:
    """Return an evaluable equivalent of `expr` if its head has no routine but can be rewritten; otherwise None."""
    if isinstance(expr, sp.Derivative):
        derivative = expr.expr.diff(*expr.variable_count)
        return None if isinstance(derivative, sp.Derivative) else derivative
    if isinstance(expr, sp.Subs):
        return (rewrite_for_evaluation(expr.expr) or expr.expr).subs(list(zip(expr.variables, expr.point, strict=True)))
    if isinstance(expr, sp.Heaviside | sp.KroneckerDelta):
        return expr.rewrite(sp.Piecewise, deep=False)
    if isinstance(expr, sp.Mod):
        return expr.args[0] - expr.args[1] * sp.floor(expr.args[0] / expr.args[1])
    return expr.args[0] if isinstance(expr, sp.UnevaluatedExpr) else None


def to_negation_normal_form(condition: sp.Basic) -> sp.Basic:
    """Return `condition` in terms of `And`, `Or` and `Not`."""
    if not isinstance(condition, sp.ITE | sp.Implies | sp.Xor | sp.Equivalent):
        raise NotDerived(f"{condition} cannot be decided numerically; write it with <, = and >.")
    return condition.to_nnf(simplify=False)
