"""Arbitrary-precision tail probabilities and quantiles for extreme tails and large shapes, where mpmath's fail.

Every function takes an mpmath context, so the global precision is never modified.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from itertools import count, islice
from typing import Any

from mpmath import MPContext
from mpmath.libmp import NoConvergence

Context = Any
Real = Any

MAX_TERMS = 200_000
"""The expansions need about 10 √shape terms, so this allows shapes of some 10^8."""

_local = threading.local()


def get_thread_context() -> Context:
    """Return the mpmath context of the current thread."""
    if not hasattr(_local, "context"):
        _local.context = MPContext()
    return _local.context


def _memoize_by_precision(routine: Callable[..., Real]) -> Callable[..., Real]:
    """Memoize `routine` per precision, since a root search requests the same quantile repeatedly."""
    at_precision = lru_cache(256)(lambda _, *arguments: routine(*arguments))
    return wraps(routine)(lambda ctx, *arguments: at_precision(ctx.prec, ctx, *arguments))


def _evaluate_continued_fraction(ctx: Context, first: Real, terms: Iterator[tuple[Real, Real]]) -> Real:
    """Return first + a₁/(b₁ + a₂/(b₂ + ...)) by Lentz's method."""
    tiny, tolerance = ctx.eps**4, 16 * ctx.eps
    total = upper = first or tiny
    lower = ctx.zero
    for a, b in islice(terms, MAX_TERMS):
        lower = 1 / (b + a * lower or tiny)
        upper = b + a / upper or tiny
        step = upper * lower
        total *= step
        if abs(step - 1) < tolerance:
            return total
    raise NoConvergence


def _compute_log_gamma_density(ctx: Context, a: Real, x: Real) -> Real:
    """Return the density of log X at log x, for X ~ Gamma(a, rate 1)."""
    return ctx.exp(a * ctx.log(x) - x - ctx.loggamma(a))


def compute_gamma_fraction(ctx: Context, a: Real, x: Real) -> Real:
    """Return x^a exp(-x) / Γ(a, x), for `x` well above `a`, which may be negative."""
    return _evaluate_continued_fraction(ctx, x + 1 - a, ((k * (a - k), x + (2 * k + 1) - a) for k in count(1)))


def compute_gamma_tails(ctx: Context, a: Real, x: Real) -> tuple[Real, Real]:
    """Return P(X < x) and P(X > x) for X ~ Gamma(a, rate 1)."""
    if x <= 0 or ctx.isinf(x):
        return (ctx.zero, ctx.one) if x <= 0 else (ctx.one, ctx.zero)
    if x > a + 1 + 3 * ctx.sqrt(a) + ctx.prec / 8:
        upper = _compute_log_gamma_density(ctx, a, x) / compute_gamma_fraction(ctx, a, x)
        return 1 - upper, upper
    with ctx.extraprec(ctx.prec // 4 + 20):  # the upper tail is found by subtraction
        lower = (
            _compute_log_gamma_density(ctx, a, x)
            / a
            * ctx.hyp1f1(1, a + 1, x, maxterms=10 * MAX_TERMS, force_series=True)
        )
        return lower, 1 - lower


def _compute_logit_beta_density(ctx: Context, a: Real, b: Real, x: Real, rest: Real) -> Real:
    """Return the density of logit X at logit x, for X ~ Beta(a, b); `rest` is 1 - x."""
    return ctx.exp(a * ctx.log(x) + b * ctx.log(rest) + ctx.loggamma(a + b) - ctx.loggamma(a) - ctx.loggamma(b))


def compute_beta_tails(ctx: Context, a: Real, b: Real, x: Real, rest: Real) -> tuple[Real, Real]:
    """Return P(X < x) and P(X > x) for X ~ Beta(a, b); `rest` is 1 - x."""
    if x <= 0 or rest <= 0:
        return (ctx.zero, ctx.one) if x <= 0 else (ctx.one, ctx.zero)
    mirrored = x * (b + 1) > rest * (a + 1)
    if mirrored:
        a, b, x, rest = b, a, rest, x

    def iter_terms() -> Iterator[tuple[Real, Real]]:
        for m in count(1):
            even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
            before = -(a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1))
            after = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
            yield -before * even, 1 + even + after  # two steps in one, so that the convergents are monotone

    small = (
        _compute_logit_beta_density(ctx, a, b, x, rest)
        / a
        / _evaluate_continued_fraction(ctx, 1 - (a + b) * x / (a + 1), iter_terms())
    )
    return (1 - small, small) if mirrored else (small, 1 - small)


