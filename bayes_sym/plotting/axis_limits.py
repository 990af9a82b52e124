"""Automatic axis limits: the interval that contains a density's mass, and the upper limit of the y-axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]
Window = tuple[float, float]

GRID_POINT_COUNT = 241
_OFFSETS = 10 ** np.linspace(-12, 15, 27 * 12 + 1)
_TAIL_PROBABILITY = 0.001


def find_mass_interval(log_density: Curve, lo: float, hi: float, is_integer: bool = False) -> Window | None:
    """Return an interval with nearly all the mass, at any scale, truncating heavy tails; None if there is no mass."""
    anchors = [end for end in (lo, hi) if np.isfinite(end)] or [0.0]
    center = anchors[0]
    for _ in range(8):
        xs = np.concatenate([anchor + side * _OFFSETS for anchor in {*anchors, center} for side in (-1, 1)])
        xs = np.unique(np.round(xs) if is_integer else xs)
        xs = xs[(xs >= lo) & (xs <= hi)] if is_integer else xs[(xs > lo) & (xs < hi)]
        logs = np.nan_to_num(log_density(xs), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        if len(xs) < 2 or not np.isfinite(logs).any():
            return None
        mass = np.exp(logs - logs.max()) * np.gradient(xs)
        levels = np.cumsum(mass) / mass.sum()
        first, lower, center, upper, last = xs[
            np.searchsorted(levels, [_TAIL_PROBABILITY, 0.25, 0.5, 0.75, 1 - _TAIL_PROBABILITY])
        ]
        if mass.max() < 0.1 * mass.sum():
            break
    max_distance = 4 * (upper - lower) + 3 * is_integer
    return max(first, lower - max_distance), min(last, upper + max_distance)


def extend_window(main: Window, others: Sequence[Window | None], lo: float, hi: float) -> Window:
    """Extend `main` toward `others` while it stays readable, and to `lo` or `hi` if that bound is close."""
    left, right = main
    span = right - left or 1.0
    for other in filter(None, others):
        if max(right, other[1]) - min(left, other[0]) <= 4 * span:
            left, right = min(left, other[0]), max(right, other[1])
        else:
            left, right = min(left, max(other[0], main[0] - span / 2)), max(right, min(other[1], main[1] + span / 2))
    span = right - left or 1.0
    return lo if left - lo < span / 3 else left - span / 25, hi if hi - right < span / 3 else right + span / 25


def build_grid(window: Window, jumps: Sequence[float] = ()) -> np.ndarray:
    """Return evenly spaced points in `window`, with extra points at its endpoints and on both sides of each jump."""
    left, right = window
    offsets = (right - left) * np.array([1e-7, 5e-4, 2e-3])
    xs = np.concatenate([np.linspace(left, right, GRID_POINT_COUNT)[1:-1], left + offsets, right - offsets])
    xs = np.concatenate([xs, *([jump - offsets[0], jump + offsets[0]] for jump in jumps)])
    return np.unique(xs[(xs > left) & (xs < right) & ~np.isin(xs, jumps)])


def choose_y_limit(ys: np.ndarray) -> float:
    """Return the maximum of `ys`, or a lower limit that keeps the curve readable if it diverges at an endpoint."""
    finite = ys[np.isfinite(ys)]
    if not len(finite):
        return 0.0
    upper_quantile = float(np.quantile(finite, 0.97))
    is_at_endpoint = finite.argmax() in (0, len(finite) - 1)
    return 1.5 * upper_quantile if is_at_endpoint and finite.max() > 3 * upper_quantile > 0 else float(finite.max())


def find_crossings(curves: Sequence[Curve], window: Window) -> list[float]:
    """Return the approximate x values in `window` at which two of `curves` cross."""
    xs = build_grid(window)
    ys = [curve(xs) for curve in curves]
    with np.errstate(invalid="ignore"):
        differences = [np.sign(np.round((a - b) / (abs(a) + abs(b)), 9)) for k, a in enumerate(ys) for b in ys[:k]]
    return sorted(float(x) for signs in differences for x in xs[1:][signs[1:] * signs[:-1] < 0])
