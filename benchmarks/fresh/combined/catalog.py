"""The constants, priors and likelihoods from which a problem is drawn."""

from typing import NamedTuple

import sympy as sp
from sympy import oo, sqrt

from benchmarks.fresh import families as f
from benchmarks.fresh.combined.distributions import (
    VARIABLE,
    Call,
    Distribution,
    Hierarchy,
    Mixture,
    Point,
    build_named,
    build_typed,
)
from benchmarks.fresh.problems import theta

latent = sp.Symbol("u")


class Constant(NamedTuple):
    ordinary_values: list[float]
    extreme_values: list[float]
    dimension: int | str
    """The power of the unit of theta in the constant's unit, or "data" or "loss" for the unit of those."""


CONSTANTS: dict[sp.Symbol, Constant] = {}


def _declare(names: str, ordinary: list[float], extreme: list[float], dimension: int | str = 0) -> list[sp.Symbol]:
    symbols = sp.symbols(names, seq=True)
    CONSTANTS.update(dict.fromkeys(symbols, Constant(ordinary, extreme, dimension)))
    return symbols


# The two components of a mixture are keys of a dictionary, so a2, h2 and rate2 share no value with a, h and rate.
a, b, b2 = _declare("a b b2", [1.5, 2, 3, 4], [0.5, 0.7, 1, 1, 25])
(a2,) = _declare("a2", [2.5, 5, 6], [0.6, 20])
h, s = _declare("h s", [0.5, 1, 2, 3], [0.1, 20], 1)
(h2,) = _declare("h2", [0.25, 1.5, 4], [0.05, 10], 1)
rate, exposure = _declare("lam e1", [0.5, 1, 2], [0.05, 10], -1)
(rate2,) = _declare("lam2", [0.25, 3], [0.1, 20], -1)
mu, mu2 = _declare("mu mu2", [-1.5, 0, 0.5, 2], [-6, 12], 1)
w, w2, q = _declare("w w2 q", [0.25, 0.5, 0.7], [0.02, 0.95])
(lo,) = _declare("lo", [0.5, 1], [0.01, 1.4], 1)
(hi,) = _declare("hi", [3, 5], [2, 100], 1)
(atom,) = _declare("t0", [1.5], [1.75], 1)
(p1,) = _declare("p1", [0.1, 0.25], [0.01, 0.45])
(p2,) = _declare("p2", [0.6, 0.75], [0.55, 0.99])
(k,) = _declare("k", [2, 3], [0.5, 1.5, 8])
(m,) = _declare("m", [3, 5, 10], [2, 40])
(x_min,) = _declare("xlo", [0.25, 0.5], [0.01, 1], "data")
(x_max,) = _declare("xhi", [3, 5], [2, 60], "data")
(cost,) = _declare("k0", [0.1, 0.5, 1, 2], [0.01, 10], "loss")
(width,) = _declare("delta", [0.1, 0.25, 0.5], [0.02, 2], 1)
(threshold,) = _declare("c", [0, 0, 0.5, 1], [-1, 0.3, 2], 1)
(asymmetry,) = _declare("c1", [-0.5, 0.5, 1], [-2, 3], -1)

RANGES = {"unit": (0, 1), "positive": (0, oo), "real": (-oo, oo)}
_BETA, _GAMMA, _NORMAL = build_named(f.Beta, a, b), build_named(f.Gamma, a, rate), build_named(f.NormalBySd, mu, h)
_FLAT_LINE, _SCALE_INVARIANT = build_typed(1, -oo, oo, Call("Flat")), build_typed(1 / VARIABLE, 0, oo)

# fmt: off
PRIORS = {
    "unit": [_BETA, _BETA, _BETA, build_named(f.Uniform, 0, 1)],
    "positive": [*[_GAMMA] * 4, build_named(f.InverseGamma, a, h), build_named(f.Exponential, rate),
                 build_named(f.Pareto, a, lo), build_named(f.Uniform, 0, hi)],
    "real": [*[_NORMAL] * 6, build_named(f.Laplace, mu, h), build_named(f.Cauchy, mu, h),
             build_named(f.Uniform, -hi, hi)],
}
SECOND_COMPONENTS = {
    "unit": [build_named(f.Beta, a2, b2), build_named(f.Beta, a2, b2), Point(sp.S.Half)],
    "positive": [build_named(f.Gamma, a2, rate2), build_named(f.Exponential, rate2), Point(atom)],
    "real": [build_named(f.NormalBySd, mu2, h2), build_named(f.NormalBySd, mu2, h2), Point(sp.S.Zero), Point(atom)],
}
PRIOR_BOUNDS = {
    "unit": [(p1, p2), (0, p2), (p1, 1)],
    "positive": [(lo, oo), (0, hi), (lo, hi)],
    "real": [(lo, oo), (-oo, lo), (-lo, hi), (lo, hi)],
}
IMPROPER_PRIORS = {
    "unit": [build_typed(1 / VARIABLE / (1 - VARIABLE), 0, 1), build_typed(1 / VARIABLE, 0, 1)],
    "positive": [build_typed(1, 0, oo, Call("Flat", (sp.S.Zero, oo))), build_typed(1, 0, oo, Call("Flat")),
                 _SCALE_INVARIANT, build_typed(1 / sqrt(VARIABLE), 0, oo)],
    "real": [_FLAT_LINE, _FLAT_LINE, build_typed(1, 0, oo, Call("Flat", (sp.S.Zero, oo)))],
}
HYPERPRIORS = {
    "unit": [(Hierarchy(build_named(f.Bernoulli, w), build_named(f.Beta, a + latent, b)),
              Mixture(build_named(f.Beta, a + 1, b), _BETA, w))],
    "positive": [(Hierarchy(build_named(f.Gamma, a2, h), build_named(f.Gamma, a, latent)),
                  build_typed(VARIABLE**(a - 1) * (h + VARIABLE)**(-a - a2), 0, oo))],
    "real": [*[(Hierarchy(_NORMAL, build_named(f.NormalBySd, latent, h2)),
                build_named(f.Normal, mu, h**2 + h2**2))] * 3,
             (Hierarchy(build_named(f.InverseGamma, a, h**2), build_named(f.Normal, 0, latent)),
              build_typed((2 * h**2 + VARIABLE**2)**(-a - sp.S.Half), -oo, oo))],
}
"""Each hierarchy above theta, with the marginal prior of theta."""
IMPROPER_HYPERPRIORS = {
    "positive": [(Hierarchy(_SCALE_INVARIANT, build_named(f.Gamma, a, latent)), _SCALE_INVARIANT)],
    "real": [(Hierarchy(_FLAT_LINE, build_named(f.NormalBySd, latent, h2)), _FLAT_LINE)],
}
# fmt: on


