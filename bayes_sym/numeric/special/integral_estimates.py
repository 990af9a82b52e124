"""U(a, b, z) and D_ν(z) on arrays, from their integrals over u = log t by the trapezoid rule in asinh(u − mode)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from bayes_sym.numeric.evaluation import error_bounds as bounds
from bayes_sym.numeric.evaluation.error_bounds import EXACT, Estimate, add, multiply, negate
from bayes_sym.numeric.evaluation.log_scale import Array

STEP = 1 / 64
NODE_BLOCKS = np.arange(-512, 384).reshape(-1, 32) * STEP


def _integrate_exponential(
    coefficients: Sequence[Estimate], compute_basis: Callable[[Array], Sequence[Array]], mode: Array, curvature: Array
) -> Estimate:
    """Return the integral over u of exp(Σ coefficient · basis(u)), which has a single maximum, at `mode`."""
    roundoff, width = bounds.get_roundoff(mode.dtype), 1 / np.sqrt(np.maximum(curvature, 1))
    scale = sum(c.value * basis for c, basis in zip(coefficients, compute_basis(mode), strict=True))
    total = coarse_total = error = 0 * scale
    for block in NODE_BLOCKS:
        nodes = block.astype(mode.dtype).reshape(-1, *[1] * mode.ndim)
        pairs = list(zip(coefficients, compute_basis(np.minimum(mode + width * np.sinh(nodes), 300)), strict=True))
        terms = np.exp(sum(c.value * basis for c, basis in pairs) - scale) * np.cosh(nodes) * width * STEP
        log_error = sum((c.error + 4 * roundoff * abs(c.value)) * abs(basis) for c, basis in pairs)
        total, coarse_total = total + terms.sum(axis=0), coarse_total + 2 * terms[::2].sum(axis=0)
        error = error + (terms * (log_error + 16 * roundoff)).sum(axis=0)
        if block[0] == NODE_BLOCKS[0, 0] or block[-1] == NODE_BLOCKS[-1, -1]:  # the tails must be negligible
            error = error + 1e3 * terms[0 if block[0] < 0 else -1]
    return Estimate(total, error + abs(total - coarse_total), scale)


def _drop_sign(number: Estimate) -> Estimate:
    """Return |`number`|, which spares invalid entries the slow arithmetic on NaN in extended precision."""
    return number._replace(value=abs(number.value))


def integrate_tricomi(a: Estimate, b: Estimate, z: Estimate) -> Estimate:
    """Return Γ(a) U(a, b, z), for positive `a` and `z`."""
    is_valid, a, z = (a.value > 0) & (z.value > 0), _drop_sign(a), _drop_sign(z)
    tilt = b.value - 1 - z.value
    root = np.sqrt(tilt * tilt + 4 * a.value * z.value)
    t = np.where(tilt > 0, (tilt + root) / (2 * z.value), 2 * a.value / (root - tilt))
    excess = add(add(b, negate(a)), Estimate(t.dtype.type(-1), EXACT))
    curvature = z.value * t + abs(excess.value) * t / (1 + t) ** 2
    integral = _integrate_exponential(
        [a, excess, negate(z)], lambda u: (u, np.logaddexp(0, u), np.exp(u)), np.log(t), curvature
    )
    return bounds.require_where(is_valid, integral)


def integrate_parabolic_cylinder(a: Estimate, z: Estimate) -> Estimate:
    """Return Γ(a) D₋ₐ(z), for a positive `a`."""
    is_valid, a = a.value > 0, _drop_sign(a)
    root = np.sqrt(z.value * z.value + 4 * a.value)
    t = np.where(z.value < 0, (root - z.value) / 2, 2 * a.value / (root + z.value))
    integral = _integrate_exponential(
        [a, negate(z), Estimate(t.dtype.type(-0.5), 0.0)],
        lambda u: (u, np.exp(u), np.exp(2 * u)),
        np.log(t),
        t * t + a.value,
    )
    factor = bounds.exp(multiply(multiply(z, z), Estimate(t.dtype.type(-0.25), 0.0)))
    return bounds.require_where(is_valid, multiply(integral, factor))
