"""Priors, posteriors and sampling distributions at given values, as measures for numerical integration."""

from typing import NamedTuple

import numpy as np
import sympy as sp

from benchmarks.fresh.families import Distribution
from benchmarks.fresh.problems import Case, theta, x
from benchmarks.fresh.quadrature import (
    LogIntegrand,
    OracleError,
    Real,
    compile_function,
    integrate_log_scale,
    split_interval,
)

MAX_SUM_LENGTH = 200_000
_UNUSED = sp.Dummy()


class Segment(NamedTuple):
    log_density: LogIntegrand
    lo: Real
    hi: Real
    breakpoints: tuple[float, ...] = ()


class Measure:
    """An unnormalized measure that consists of atoms and segments with a density."""

    def __init__(self, variable: sp.Symbol, values: dict, segments=(), atoms=(), log_masses=()) -> None:
        self.variable, self.values, self.segments = variable, values, list(segments)
        self.atoms, self.log_masses = np.array(atoms, Real), np.array(log_masses, Real)
        self.log_total = self.integrate_log_abs(1)

    def integrate_log_abs(self, expr, lo=-np.inf, hi=np.inf, cuts=(), **extra_values) -> Real:
        """Return the log of the integral of |expr| over lo ≤ v ≤ hi."""
        log_abs = compile_function(
            expr, self.variable, self.values | {sp.Symbol(k): v for k, v in extra_values.items()}, in_logs=True
        )
        inside = (lo <= self.atoms) & (self.atoms <= hi) & (self.log_masses > -np.inf)
        logs = [np.logaddexp.reduce((self.log_masses + log_abs(self.atoms, 1 - self.atoms))[inside], initial=-np.inf)]
        for density, start, end, segment_cuts in self.segments:
            for bounds in split_interval(max(lo, start), min(hi, end), (*segment_cuts, *cuts)):
                logs.append(
                    integrate_log_scale(lambda v, rest, density=density: density(v, rest) + log_abs(v, rest), *bounds)
                )
        return np.logaddexp.reduce(np.array(logs, Real))

    def compute_abs_mean(self, expr, lo=-np.inf, hi=np.inf, cuts=(), **extra_values) -> Real:
        """Return the mean of |expr| restricted to lo ≤ v ≤ hi."""
        log_mean = self.integrate_log_abs(expr, lo, hi, cuts, **extra_values) - self.log_total
        if np.isfinite(log_mean) and log_mean > 700:
            raise OracleError("too large for a float")
        return np.exp(log_mean)

    def compute_mean(self, expr, zero=0.0) -> Real:
        """Return the mean of `expr`, which may change sign only at `zero`; infinite or NaN if it diverges."""
        signed = compile_function(expr, self.variable, self.values)
        total = Real(0)
        for lo, hi, side in ((-np.inf, np.nextafter(Real(zero), -1), -1), (zero, np.inf, 1)):
            if magnitude := self.compute_abs_mean(expr, lo, hi):
                probe = np.array([zero + side * 1e-3 * (abs(zero) or 1)], Real)
                total += np.sign(signed(probe, 1 - probe)[0]) * magnitude
        return total

    def compute_log_density(self, v, rest):
        logs = [np.where((lo <= v) & (v <= hi), density(v, rest), -np.inf) for density, lo, hi, _ in self.segments]
        return np.logaddexp.reduce([np.full_like(v, -np.inf), *logs]) - self.log_total


def evaluate_number(expr: sp.Expr, values: dict) -> Real:
    return Real(float(expr)) if expr.is_number else compile_function(expr, _UNUSED, values)(Real(0), Real(1))[()]


def find_feasible_range(observed: Distribution, data: np.ndarray, values: dict) -> tuple[Real, Real]:
    """Return the parameter range for which the support contains all `data`. Support bounds are linear in the
    parameter.
    """
    lo, hi = -np.inf, np.inf
    for bound, nearest, side in zip(observed.support, (data.min(), data.max()), (-1, 1), strict=True):
        if bound.has(theta):
            slope = float(bound.diff(theta))
            threshold = (nearest - evaluate_number(bound.subs(theta, 0), values)) / slope
            lo, hi = (max(lo, threshold), hi) if slope * side > 0 else (lo, min(hi, threshold))
    return lo, hi


def build_log_likelihood(observed: Distribution, data: np.ndarray, values: dict) -> LogIntegrand:
    distinct, counts = np.unique(data, return_counts=True)
    density = observed.density(x).xreplace({1 - 1 / (1 + theta): theta / (1 + theta)})  # the first cancels near 0
    log_density = compile_function(density, theta, values | {x: distinct}, in_logs=True)
    return lambda v, rest: (log_density(v[..., None], rest[..., None]) * counts).sum(axis=-1)


def build_posterior(
    case: Case, values: dict, data=(), observed: Distribution | None = None, *, flat: bool = False
) -> Measure:
    """Return the unnormalized posterior, whose total is the marginal density of `data`.

    Without data it is the prior. If `flat`, only the support of the prior is used.
    """
    data, observed = np.atleast_1d(np.array(data, Real)), observed or case.likelihood.distribution
    likelihood = build_log_likelihood(observed, data, values) if data.size else lambda v, _: np.zeros_like(v)
    lower, upper = find_feasible_range(observed, data, values) if data.size else (-np.inf, np.inf)
    cusps = data if observed.family.has_cusp and observed.arguments[0] == theta else ()
    if len(cusps) > 8:
        raise OracleError("too many kinks")
    segments, atoms, log_masses = [], [], []
    for part in case.prior.parts:
        lo, hi = evaluate_number(part.lo, values), evaluate_number(part.hi, values)
        log_weight = 0 if flat or part.weight is None else np.log(evaluate_number(part.weight, values))
        if lo == hi:
            if lower <= lo <= upper:
                atoms.append(lo)
                log_masses.append(log_weight + likelihood(np.array(lo), np.array(1 - lo)))
            continue
        density = compile_function(1 if flat else part.density, theta, values, in_logs=True)
        cuts = (evaluate_number(part.cusp, values), *cusps)
        if part.weight is not None and not flat:
            log_weight -= Measure(theta, values, [Segment(density, lo, hi, cuts[:1])]).log_total

        def compute_log_joint(v, rest, density=density, log_weight=log_weight):
            return log_weight + density(v, rest) + likelihood(v, rest)

        segments.append(Segment(compute_log_joint, max(lo, lower), min(hi, upper), cuts))
    return Measure(theta, values, segments, atoms, log_masses)


def build_sampling_measure(observed: Distribution, values: dict) -> Measure:
    """Return the distribution of x at the parameter in `values`."""
    lo, hi = (evaluate_number(bound, values) for bound in observed.support)
    density = compile_function(observed.density(x), x, values, in_logs=True)
    if not observed.family.is_discrete:
        return Measure(x, values, [Segment(density, lo, hi, (evaluate_number(observed.arguments[0], values),))])
    frozen = observed.to_scipy(values)
    last = min(hi, frozen.mean() + 200 * frozen.std() + 500)
    if last > MAX_SUM_LENGTH:
        raise OracleError("too long a sum")
    counts = np.arange(lo, last + 1, dtype=Real)
    return Measure(x, values, atoms=counts, log_masses=density(counts, 1 - counts))
