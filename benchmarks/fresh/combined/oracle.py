"""The true value of a problem's quantity, from NumPy and SciPy alone."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from benchmarks.fresh.combined import catalog
from benchmarks.fresh.combined.distributions import Values
from benchmarks.fresh.combined.generator import Problem, bound
from benchmarks.fresh.combined.losses import JumpLoss, compute_pinball_loss
from benchmarks.fresh.combined.posterior import ATOM_TOLERANCE, ArrayFunction, Posterior
from benchmarks.fresh.oracle import TOLERANCE, Expected
from benchmarks.fresh.problems import t, theta, x, x_new
from benchmarks.fresh.quadrature import OracleError, Real

_DIVERGENT = Expected(None, np.isinf)


def _build_log_likelihood(problem: Problem, values: Values) -> ArrayFunction:
    distribution = problem.likelihood.distribution
    data, counts = np.unique(values[x], return_counts=True)

    def compute_log_likelihood(points: np.ndarray) -> np.ndarray:
        logs = distribution.compute_log_density(data, values | {theta: points[..., None]})
        total, at_points = (logs * counts).sum(axis=-1), values | {theta: points}
        if problem.observed_count:
            censored_count = problem.sample_size - problem.observed_count
            total = total + censored_count * distribution.compute_log_mass(data[-1], np.inf, at_points)
        for datum in values[x] if problem.withdrawal_count else ():
            total = total + problem.withdrawal_count * distribution.compute_log_mass(datum, np.inf, at_points)
        for record in values[x][:-1] if problem.records else ():
            tail = (record, np.inf) if problem.records == "upper" else (-np.inf, record)
            log_mass = distribution.compute_log_mass(*tail, at_points)
            total = np.where(np.isneginf(log_mass), -np.inf, total - log_mass)
        if problem.censored_side:
            interval = sorted([values[bound], problem.censored_side * np.inf])
            total = total + distribution.compute_log_mass(*interval, at_points)
        return total

    return compute_log_likelihood


def _get_breakpoints(problem: Problem, values: Values) -> np.ndarray:
    """Return the prior's breakpoints, the likelihood's, and the zeros of the targets, within the prior's support."""
    points = [
        *problem.prior.get_breakpoints(values),
        0,
        *{sp.log(theta): [1], 2 * theta + 1: [-0.5]}.get(problem.target, []),
    ]
    if problem.likelihood.has_kinks:
        points += [*np.atleast_1d(values[x]), values[bound]]
    return np.unique(np.clip(np.array(points, Real), *problem.prior.get_support(values)))


def build_posterior(problem: Problem, values: Values) -> Posterior:
    prior, log_likelihood = problem.prior, _build_log_likelihood(problem, values)
    atoms = [(point, mass + log_likelihood(np.array([point]))[0]) for point, mass in prior.get_atoms(values)]
    posterior = Posterior(
        lambda points: prior.compute_log_density(points, values) + log_likelihood(points),
        _get_breakpoints(problem, values),
        [atom for atom in atoms if atom[1] > -np.inf],
        values,
        problem.target,
        problem.inverse,
    )
    if not posterior.log_total > -np.inf:
        raise OracleError("the data are impossible")
    return posterior


def _minimize(objective: ArrayFunction, grid: np.ndarray) -> tuple[Real, Real]:
    """Return the minimiser and the minimum, after refining the lowest local minima on `grid`."""
    heights = objective(grid)
    padded = np.concatenate([[np.inf], heights, [np.inf]])
    (minima,) = np.nonzero((heights < padded[:-2]) & (heights <= padded[2:]))
    minima = minima[np.argsort(heights[minima], kind="stable")[:4]]
    if not minima.size:
        raise OracleError("the objective is nowhere finite")
    centres, rows = grid[minima], np.arange(len(minima))
    radii = np.maximum(centres - grid[np.maximum(minima - 1, 0)], grid[np.minimum(minima + 1, len(grid) - 1)] - centres)
    for _ in range(10):
        points = np.clip(centres[:, None] + radii[:, None] * np.linspace(-1, 1, 17), grid[0], grid[-1])
        heights = objective(points.ravel()).reshape(points.shape)
        centres, radii = points[rows, heights.argmin(axis=1)], radii / 8
    best = heights.min(axis=1).argmin()
    return centres[best], heights[best].min()


def _thin_grid(points: np.ndarray, exact_points: np.ndarray) -> np.ndarray:
    """Return `exact_points`, and those `points` that are distinct from them and from each other to 6 digits."""
    exact_points = exact_points[np.isfinite(exact_points)]
    points = np.unique(points[abs(points) < 1e100])
    points = points[np.diff(points, prepend=-np.inf) > 1e-6 * abs(points) + 1e-12]
    is_distinct = ~np.isclose(points[:, None], exact_points, 1e-6, 1e-12).any(axis=1)
    return np.unique(np.append(points[is_distinct], exact_points))


