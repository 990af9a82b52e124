"""A posterior of one parameter, by Gauss-Legendre quadrature on panels graded towards each breakpoint."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp

from benchmarks.fresh.combined.distributions import Values
from benchmarks.fresh.problems import t, theta
from benchmarks.fresh.quadrature import OracleError, Real, compile_function

ArrayFunction = Callable[[np.ndarray], np.ndarray]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_INWARD, _OUTWARD = Real(4) ** -np.arange(27), Real(4) ** np.arange(21)
ATOM_TOLERANCE = 1e-9
"""The relative distance within which a decision counts as equal to a point mass or a threshold."""


def evaluate_at(expr: sp.Expr, variable: sp.Symbol, points: np.ndarray, values: Values, **options: bool) -> np.ndarray:
    points = np.asarray(points, Real)
    return compile_function(expr, variable, values, **options)(points, 1 - points)


def _build_graded_edges(breakpoints: np.ndarray) -> list[np.ndarray]:
    """Return, for each side of each breakpoint, a geometric sequence of panel edges that approaches it."""
    sequences = []
    for lower, upper in pairwise(breakpoints):
        if np.isinf(lower) or np.isinf(upper):
            end, sign = (upper, -1) if np.isinf(lower) else (lower, 1)
            sequences += [end + sign * _INWARD, end + sign * _OUTWARD]
        else:
            sequences += [lower + (upper - lower) / 2 * _INWARD, upper - (upper - lower) / 2 * _INWARD]
    return sequences


class CumulativeIntegral:
    """The integral of a non-negative function, given by its logarithm, from the first breakpoint to any point."""

    def __init__(self, log_integrand: ArrayFunction, breakpoints: np.ndarray) -> None:
        self._log_integrand = log_integrand
        sequences = _build_graded_edges(breakpoints)
        starts = np.concatenate([np.minimum(edges[:-1], edges[1:]) for edges in sequences])
        ends = np.concatenate([np.maximum(edges[:-1], edges[1:]) for edges in sequences])
        logs = self._integrate_panels(starts, ends)
        tails = np.split(logs, np.cumsum([len(edges) - 1 for edges in sequences])[:-1])
        # Panels shrink geometrically, so their integrals decay unless the exponent at that end is -1 or worse.
        if any(tail[18] > -np.inf and tail[18] > tail[14] - 0.02 for tail in tails):
            self.log_total = Real(np.inf)
            return
        self.starts, self.ends, self.logs = self._refine_panels(starts, ends, logs)
        self.log_total = np.logaddexp.reduce(self.logs)
        if max(tail[-1] for tail in tails) > self.log_total - 17:
            raise OracleError("a tail decays too slowly")

    def _integrate_panels(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        half_widths = (ends - starts) / 2
        logs = self._log_integrand(starts[:, None] + half_widths[:, None] * (1 + _NODES))
        if np.any(np.isnan(logs) | (logs == np.inf)):
            raise OracleError("the integrand overflows")
        largest = np.maximum(logs.max(axis=1), -1e300)
        return largest + np.log(np.exp((logs - largest[:, None]).astype(float)) @ _WEIGHTS * half_widths)

    def _refine_panels(self, starts: np.ndarray, ends: np.ndarray, logs: np.ndarray) -> list[np.ndarray]:
        """Bisect each panel until its halves agree with it, and return the starts, ends and logs in order."""
        is_pending = np.ones(len(logs), bool)
        for _ in range(40):
            is_split = is_pending & (logs > logs.max() - 60)
            if not is_split.any():
                return [array[np.argsort(starts, kind="stable")] for array in (starts, ends, logs)]
            if is_split.sum() > 2000:
                break
            middles = (starts[is_split] + ends[is_split]) / 2
            new_starts, new_ends = np.append(starts[is_split], middles), np.append(middles, ends[is_split])
            new_logs = self._integrate_panels(new_starts, new_ends)
            largest = max(logs.max(), new_logs.max())
            errors = np.exp(new_logs - largest).reshape(2, -1).sum(axis=0) - np.exp(logs[is_split] - largest)
            starts, ends = np.append(starts[~is_split], new_starts), np.append(ends[~is_split], new_ends)
            logs = np.append(logs[~is_split], new_logs)
            is_pending = np.append(is_pending[~is_split], np.tile(abs(errors) > 1e-11, 2))
        raise OracleError("the quadrature did not converge")

    def integrate_to(self, points: np.ndarray, log_scale: Real) -> np.ndarray:
        """Return the integral up to each of `points`, divided by exp(log_scale)."""
        indices = np.maximum(np.searchsorted(self.starts, points, side="right") - 1, 0)
        starts = self.starts[indices]
        partial = self._integrate_panels(starts, np.clip(points, starts, self.ends[indices]))
        return np.append(0, np.cumsum(np.exp(self.logs - log_scale)))[indices] + np.exp(partial - log_scale)


class Posterior:
    """The distribution of `target`, a monotone function of theta whose inverse is `inverse`, a formula in t."""

    def __init__(
        self,
        log_kernel: ArrayFunction,
        breakpoints: np.ndarray,
        atoms: list[tuple[Real, Real]],
        values: Values,
        target: sp.Expr = theta,
        inverse: sp.Expr = t,
    ) -> None:
        self.log_kernel, self.breakpoints, self.values = log_kernel, breakpoints, values
        self.target, self._inverse = target, inverse
        self.atoms, self._log_masses = np.array(atoms, Real).reshape(-1, 2).T
        self._integrals: dict[tuple[sp.Expr, int], CumulativeIntegral] = {}
        self.log_total = np.logaddexp.reduce([self._get_integral(sp.S.One, 1).log_total, *self._log_masses])
        self.atom_masses = np.exp(self._log_masses - self.log_total)
        self.atom_targets, ends = self.apply_target(self.atoms), self.apply_target(breakpoints[[0, -1]])
        self._is_increasing, self.target_range = ends[0] < ends[1], np.sort(ends)

    def apply_target(self, points: np.ndarray) -> np.ndarray:
        return evaluate_at(self.target, theta, points, self.values)

    def _get_integral(self, expr: sp.Expr, sign: int) -> CumulativeIntegral:
        """Return the integral of the kernel times the positive part of sign * expr."""

        def compute_log_integrand(points: np.ndarray) -> np.ndarray:
            logs = self.log_kernel(points) + evaluate_at(expr, theta, points, self.values, in_logs=True)
            return np.where(np.signbit(sign * evaluate_at(expr, theta, points, self.values)), -np.inf, logs)

        if (expr, sign) not in self._integrals:
            self._integrals[expr, sign] = CumulativeIntegral(compute_log_integrand, self.breakpoints)
        return self._integrals[expr, sign]

    def _get_signed_integrals(self, expr: sp.Expr) -> list[tuple[int, CumulativeIntegral]]:
        signs = {
            -1 if is_negative else 1 for is_negative in np.signbit(evaluate_at(expr, theta, self.grid, self.values))
        }
        return [(sign, self._get_integral(expr, sign)) for sign in sorted(signs)]

    def compute_mean(self, expr: sp.Expr) -> Real:
        """Return E[expr], which is infinite or nan if it diverges. `expr` may change sign only at a breakpoint."""
        mean = np.sum(self.atom_masses * evaluate_at(expr, theta, self.atoms, self.values))
        for sign, integral in self._get_signed_integrals(expr):
            if 600 < integral.log_total - self.log_total < np.inf:
                raise OracleError("a mean exceeds the range of a float")
            mean += sign * np.exp(integral.log_total - self.log_total)
        return mean

    @cached_property
    def grid(self) -> np.ndarray:
        """Increasing values of theta that cover the support, most densely where the mass is."""
        integral = self._get_integral(sp.S.One, 1)
        cumulative = np.append(0, np.cumsum(np.exp(integral.logs - integral.log_total))).astype(float)
        edges = np.append(integral.starts, integral.ends[-1])
        return np.unique(np.append(edges, np.interp(np.linspace(0.005, 0.995, 100), cumulative, edges.astype(float))))

    def compute_partial_mean(self, expr: sp.Expr, limits: np.ndarray, side: int) -> np.ndarray:
        """Return E[expr; target < limit] if `side` is -1, or E[expr; target > limit] if it is 1, for each limit."""
        limits = np.atleast_1d(np.asarray(limits, Real))
        points = evaluate_at(self._inverse, t, np.clip(limits, *self.target_range), self.values)
        points = np.where(np.isnan(points), self.breakpoints[-1], points)  # t/(1 + t) at infinity
        points = np.where(limits <= self.target_range[0], -np.inf if self._is_increasing else np.inf, points)
        is_counted = side * (self.atom_targets - limits[:, None]) > ATOM_TOLERANCE * (abs(self.atom_targets) + 1e-3)
        total = is_counted @ (self.atom_masses * evaluate_at(expr, theta, self.atoms, self.values))
        for sign, integral in self._get_signed_integrals(expr):
            part = integral.integrate_to(points, self.log_total)
            is_lower_part = (side < 0) == self._is_increasing
            total = total + sign * (part if is_lower_part else np.exp(integral.log_total - self.log_total) - part)
        return total

    def compute_tail(self, limits: np.ndarray, side: int) -> np.ndarray:
        """Return P(target < limit) if `side` is -1, or P(target > limit) if it is 1, for each limit."""
        return self.compute_partial_mean(sp.S.One, limits, side)
