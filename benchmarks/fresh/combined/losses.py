"""Typed losses with jumps, and their posterior expectations.

Each cost is charged on an open set, so the expected loss is lower semicontinuous and attains its minimum.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp

from benchmarks.fresh.combined.catalog import cost, threshold, width
from benchmarks.fresh.combined.posterior import Posterior
from benchmarks.fresh.problems import d

g = sp.Symbol("_target")


class Jump(NamedTuple):
    conditions: tuple[sp.Basic, ...]
    """The cost is charged where all of these hold."""
    compute_probability: Callable[[Posterior, np.ndarray, float, float], np.ndarray]
    """Maps the posterior, the decisions, the threshold and the width to the probability of the charge."""


def _compute_miss_probability(posterior: Posterior, decisions: np.ndarray, radius: float) -> np.ndarray:
    return posterior.compute_tail(decisions - radius, -1) + posterior.compute_tail(decisions + radius, 1)


WINDOW = Jump((abs(g - d) > width,), lambda p, ds, c, delta: _compute_miss_probability(p, ds, delta))
JUMPS = [
    Jump((d > threshold,), lambda p, ds, c, delta: ds > c),
    Jump((d < threshold,), lambda p, ds, c, delta: ds < c),
    Jump((sp.Ne(d, threshold),), lambda p, ds, c, delta: ds != c),
    Jump((abs(d - threshold) > 0,), lambda p, ds, c, delta: ds != c),
    Jump((abs(d - threshold) > width,), lambda p, ds, c, delta: (ds < c - delta) | (ds > c + delta)),
    WINDOW,
    Jump((g - d > width,), lambda p, ds, c, delta: p.compute_tail(ds + delta, 1)),
    Jump((d > g,), lambda p, ds, c, delta: p.compute_tail(ds, -1)),
    Jump((sp.Ne(g, d),), lambda p, ds, c, delta: _compute_miss_probability(p, ds, 0)),
    Jump((g > threshold, d < threshold), lambda p, ds, c, delta: p.compute_tail(c, 1) * (ds < c)),
]


class JumpLoss(NamedTuple):
    power: int
    """The exponent of |g - d| in the continuous term; 0 if there is none."""
    jump: Jump

    def build_formula(self, target: sp.Expr, indicator: Callable[[sp.Basic], sp.Expr]) -> sp.Expr:
        charge = cost * sp.Mul(*(indicator(condition.xreplace({g: target})) for condition in self.jump.conditions))
        return charge + [0, abs(target - d), (target - d) ** 2][self.power]

    def compute_expected_loss(self, posterior: Posterior, decisions: np.ndarray, mean: float) -> np.ndarray:
        """Return the posterior expected loss of each decision, less the variance if `power` is 2."""
        values = posterior.values
        constants = (np.longdouble(values.get(symbol, 0)) for symbol in (threshold, width))
        charge = values[cost] * self.jump.compute_probability(posterior, decisions, *constants)
        if self.power == 1:
            return charge + compute_pinball_loss(posterior, decisions, mean, 0.5) * 2
        return charge + (decisions - mean) ** 2 if self.power else charge


def compute_pinball_loss(posterior: Posterior, decisions: np.ndarray, mean: float, level: float) -> np.ndarray:
    shortfall = decisions * posterior.compute_tail(decisions, -1)
    return level * (mean - decisions) + shortfall - posterior.compute_partial_mean(posterior.target, decisions, -1)