def _compute_quantile(posterior: Posterior, level: float) -> Expected:
    grid = np.unique(np.append(posterior.apply_target(posterior.grid), posterior.atom_targets))
    grid = grid[np.isfinite(grid)]
    for _ in range(7):
        index = np.clip(np.sum(posterior.compute_tail(grid, 1) > 1 - level), 1, len(grid) - 1)
        grid = np.linspace(grid[index - 1], grid[index], 33)

    def is_quantile(found: float) -> bool:
        if not np.isfinite(found):
            return False
        slack = TOLERANCE * abs(found) + 1e-13
        below, above = posterior.compute_tail(found - slack, -1), posterior.compute_tail(found + slack, 1)
        return bool(below[0] <= level + 1e-8 and above[0] <= 1 - level + 1e-8)

    return Expected(grid[16], is_quantile)


def _compute_variance(problem: Problem, posterior: Posterior) -> Expected:
    mean, square = posterior.compute_mean(problem.target), posterior.compute_mean(problem.target**2)
    return Expected(square - mean**2, scale=square) if np.isfinite(square) else _DIVERGENT


def _compute_finite_mean(posterior: Posterior, expr: sp.Expr) -> Real:
    if not np.isfinite(mean := posterior.compute_mean(expr)):
        raise OracleError("the expected loss diverges")
    return mean


def _minimize_jump_loss(loss: JumpLoss, posterior: Posterior) -> tuple[Expected, Real]:
    """Return the decision, and its expected loss as `JumpLoss.compute_expected_loss` defines it."""
    mean = _compute_finite_mean(posterior, posterior.target) if loss.power else 0
    shifts = Real(posterior.values[catalog.width]) * np.array([[-1], [0], [1]])
    centres = np.append(posterior.apply_target(posterior.breakpoints), posterior.values[catalog.threshold])
    corners = np.clip(np.append(centres + shifts, mean), *posterior.target_range)
    grid = np.clip(posterior.apply_target(posterior.grid) + shifts, *posterior.target_range)
    decision, minimum = _minimize(
        lambda decisions: loss.compute_expected_loss(posterior, decisions, mean), _thin_grid(grid.ravel(), corners)
    )

    def is_minimizer(found: float) -> bool:
        if not np.isfinite(found):
            return False
        nearby = np.append(corners[np.isclose(corners, found, ATOM_TOLERANCE, 1e-14)], found)
        nearby = np.clip(nearby, *posterior.target_range)
        excess = loss.compute_expected_loss(posterior, nearby, mean).min() - minimum
        return bool(np.isclose(nearby[-1], found) and excess <= 1e-9 * (posterior.values[catalog.cost] + minimum))

    return Expected(decision, is_minimizer), minimum


def _get_level(problem: Problem, posterior: Posterior) -> float:
    return 0.5 if problem.loss == "absolute" else posterior.values[catalog.q]


def _compute_estimator(problem: Problem, posterior: Posterior) -> Expected:
    target, loss = problem.target, problem.loss
    if isinstance(loss, JumpLoss):
        return _minimize_jump_loss(loss, posterior)[0]
    if loss in ("absolute", "quantile(q)"):
        return _compute_quantile(posterior, _get_level(problem, posterior))
    if loss == "relative":
        return Expected(_compute_finite_mean(posterior, 1 / target) / _compute_finite_mean(posterior, target**-2))
    if loss == "stein":
        return Expected(1 / _compute_finite_mean(posterior, 1 / target))
    if loss == "linex(c)":
        mean = posterior.compute_mean(sp.exp(-catalog.asymmetry * target))
        return Expected(-np.log(mean) / posterior.values[catalog.asymmetry] if np.isfinite(mean) else None, scale=10)
    mean = posterior.compute_mean(target)
    return Expected(mean if np.isfinite(mean) else None, scale=10 * (posterior.target_range[0] < 0))


def _compute_posterior_risk(problem: Problem, posterior: Posterior) -> Expected:
    if problem.loss == "squared":
        return _compute_variance(problem, posterior)
    if isinstance(problem.loss, JumpLoss):
        minimum = _minimize_jump_loss(problem.loss, posterior)[1]
        variance = _compute_variance(problem, posterior) if problem.loss.power == 2 else Expected(0)
        return variance if variance.value is None else Expected(minimum + variance.value, scale=variance.scale + 10)
    level, mean = _get_level(problem, posterior), _compute_finite_mean(posterior, problem.target)
    risk = compute_pinball_loss(posterior, np.array([_compute_quantile(posterior, level).value]), mean, level)[0]
    return Expected(risk * (2 if problem.loss == "absolute" else 1), scale=10 * abs(mean))


