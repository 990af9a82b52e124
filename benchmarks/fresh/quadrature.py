"""Log-scale integration in extended precision. Divergence is detected from the integrand's exponent at each bound."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise

import numpy as np
import sympy as sp
from scipy import special

Real = np.longdouble
MAX_LOG_DISTANCE = np.log(np.finfo(Real).max) / 4.5
"""How closely each bound is approached, in log distance, such that a fourth power does not overflow."""
_GRADED = np.array(
    [0, 1, 2, 4, 8, 16, 32, 64, MAX_LOG_DISTANCE / 16, MAX_LOG_DISTANCE / 4, MAX_LOG_DISTANCE / 2, MAX_LOG_DISTANCE],
    Real,
)
_EDGES = np.unique([*-_GRADED, *_GRADED])

LogIntegrand = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of v and 1 - v; the latter is a separate argument because it cannot be recovered from v close to 1."""


class OracleError(Exception):
    """The oracle cannot compute a reliable value."""


def _build_clenshaw_curtis(order: int) -> tuple[np.ndarray, np.ndarray]:
    angles = np.pi * np.arange(order + 1) / order
    moments = [0 if k % 2 else 1 / (1 - k * k) for k in range(order + 1)]
    return (1 - np.cos(angles)) / 2, np.linalg.solve(np.cos(np.outer(np.arange(order + 1), angles)), moments)


# A rule that includes the panel's endpoints cannot miss the half of a narrow peak that crosses into the panel.
_NODES, _FINE = _build_clenshaw_curtis(32)
_COARSE = _build_clenshaw_curtis(16)[1]


def _log_gamma(z):
    z = np.asarray(z, Real)
    return np.where(z < 1e-30, -np.log(z), np.where(z > 1e30, z * (np.log(z) - 1), special.gammaln(z.astype(float))))


def _multiply_by_log(factor, z):
    return np.where(factor == 0, 0, factor * np.log(z))


_xlogy = sp.Function("xlogy")


def _expand_log_abs(expr: sp.Expr, power: sp.Expr = sp.S.One) -> sp.Expr:
    if expr.is_Mul:
        return sp.Add(*(_expand_log_abs(factor, power) for factor in expr.args))
    if isinstance(expr, sp.exp):
        return power * expr.args[0]
    if expr.is_Pow:
        return _expand_log_abs(expr.base, power * expr.exp)
    if isinstance(expr, sp.gamma | sp.factorial):
        return power * sp.loggamma(expr.args[0] + int(isinstance(expr, sp.factorial)), evaluate=False)
    return _xlogy(power, sp.Abs(expr, evaluate=False))


@lru_cache(4096)
def _compile_cached(expr: sp.Expr, variable: sp.Symbol, in_logs: bool):
    rest, others = sp.Dummy(), sorted(expr.free_symbols - {variable}, key=str)
    body = expr.xreplace({1 - variable: rest, variable - 1: -rest})
    names = {"loggamma": _log_gamma, "xlogy": _multiply_by_log}
    return others, sp.lambdify([variable, rest, *others], _expand_log_abs(body) if in_logs else body, [names, "numpy"])


def compile_function(expr: sp.Expr, variable: sp.Symbol, values: dict, *, in_logs: bool = False) -> LogIntegrand:
    """Return `expr`, or log |expr| if `in_logs`, as a function of v and 1 - v."""
    others, compiled = _compile_cached(sp.S(expr), variable, in_logs)
    arguments = [np.asarray(values[symbol], Real) for symbol in others]
    return lambda v, rest: compiled(v, rest, *arguments) + np.zeros_like(v, Real)


def _map_from_real_line(u: np.ndarray, lo: Real, hi: Real) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return v, 1 - v and log dv/du for `u` on the real line."""
    if np.isinf(hi):
        return lo + np.exp(u), 1 - lo - np.exp(u), u
    if np.isinf(lo):
        return hi - np.exp(u), 1 - hi + np.exp(u), u
    left, right = (hi - lo) / (1 + np.exp(-u)), (hi - lo) / (1 + np.exp(u))
    return np.where(u < 0, lo + left, hi - right), 1 - hi + right, np.log(left * right / (hi - lo))


def split_interval(lo: Real, hi: Real, cuts: Iterable[float]) -> list[tuple[Real, Real]]:
    inner = sorted({Real(cut) for cut in (0, *cuts) if lo < cut < hi})
    return list(pairwise([Real(lo), *inner, Real(hi)])) if lo < hi else []


def integrate_log_scale(integrand: LogIntegrand, lo: Real, hi: Real) -> Real:
    """Return the log of the integral, which is infinite if it diverges. At most one of `lo` and `hi` is infinite."""

    def evaluate_integrand(u):
        v, rest, log_jacobian = _map_from_real_line(u, lo, hi)
        return np.nan_to_num(integrand(v, rest) + log_jacobian, nan=-np.inf, posinf=np.inf, neginf=-np.inf)

    at_bounds, halfway = (
        evaluate_integrand(np.array([-MAX_LOG_DISTANCE, MAX_LOG_DISTANCE])),
        evaluate_integrand(np.array([-MAX_LOG_DISTANCE, MAX_LOG_DISTANCE]) / 2),
    )
    if np.any(at_bounds == np.inf):
        raise OracleError("the integrand overflows")
    if np.any((at_bounds > -np.inf) & (at_bounds > halfway - 1e-6)):
        return Real(np.inf)
    starts, widths, converged = _EDGES[:-1], np.diff(_EDGES), Real(-np.inf)
    for _ in range(30):
        logs = evaluate_integrand(starts[:, None] + widths[:, None] * _NODES)
        log_scale = max(logs.max(), converged)
        if np.isinf(log_scale):
            return log_scale
        scaled = np.exp(np.maximum(logs - log_scale, -700).astype(float)) * widths[:, None].astype(float)
        fine, coarse = scaled @ _FINE, scaled[:, ::2] @ _COARSE
        needs_refinement = abs(fine - coarse) > 1e-9 * (fine.sum() + np.exp(converged - log_scale))
        converged = np.logaddexp(
            converged, log_scale + np.log(fine[~needs_refinement & (logs.max(axis=1) > log_scale - 600)].sum())
        )
        if not needs_refinement.any():
            if at_bounds.max() > converged - 25:
                raise OracleError("a tail is too slow")
            return converged
        if needs_refinement.sum() > 200:
            break
        widths = np.repeat(widths[needs_refinement] / 4, 4)
        starts = np.repeat(starts[needs_refinement], 4) + widths * np.tile(np.arange(4), needs_refinement.sum())
    raise OracleError("the quadrature did not settle")


def find_maximum(objective: LogIntegrand, lo: Real, hi: Real) -> tuple[Real, Real]:
    """Return the maximum of `objective` and its location; infinite at a bound toward which it is unbounded."""
    u = np.unique([*_EDGES, *np.linspace(-40, 40, 1601, dtype=Real)])
    for _ in range(9):
        v, rest, _ = _map_from_real_line(u, lo, hi)
        values = np.nan_to_num(objective(v, rest), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = values.argmax()
        if abs(u[best]) == MAX_LOG_DISTANCE and values[best] > values[1 if best == 0 else -2] + 1:
            return Real(np.inf), v[best]
        u = np.linspace(u[max(best - 1, 0)], u[min(best + 1, len(u) - 1)], 41)
    return values[best], v[best]
