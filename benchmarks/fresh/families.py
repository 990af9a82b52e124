"""Textbook distributions: the input syntax and density of each, and its SciPy equivalent, which
verifies the density.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import stats
from sympy import Abs, exp, gamma, log, oo, pi, sqrt

HALF = sp.S.Half


class Family(NamedTuple):
    text: str
    density: Callable[..., sp.Expr]
    support: Callable[..., tuple[Any, Any]]
    scipy: Callable[..., Any]
    is_discrete: bool = False
    has_cusp: bool = False
    """Whether the density is nonsmooth at its first argument, or the posterior may have a second mode there."""


def _make_fixed_support(lo, hi):
    return lambda *_: (lo, hi)


def _build_binomial_coefficient(n, k):
    return sp.factorial(n) / (sp.factorial(k) * sp.factorial(n - k))


UNIT, POSITIVE, REAL = _make_fixed_support(0, 1), _make_fixed_support(0, oo), _make_fixed_support(-oo, oo)

Beta = Family(
    "Beta({}, {})",
    lambda v, a, b: gamma(a + b) / gamma(a) / gamma(b) * v ** (a - 1) * (1 - v) ** (b - 1),
    UNIT,
    stats.beta,
)
BetaPrime = Family(
    "BetaPrime({}, {})",
    lambda v, a, b: gamma(a + b) / gamma(a) / gamma(b) * v ** (a - 1) * (1 + v) ** (-a - b),
    POSITIVE,
    stats.betaprime,
)
Gamma = Family(
    "Gamma({}, rate={})",
    lambda v, a, b: b**a / gamma(a) * v ** (a - 1) * exp(-b * v),
    POSITIVE,
    lambda a, b: stats.gamma(a, scale=1 / b),
)
GammaByScale = Family(
    "Gamma({}, scale={})",
    lambda v, a, s: s**-a / gamma(a) * v ** (a - 1) * exp(-v / s),
    POSITIVE,
    lambda a, s: stats.gamma(a, scale=s),
)
InverseGamma = Family(
    "InverseGamma({}, scale={})",
    lambda v, a, b: b**a / gamma(a) * v ** (-a - 1) * exp(-b / v),
    POSITIVE,
    lambda a, b: stats.invgamma(a, scale=b),
)
Exponential = Family("Exponential(rate={})", lambda v, b: b * exp(-b * v), POSITIVE, lambda b: stats.expon(scale=1 / b))
ExponentialByScale = Family(
    "Exponential(scale={})", lambda v, s: exp(-v / s) / s, POSITIVE, lambda s: stats.expon(scale=s)
)
Shifted = Family(
    "density({1}*exp(-{1}*(x - {0})), {0}, oo)",
    lambda v, m, b: b * exp(-b * (v - m)),
    lambda m, b: (m, oo),
    lambda m, b: stats.expon(m, 1 / b),
)
Triangle = Family(
    "density(2*x/{0}^2, 0, {0})", lambda v, h: 2 * v / h**2, lambda h: (0, h), lambda h: stats.triang(1, scale=h)
)
Uniform = Family(
    "Uniform({}, {})",
    lambda v, lo, hi: sp.S.One / (hi - lo),
    lambda lo, hi: (lo, hi),
    lambda lo, hi: stats.uniform(lo, hi - lo),
)
Pareto = Family(
    "Pareto(shape={}, scale={})",
    lambda v, a, m: a * m**a * v ** (-a - 1),
    lambda a, m: (m, oo),
    lambda a, m: stats.pareto(a, scale=m),
)
Lomax = Family(
    "Lomax(shape={}, scale={})",
    lambda v, a, s: a / s * (1 + v / s) ** (-a - 1),
    POSITIVE,
    lambda a, s: stats.lomax(a, scale=s),
)
Weibull = Family(
    "Weibull(shape={}, scale={})",
    lambda v, k, s: k * s**-k * v ** (k - 1) * exp(-(v**k) / s**k),
    POSITIVE,
    lambda k, s: stats.weibull_min(k, scale=s),
)
Rayleigh = Family(
    "Rayleigh({})", lambda v, s: v / s**2 * exp(-(v**2) / (2 * s**2)), POSITIVE, lambda s: stats.rayleigh(scale=s)
)
HalfNormal = Family(
    "HalfNormal({})",
    lambda v, s: sqrt(2 / pi) / s * exp(-(v**2) / (2 * s**2)),
    POSITIVE,
    lambda s: stats.halfnorm(scale=s),
)
Maxwell = Family(
    "Maxwell({})",
    lambda v, s: sqrt(2 / pi) * v**2 / s**3 * exp(-(v**2) / (2 * s**2)),
    POSITIVE,
    lambda s: stats.maxwell(scale=s),
)
LogNormal = Family(
    "LogNormal({}, var={})",
    lambda v, m, w: exp(-((log(v) - m) ** 2) / (2 * w)) / (v * sqrt(2 * pi * w)),
    POSITIVE,
    lambda m, w: stats.lognorm(w**0.5, scale=np.exp(m)),
)
InverseGaussian = Family(
    "InverseGaussian({}, {})",
    lambda v, m, k: sqrt(k / (2 * pi)) * v ** (-3 * HALF) * exp(-k * (v / m - 1) ** 2 / (2 * v)),
    POSITIVE,
    lambda m, k: stats.invgauss(m / k, scale=k),
)
Normal = Family(
    "Normal({}, var={})",
    lambda v, m, w: exp(-((v - m) ** 2) / (2 * w)) / sqrt(2 * pi * w),
    REAL,
    lambda m, w: stats.norm(m, w**0.5),
)
NormalBySd = Family(
    "Normal({}, sd={})", lambda v, m, s: exp(-((v - m) ** 2) / (2 * s**2)) / (s * sqrt(2 * pi)), REAL, stats.norm
)
NormalByPrecision = Family(
    "Normal({}, precision={})",
    lambda v, m, p: sqrt(p / (2 * pi)) * exp(-p * (v - m) ** 2 / 2),
    REAL,
    lambda m, p: stats.norm(m, p**-0.5),
)
Laplace = Family("Laplace({}, {})", lambda v, m, s: exp(-Abs(v - m) / s) / (2 * s), REAL, stats.laplace, has_cusp=True)
Cauchy = Family("Cauchy({}, {})", lambda v, m, s: s / (pi * (s**2 + (v - m) ** 2)), REAL, stats.cauchy, has_cusp=True)
Bernoulli = Family("Bernoulli({})", lambda v, p: p**v * (1 - p) ** (1 - v), UNIT, stats.bernoulli, True)
Binomial = Family(
    "Binomial({}, {})",
    lambda v, n, p: _build_binomial_coefficient(n, v) * p**v * (1 - p) ** (n - v),
    lambda n, p: (0, n),
    lambda n, p: stats.binom(round(n), p),
    True,
)
Poisson = Family("Poisson({})", lambda v, m: m**v * exp(-m) / sp.factorial(v), POSITIVE, stats.poisson, True)
Failures = Family(
    "Geometric({}, start=0)", lambda v, p: p * (1 - p) ** v, POSITIVE, lambda p: stats.geom(p, loc=-1), True
)
Trials = Family(
    "Geometric({}, start=1)", lambda v, p: p * (1 - p) ** (v - 1), _make_fixed_support(1, oo), stats.geom, True
)
NegativeBinomial = Family(
    "NegativeBinomial({}, {})",
    lambda v, r, p: gamma(v + r) / gamma(r) / sp.factorial(v) * p**r * (1 - p) ** v,
    POSITIVE,
    stats.nbinom,
    True,
)

MOMENTS = {
    Poisson: lambda mean: (mean, mean),
    Gamma: lambda shape, rate: (shape / rate, shape / rate**2),
    GammaByScale: lambda shape, scale: (shape * scale, shape * scale**2),
    Exponential: lambda rate: (1 / rate, 1 / rate**2),
    ExponentialByScale: lambda scale: (scale, scale**2),
    Normal: lambda mean, variance: (mean, variance),
    NormalBySd: lambda mean, sd: (mean, sd**2),
    Uniform: lambda lo, hi: ((lo + hi) / 2, (hi - lo) ** 2 / 12),
    Laplace: lambda mean, scale: (mean, 2 * scale**2),
    NegativeBinomial: lambda r, p: (r * (1 - p) / p, r * (1 - p) / p**2),
    Failures: lambda p: ((1 - p) / p, (1 - p) / p**2),
    Rayleigh: lambda s: (s * sqrt(pi / 2), (2 - pi / 2) * s**2),
    Triangle: lambda h: (2 * h / 3, h**2 / 18),
    Shifted: lambda m, b: (m + 1 / b, 1 / b**2),
}
"""The mean and the variance."""


class Distribution(NamedTuple):
    """A family with its arguments, which are SymPy expressions."""

    family: Family
    arguments: tuple[sp.Expr, ...]

    def density(self, variable: sp.Expr) -> sp.Expr:
        return self.family.density(variable, *self.arguments)

    @property
    def support(self) -> tuple[sp.Expr, ...]:
        return tuple(map(sp.S, self.family.support(*self.arguments)))

    @property
    def text(self) -> str:
        return self.family.text.format(*(a if a.is_Symbol else f"({a})" for a in self.arguments))

    def to_scipy(self, values: dict) -> Any:
        """Return the frozen SciPy distribution at `values`."""
        return self.family.scipy(*(float(a.xreplace(values)) for a in self.arguments))


def make_distribution(family: Family, *arguments: Any) -> Distribution:
    return Distribution(family, tuple(map(sp.S, arguments)))
