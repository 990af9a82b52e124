"""Reuse of a density's values: on the panels that were evaluated, and between their nodes where it is expensive.

The logarithm of a posterior is close to a polynomial on panels far wider than those that resolve the posterior itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayes_sym.numeric.evaluation.log_scale import Array, SignedLog
from bayes_sym.numeric.integration.interval_transform import Rays
from bayes_sym.numeric.integration.quadrature import RowFunction
from bayes_sym.numeric.integration.quadrature_rules import NODE_COUNT, TO_COEFFICIENTS

MIN_RELATIVE_WIDTH = 1e-6
"""Floats do not locate the points of a narrower panel."""


def find_rays(rays: Rays, points: Array) -> Array:
    """Return the index of the ray that contains each of `points`; `rays` are those of one row."""
    starts = np.where(rays.span * rays.rate > 0, rays.anchor + rays.span, np.where(rays.rate > 0, -np.inf, rays.anchor))
    return np.maximum(np.searchsorted(starts, points, side="right") - 1, 0)


class _Interpolants(NamedTuple):
    """Disjoint panels from `lo` to `hi`, on which the logarithm is a series in the log distance from the anchor."""

    lo: Array
    hi: Array
    base: Array
    """The node that is nearest to the anchor."""
    base_residual: Array
    base_offset: Array
    width: Array
    sign: Array
    coefficients: Array


class DensityCache:
    """The values of a function of one row. With a `tolerance`, a logarithm that is resolved to it is interpolated."""

    def __init__(self, tolerance: float | None) -> None:
        self._tolerance = tolerance
        self._values: dict[bytes, Array] = {}
        self._interpolants: _Interpolants | None = None

    def evaluate_panels(self, function: RowFunction, rays: Rays, points: Array, residuals: Array) -> SignedLog:
        """Return `function` at the nodes of panels on `rays`, each of which is computed only once."""
        keys = [panel.tobytes() for panel in np.hstack([points, residuals])]
        if new := [k for k, key in enumerate(keys) if key not in self._values]:
            sign, log, is_computed = self._evaluate_rows(function, points[new], residuals[new])
            self._values.update(zip((keys[k] for k in new), np.stack([sign, log], axis=1), strict=True))
            if self._tolerance is not None and is_computed.any():
                computed = (array[is_computed] for array in (points[new], residuals[new], sign, log))
                self._add_interpolants(rays, self._tolerance, *computed)
        return tuple(np.array([self._values[key] for key in keys]).swapaxes(0, 1))

    def evaluate_points(self, function: RowFunction, points: Array, residuals: Array) -> SignedLog:
        """Return `function` at a column of any `points`, without storing the values."""
        return self._evaluate_rows(function, points, residuals)[:2]

    def _evaluate_rows(self, function: RowFunction, points: Array, residuals: Array) -> tuple[Array, Array, Array]:
        """Return the signs, the logarithms, and the mask of the rows of `points` that no interpolant covers."""
        sign, log, is_computed = np.ones(points.shape), np.empty(points.shape), np.ones(len(points), bool)
        if (known := self._interpolants) is not None:
            index = np.maximum(np.searchsorted(known.lo, points[:, points.shape[1] // 2], side="right") - 1, 0)
            is_computed = ~((points.min(axis=1) >= known.lo[index]) & (points.max(axis=1) <= known.hi[index]))
            if len(rows := (~is_computed).nonzero()[0]):
                *_, base, base_residual, offset, width, sign[rows], series = (a[index[rows], None] for a in known)
                along = np.log1p(((points[rows] - base) + (residuals[rows] - base_residual)) / offset)
                log[rows] = _evaluate_series(series, 2 * along / width - 1)
        if len(rows := is_computed.nonzero()[0]):
            sign[rows], log[rows] = function(np.zeros(len(rows), int), points[rows], residuals[rows])
        return sign, log, is_computed

    def _add_interpolants(self, rays: Rays, tolerance: float, *panels: Array) -> None:
        """Store those of `panels` (points, residuals, signs and logarithms) on which the logarithm is resolved."""
        ray = find_rays(rays, panels[0][:, NODE_COUNT // 2])
        points, residuals, sign, log = (np.where(rays.rate[ray, None] > 0, a, a[:, ::-1]) for a in panels)
        offset = (points[:, 0] - rays.anchor[ray]) + residuals[:, 0]
        width = np.log1p(((points[:, -1] - points[:, 0]) + (residuals[:, -1] - residuals[:, 0])) / offset)
        peak = log.max(axis=1)
        coefficients = (log - peak[:, None]) @ TO_COEFFICIENTS
        is_resolved = abs(coefficients[:, -3:]).sum(axis=1) < tolerance + 2e-15 * abs(peak)
        coefficients[:, 0] += peak
        lo, hi = points.min(axis=1), points.max(axis=1)
        is_resolved &= (sign == sign[:, :1]).all(axis=1) & (hi - lo > MIN_RELATIVE_WIDTH * abs(hi))
        if is_resolved.any():
            lo, hi = lo - 1e-15 * abs(lo), hi + 1e-15 * abs(hi)  # the ends of a part of the panel may round outwards
            columns = (lo, hi, points[:, 0], residuals[:, 0], offset, width, sign[:, 0], coefficients)
            merged = [column[is_resolved] for column in columns]
            if self._interpolants is not None:
                merged = [np.concatenate(pair) for pair in zip(self._interpolants, merged, strict=True)]
            order = np.argsort(merged[0])
            self._interpolants = _Interpolants(*(column[order] for column in merged))


def _evaluate_series(coefficients: Array, x: Array) -> Array:
    """Return the Chebyshev series along the last axis of `coefficients` at `x`, by Clenshaw's recurrence."""
    latest, earlier, twice = coefficients[..., -1], 0.0, 2 * x
    for order in range(NODE_COUNT - 2, 0, -1):
        latest, earlier = twice * latest - earlier + coefficients[..., order], latest
    return x * latest - earlier + coefficients[..., 0]