def compute_tricomi_u(ctx: Context, a: Real, b: Real, z: Real) -> Real:
    """Return U(a, b, z) = ∫ exp(-zt) t^(a-1) (1 + t)^(b-a-1) dt / Γ(a), by the trapezoid rule in log t."""
    if not (a > 0 and z > 0):
        return ctx.hyperu(a, b, z)
    if a < 2:  # the lower tail would be long; the recurrence is stable downward
        once, twice = compute_tricomi_u(ctx, a + 2, b, z), compute_tricomi_u(ctx, a + 3, b, z)
        for c in (a + 2, a + 1):
            once, twice = (2 * c + z - b) * once - c * (c - b + 1) * twice, once
        return once
    tilt = b - 1 - z
    root = ctx.sqrt(tilt * tilt + 4 * a * z)
    mode = (tilt + root) / (2 * z) if tilt > 0 else 2 * a / (root - tilt)

    def compute_log_decay(u: Real) -> Real:
        growth = mode * ctx.expm1(u)
        return z * growth - a * u - (b - a - 1) * ctx.log((1 + mode * ctx.exp(u)) / (1 + mode))

    mode_density = ctx.exp(a * ctx.log(mode) - z * mode + (b - a - 1) * ctx.log1p(mode) - ctx.loggamma(a))
    return mode_density * integrate_trapezoid(
        ctx, compute_log_decay, z * mode + abs(b - a - 1) * mode / (1 + mode) ** 2
    )


def compute_parabolic_cylinder(ctx: Context, order: Real, z: Real) -> Real:
    """Return D₋ₐ(z) = exp(-z²/4) ∫ t^(a-1) exp(-zt - t²/2) dt / Γ(a), by the trapezoid rule in log t²."""
    a = -order
    if not a > 0:
        return ctx.pcfd(order, z)
    if a < 4 and z < 0:  # the lower tail would be long, but Kummer's series have positive terms
        even = ctx.gamma(a / 2) * ctx.hyp1f1(a / 2, 0.5, z * z / 2)
        odd = -z * ctx.sqrt(2) * ctx.gamma((a + 1) / 2) * ctx.hyp1f1((a + 1) / 2, 1.5, z * z / 2)
        return 2 ** (a / 2 - 1) * ctx.exp(-z * z / 4) * (even + odd) / ctx.gamma(a)
    if a < 4:  # for z ≥ 0 the recurrence has positive terms
        once, twice = compute_parabolic_cylinder(ctx, order - 4, z), compute_parabolic_cylinder(ctx, order - 5, z)
        for k in (4, 3, 2, 1):
            once, twice = z * once + (a + k) * twice, once
        return once
    root = ctx.sqrt(z * z + 4 * a)
    mode = (root - z) / 2 if z < 0 else 2 * a / (root + z)

    def compute_log_decay(v: Real) -> Real:
        growth = mode * ctx.expm1(v / 2)
        return growth * (growth / 2 + a / mode) - a * v / 2

    mode_density = ctx.exp(a * ctx.log(mode) - z * z / 4 - mode * (z + mode / 2) - ctx.loggamma(a))
    return mode_density * integrate_trapezoid(ctx, compute_log_decay, (mode * mode + a) / 4) / 2


def integrate_trapezoid(ctx: Context, log_decay: Callable[[Real], Real], curvature: Real) -> Real:
    """Return ∫ exp(-log_decay) over the real line, for one smooth mode at 0. The error decays exponentially."""
    depth, total = 0.7 * ctx.prec + 5, ctx.one
    step = 1 / (depth / 8 + ctx.sqrt(depth * curvature) / 3.5)
    for direction in (step, -step):
        for k in range(1, MAX_TERMS):
            total += ctx.exp(-(drop := log_decay(k * direction)))
            if drop > depth:
                break
        else:
            raise NoConvergence
    return total * step