class Likelihood(NamedTuple):
    space: str
    distribution: Distribution
    data_dimension: int | None = None
    """The power of the unit of theta in the unit of x; None if the units cannot be rescaled."""
    jeffreys: sp.Expr | None = None
    bounds: tuple[tuple[sp.Expr, sp.Expr], ...] = ()
    """The intervals to which x may be truncated."""
    second_components: tuple[Distribution, ...] = ()
    """The distributions with which it may be mixed."""
    hierarchy: Hierarchy | None = None
    """The statements whose marginal is `distribution`, if a latent variable lies between theta and x."""
    has_kinks: bool = False
    """Whether the likelihood is not smooth where theta equals an observation."""


_SCALE, _POSITIVE_BOUNDS = 1 / VARIABLE, ((0, x_max), (x_min, oo), (x_min, x_max))
# fmt: off
LIKELIHOODS = [
    *[Likelihood("unit", build_named(f.Binomial, m, theta), None, 1 / sqrt(VARIABLE) / sqrt(1 - VARIABLE), ((1, m),),
                 (build_named(f.Binomial, m, sp.S.Half), build_named(f.Binomial, m, 1 - theta)))] * 4,
    Likelihood("unit", build_named(f.Failures, theta), None, 1 / VARIABLE / sqrt(1 - VARIABLE), ((0, m),)),
    *[Likelihood("positive", build_named(f.Poisson, theta), None, 1 / sqrt(VARIABLE), ((1, oo),),
                 (build_named(f.Poisson, 2 * theta), build_named(f.Poisson, k)))] * 2,
    Likelihood("positive", build_named(f.Poisson, exposure * theta), 0, 1 / sqrt(VARIABLE), ((1, oo),)),
    *[Likelihood("positive", build_named(f.Exponential, theta), -1, _SCALE, _POSITIVE_BOUNDS,
                 (build_named(f.Exponential, 2 * theta), build_named(f.Exponential, s)))] * 3,
    Likelihood("positive", build_named(f.ExponentialByScale, theta), 1, _SCALE, _POSITIVE_BOUNDS),
    Likelihood("positive", build_named(f.Gamma, k, theta), -1, _SCALE),
    Likelihood("positive", build_named(f.Rayleigh, theta), 1, _SCALE),
    Likelihood("positive", build_named(f.NormalByPrecision, 0, theta), None, _SCALE, ((0, oo),)),
    Likelihood("positive", build_named(f.Uniform, 0, theta), 1, has_kinks=True),
    *[Likelihood("real", build_named(f.NormalBySd, theta, s), 1, sp.S.One, ((0, oo), (-oo, x_max), (-x_min, x_max)),
                 (build_named(f.NormalBySd, theta, 3 * s), build_named(f.NormalBySd, -theta, s),
                  build_named(f.NormalBySd, 0, s)))] * 6,
    Likelihood("real", build_named(f.Laplace, theta, s), 1, has_kinks=True),
    Likelihood("real", build_named(f.Cauchy, theta, s), 1, sp.S.One),
]
LATENT_LIKELIHOODS = [
    Likelihood("unit", build_named(f.Binomial, m, w2 * theta),
               hierarchy=Hierarchy(build_named(f.Binomial, m, theta), build_named(f.Binomial, latent, w2))),
    Likelihood("positive", build_named(f.Poisson, w2 * theta),
               hierarchy=Hierarchy(build_named(f.Poisson, theta), build_named(f.Binomial, latent, w2))),
    Likelihood("positive", build_named(f.NegativeBinomial, k, theta / (1 + theta)),
               hierarchy=Hierarchy(build_named(f.Gamma, k, theta), build_named(f.Poisson, latent))),
    Likelihood("positive", build_named(f.Lomax, k, theta), 1,
               hierarchy=Hierarchy(build_named(f.Gamma, k, theta), build_named(f.Exponential, latent))),
    *[Likelihood("real", build_named(f.Normal, theta, h2**2 + s**2), 1,
                 hierarchy=Hierarchy(build_named(f.NormalBySd, theta, h2), build_named(f.NormalBySd, latent, s)))] * 3,
]
# fmt: on