def _compute_density(problem: Problem, posterior: Posterior) -> Expected:
    point = np.array([posterior.values[theta]], Real)
    if np.isclose(point, posterior.breakpoints).any():
        raise OracleError("the density is not defined at a breakpoint")
    return Expected(np.exp(posterior.log_kernel(point)[0] - posterior.log_total))


def _compute_evidence_ratio(
    problem: Problem, values: Values, numerator: list[float], denominator: list[float]
) -> Expected:
    logs = [build_posterior(problem, values | {x: data}).log_total for data in (numerator, denominator)]
    return Expected(np.exp(logs[0] - logs[1]))


def _compute_predictive(problem: Problem, posterior: Posterior) -> Expected:
    data = list(np.atleast_1d(posterior.values[x]))
    return _compute_evidence_ratio(problem, posterior.values, [*data, posterior.values[x_new]], data)


def _maximize(log_height: ArrayFunction, breakpoints: np.ndarray) -> Expected:
    def compute_depth(points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(-log_height(points), nan=np.inf, posinf=np.inf, neginf=-np.inf)

    corners = breakpoints[np.isfinite(breakpoints)]
    offsets = np.append(np.geomspace(1e-11, 1e5, 400), np.linspace(0, 20, 400))
    grid = np.clip(corners[:, None] + np.append(-offsets, offsets), breakpoints[0], breakpoints[-1])
    point, depth = _minimize(compute_depth, _thin_grid(grid.ravel(), corners))
    if (
        compute_depth(np.clip(np.array([-1e5, 1e5], Real), *breakpoints[[0, -1]]))[np.isinf(breakpoints[[0, -1]])].min(
            initial=np.inf
        )
        < depth + 1e-6
    ):
        raise OracleError("the maximum is approached at infinity")

    def is_maximizer(found: float) -> bool:
        nearby = np.clip(Real(found) * (1 + np.array([-1e-12, 0, 1e-12])), breakpoints[0], breakpoints[-1])
        is_near_end = np.isclose(found, corners, 0, 1e-12).any() and abs(found - point) < 1e-7
        return is_near_end or bool(np.isclose(nearby[1], found) and compute_depth(nearby).min() <= depth + 1e-10)

    return Expected(point, is_maximizer)


def _compute_mode(problem: Problem, posterior: Posterior) -> Expected:
    if posterior.atoms.size:
        return Expected(posterior.atoms[posterior.atom_masses.argmax()])
    return _maximize(posterior.log_kernel, posterior.breakpoints)


def _compute_ml(problem: Problem, values: Values) -> Expected:
    log_likelihood, atoms = _build_log_likelihood(problem, values), [a for a, _ in problem.prior.get_atoms(values)]
    breakpoints = _get_breakpoints(problem, values)

    def compute_log_height(points: np.ndarray) -> np.ndarray:
        is_allowed = (problem.prior.compute_log_density(points, values) > -np.inf) | np.isin(points, atoms)
        return np.where(is_allowed, log_likelihood(points), -np.inf)

    return _maximize(compute_log_height, breakpoints)


_QUANTITIES: dict[str, Callable[[Problem, Posterior], Expected]] = {
    "estimator": _compute_estimator,
    "posterior_risk": _compute_posterior_risk,
    "posterior_variance": _compute_variance,
    "cdf": lambda _, posterior: Expected(1 - posterior.compute_tail(posterior.values[t], 1)[0], scale=20),
    "probability": lambda _, posterior: Expected(posterior.compute_tail(posterior.values[t], 1)[0], scale=20),
    "quantile": lambda _, posterior: _compute_quantile(posterior, posterior.values[catalog.q]),
    "posterior": _compute_density,
    "marginal": lambda problem, posterior: _compute_evidence_ratio(problem, posterior.values, posterior.values[x], []),
    "predictive": _compute_predictive,
    "mode": _compute_mode,
}


@np.errstate(all="ignore")
def compute_truth(problem: Problem, values: Values) -> Expected:
    """Return the truth, or raise `Unsure` if the quadrature cannot establish it."""
    if problem.quantity == "ml":
        return _compute_ml(problem, values)
    posterior = build_posterior(problem, values)
    if posterior.log_total == np.inf:
        if problem.quantity == "mode":
            raise OracleError("a mode needs no normaliser")
        return Expected(None)
    return _QUANTITIES[problem.quantity](problem, posterior)