def compute_normal_cdf(ctx: Context, z: Real) -> Real:
    return ctx.erfc(-z / ctx.sqrt(2)) / 2


def compute_student_cdf(ctx: Context, z: Real, freedom: Real) -> Real:
    if ctx.isinf(z):
        return ctx.one if z > 0 else ctx.zero
    tail = (
        compute_beta_tails(ctx, freedom / 2, ctx.one / 2, freedom / (freedom + z * z), z * z / (freedom + z * z))[0] / 2
    )
    return 1 - tail if z > 0 else tail


def _invert_tail(ctx: Context, tail_and_slope: Callable[[Real], tuple[Real, Real]], level: Real, start: Real) -> Real:
    """Solve tail(u) = `level` by Newton's method on the log tail, which is concave, so any `start` converges."""
    u, tolerance = start, ctx.ldexp(1, -2 * ctx.prec // 3)
    for _ in range(200):
        tail, slope = tail_and_slope(u)
        step = ctx.log(tail / level) * tail / slope
        u -= step
        if abs(step) <= tolerance * (1 + abs(u)):
            return u
    raise NoConvergence


def compute_normal_quantile(ctx: Context, q: Real) -> Real:
    if not 0 < q < 1:
        return -ctx.inf if q == 0 else ctx.inf if q == 1 else ctx.nan
    if 2 * q >= 1:
        return ctx.zero if 2 * q == 1 else -compute_normal_quantile(ctx, 1 - q)
    return _invert_tail(ctx, lambda z: (compute_normal_cdf(ctx, z), ctx.npdf(z)), q, -ctx.sqrt(-2 * ctx.log(2 * q)))


@_memoize_by_precision
def compute_gamma_quantile(ctx: Context, q: Real, a: Real) -> Real:
    if not (0 < q < 1 and a > 0):
        return ctx.zero if q == 0 else ctx.inf if q == 1 else ctx.nan
    side = int(2 * q > 1)
    depth = -ctx.log(1 - q) if side else ctx.zero

    def compute_tail_and_slope(u: Real) -> tuple[Real, Real]:
        x = ctx.exp(u)
        return compute_gamma_tails(ctx, a, x)[side], (-1) ** side * _compute_log_gamma_density(ctx, a, x)

    upper_bound = a + ctx.sqrt(2 * a * depth) + depth  # Chernoff's bound, from which no step overshoots
    return ctx.exp(_invert_tail(ctx, compute_tail_and_slope, 1 - q if side else q, ctx.log(upper_bound)))


def compute_beta_quantile(ctx: Context, q: Real, a: Real, b: Real) -> Real:
    if not (0 < q < 1 and a > 0 and b > 0):
        return q if q in (0, 1) else ctx.nan
    return 1 / (1 + ctx.exp(-_compute_beta_quantile_logit(ctx, q, a, b)))


def compute_student_quantile(ctx: Context, q: Real, freedom: Real) -> Real:
    if not (0 < q < 1 and freedom > 0) or 2 * q == 1:
        return compute_normal_quantile(ctx, q) if freedom > 0 else ctx.nan
    size = ctx.sqrt(freedom) * ctx.exp(
        -_compute_beta_quantile_logit(ctx, 2 * min(q, 1 - q), freedom / 2, ctx.one / 2) / 2
    )
    return size if 2 * q > 1 else -size


@_memoize_by_precision
def _compute_beta_quantile_logit(ctx: Context, q: Real, a: Real, b: Real) -> Real:
    """Return the logit of the q-quantile of Beta(a, b)."""
    side = int(2 * q > 1)

    def compute_tail_and_slope(u: Real) -> tuple[Real, Real]:
        with ctx.extraprec(2 * int(ctx.log(1 + a + b))):  # log Γ(a + b) cancels against the other logarithms
            x, rest = 1 / (1 + ctx.exp(-u)), 1 / (1 + ctx.exp(u))
            return compute_beta_tails(ctx, a, b, x, rest)[side], (-1) ** side * _compute_logit_beta_density(
                ctx, a, b, x, rest
            )

    return _invert_tail(ctx, compute_tail_and_slope, 1 - q if side else q, ctx.log(a / b))
