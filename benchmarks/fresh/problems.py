"""Seeded generation of problems (prior × likelihood × query × input form) and of values at which to evaluate them."""

import random
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from sympy import Abs, exp, log, oo, sqrt

from benchmarks.fresh import families as f
from benchmarks.fresh.families import HALF, Distribution, make_distribution

theta, x, x_new, n, d = sp.symbols("theta x x_new n d")
a, b, a2, b2, mu, mu2, w, lo, hi, p1, p2, k, s, m, r, c, q, h, t = sp.symbols(
    "a b a2 b2 mu mu2 w lo hi p1 p2 k s m r c q h t"
)

# The ordinary values of each constant, then the extreme and the borderline ones.
_SHAPES = [1.5, 2.5, 3, 4, 7.5], [0.05, 0.3, 0.5, 0.98, 1, 1, 1.02, 1.98, 2, 2, 2.02, 3, 60, 10000]
_SCALES = [0.5, 1.5, 2, 3], [1e-6, 0.001, 0.05, 1, 1, 40, 10000]
_LOCATIONS = [-1.5, 0.5, 2], [0, 0, 1, -30, 116, 1e-6]
_PROBABILITIES = [0.25, 0.4, 0.7], [0.5, 0.001, 0.999]
VALUES = {
    **dict.fromkeys((a, a2, b, b2), _SHAPES),
    **dict.fromkeys((s, h), _SCALES),
    **dict.fromkeys((mu, mu2), _LOCATIONS),
    **dict.fromkeys((w, q), _PROBABILITIES),
    lo: ([0.5, 1], [0.001, 1.99]),
    hi: ([3, 5], [2, 1000]),
    p1: ([0.1, 0.25], [0.001, 0.49]),
    p2: ([0.6, 0.75], [0.5, 0.999]),
    k: ([1.5, 2, 3], [0.3, 0.5, 1, 12]),
    m: ([3, 5, 10], [1, 1, 2, 1000, 10**6]),
    r: ([2, 3, 5], [1, 200]),
    c: ([-1, -0.5, 0.5, 1, 2], [-3, -2, -1.01, 3, 1e-5, 7.3, -7.3]),
    n: ([2, 3, 5], [1, 1, 2, 40, 2000]),
}


class PriorComponent(NamedTuple):
    """A density between two bounds, or an atom if they are equal. `weight` is its total mass."""

    density: sp.Expr
    lo: sp.Expr
    hi: sp.Expr
    weight: sp.Expr | None = sp.S.One
    """None for an improper prior, whose density is used unnormalized."""
    cusp: sp.Expr = sp.S.Zero


class Prior(NamedTuple):
    text: str
    parts: tuple[PriorComponent, ...]


def make_named_prior(family: f.Family, *arguments: Any) -> Prior:
    distribution = make_distribution(family, *arguments)
    cusp = distribution.arguments[0] if family.has_cusp else sp.S.Zero
    return Prior(distribution.text, (PriorComponent(distribution.density(theta), *distribution.support, cusp=cusp),))


def make_density_prior(density: Any, lower: Any, upper: Any, weight: Any = sp.S.One, text: str = "") -> Prior:
    part = PriorComponent(sp.S(density), sp.S(lower), sp.S(upper), weight)
    return Prior(text or f"density({density}, {lower}, {upper})", (part,))


def truncate_prior(prior: Prior, lower: Any, upper: Any) -> Prior:
    part = prior.parts[0]._replace(lo=sp.S(lower), hi=sp.S(upper))
    return Prior(f"Truncated({prior.text}, {lower}, {upper})", (part,))


def make_point_prior(location: Any) -> Prior:
    return make_density_prior(1, location, location, text=f"Point({location})")


def make_mixture_prior(first: Prior, second: Prior) -> Prior:
    parts = first.parts[0]._replace(weight=w), second.parts[0]._replace(weight=1 - w)
    return Prior(f"Mixture({{{first.text}: w, {second.text}: 1 - w}})", parts)


def make_two_point_prior(first: Any, second: Any) -> Prior:
    return Prior(
        f"Discrete({{{first}: w, {second}: 1 - w}})",
        make_mixture_prior(make_point_prior(first), make_point_prior(second)).parts,
    )


_BETA, _GAMMA, _INVERSE = (
    make_named_prior(f.Beta, a, b),
    make_named_prior(f.Gamma, a, b),
    make_named_prior(f.InverseGamma, a, b),
)
_NORMAL = make_named_prior(f.NormalBySd, mu, h)
PRIORS = {
    "unit": [
        *[_BETA] * 5,
        make_named_prior(f.Uniform, 0, 1),
        make_named_prior(f.Uniform, p1, p2),
        make_named_prior(f.Beta, a, a),
        make_density_prior(1 / (theta * (1 - theta)), 0, 1, None),
        make_density_prior(1 / theta, 0, 1, None),
        make_density_prior(1 + theta**2, 0, 1),
        make_density_prior(theta * (1 - theta) ** 2, 0, 1),
        truncate_prior(_BETA, p1, p2),
        truncate_prior(_BETA, 0, HALF),
        truncate_prior(make_named_prior(f.Exponential, h), 0, 1),
        make_mixture_prior(_BETA, make_named_prior(f.Beta, a2, b2)),
        make_mixture_prior(_BETA, make_point_prior(HALF)),
        make_two_point_prior(p1, p2),
    ],
    "positive": [
        *[_GAMMA] * 5,
        *[_INVERSE] * 4,
        make_named_prior(f.GammaByScale, a, h),
        make_named_prior(f.Exponential, h),
        make_named_prior(f.Pareto, a, lo),
        make_named_prior(f.Pareto, a, h),
        make_named_prior(f.Lomax, a, h),
        make_named_prior(f.BetaPrime, a, b),
        make_named_prior(f.LogNormal, mu, b),
        make_named_prior(f.HalfNormal, h),
        make_named_prior(f.Weibull, 2, h),
        make_named_prior(f.InverseGaussian, h, b),
        make_named_prior(f.Uniform, 0, hi),
        make_named_prior(f.Uniform, lo, hi),
        make_density_prior(1, 0, oo, None, "Flat(0, oo)"),
        make_density_prior(1 / theta, 0, oo, None),
        make_density_prior(theta**-c, 0, oo, None),
        truncate_prior(_GAMMA, lo, oo),
        truncate_prior(_GAMMA, 0, hi),
        truncate_prior(_NORMAL, 0, oo),
        make_mixture_prior(_GAMMA, make_named_prior(f.Gamma, a2, b2)),
        make_mixture_prior(_GAMMA, make_point_prior(1)),
        make_two_point_prior(lo, hi),
        _BETA,
    ],
    "real": [
        *[_NORMAL] * 4,
        make_named_prior(f.Normal, mu, h),
        make_named_prior(f.NormalByPrecision, 0, h),
        make_named_prior(f.Laplace, mu, h),
        make_named_prior(f.Laplace, 0, h),
        make_named_prior(f.Cauchy, mu, h),
        make_named_prior(f.Uniform, -hi, hi),
        make_named_prior(f.Uniform, lo, hi),
        make_density_prior(1, -oo, oo, None, "Flat(-oo, oo)"),
        make_density_prior(1, 0, oo, None, "Flat(0, oo)"),
        make_named_prior(f.Exponential, h),
        truncate_prior(_NORMAL, 0, oo),
        truncate_prior(_NORMAL, lo, hi),
        make_mixture_prior(_NORMAL, make_named_prior(f.NormalBySd, mu2, b)),
        make_mixture_prior(_NORMAL, make_point_prior(0)),
        make_two_point_prior(-1, 1),
        _GAMMA,
    ],
}


class Likelihood(NamedTuple):
    space: str
    distribution: Distribution
    jeffreys: sp.Expr | None = None
    total: Distribution | None = None
    """The distribution of the sum of a sample of size n."""


_ONE, _SCALE = sp.S.One, 1 / theta
LIKELIHOODS = [
    *[
        Likelihood(
            "unit",
            make_distribution(f.Binomial, m, theta),
            1 / sqrt(theta) / sqrt(1 - theta),
            make_distribution(f.Binomial, n * m, theta),
        )
    ]
    * 4,
    Likelihood(
        "unit",
        make_distribution(f.Bernoulli, theta),
        1 / sqrt(theta) / sqrt(1 - theta),
        make_distribution(f.Binomial, n, theta),
    ),
    Likelihood(
        "unit",
        make_distribution(f.Failures, theta),
        1 / theta / sqrt(1 - theta),
        make_distribution(f.NegativeBinomial, n, theta),
    ),
    Likelihood("unit", make_distribution(f.Trials, theta), 1 / theta / sqrt(1 - theta)),
    Likelihood(
        "unit",
        make_distribution(f.NegativeBinomial, r, theta),
        1 / theta / sqrt(1 - theta),
        make_distribution(f.NegativeBinomial, n * r, theta),
    ),
    Likelihood("unit", make_distribution(f.Binomial, m, theta**2)),
    *[
        Likelihood(
            "positive", make_distribution(f.Poisson, theta), 1 / sqrt(theta), make_distribution(f.Poisson, n * theta)
        )
    ]
    * 3,
    Likelihood(
        "positive",
        make_distribution(f.Poisson, k * theta),
        1 / sqrt(theta),
        make_distribution(f.Poisson, n * k * theta),
    ),
    *[Likelihood("positive", make_distribution(f.Exponential, theta), _SCALE, make_distribution(f.Gamma, n, theta))]
    * 2,
    Likelihood(
        "positive", make_distribution(f.ExponentialByScale, theta), _SCALE, make_distribution(f.GammaByScale, n, theta)
    ),
    Likelihood("positive", make_distribution(f.Gamma, k, theta), _SCALE, make_distribution(f.Gamma, n * k, theta)),
    Likelihood(
        "positive", make_distribution(f.GammaByScale, k, theta), _SCALE, make_distribution(f.GammaByScale, n * k, theta)
    ),
    *[Likelihood("positive", make_distribution(f.Uniform, 0, theta))] * 2,
    *(
        Likelihood("positive", make_distribution(*each), _SCALE)
        for each in [
            (f.Normal, 0, theta),
            (f.NormalByPrecision, mu2, theta),
            (f.NormalBySd, 0, theta),
            (f.Rayleigh, theta),
            (f.Maxwell, theta),
            (f.HalfNormal, theta),
            (f.Weibull, k, theta),
            (f.Laplace, 0, theta),
            (f.Pareto, theta, s),
            (f.Lomax, theta, s),
            (f.InverseGamma, k, theta),
            (f.Beta, theta, 1),
            (f.InverseGaussian, s, theta),
            (f.LogNormal, 0, theta),
        ]
    ),
    *(
        Likelihood("positive", make_distribution(*each))
        for each in [
            (f.Triangle, theta),
            (f.Pareto, k, theta),
            (f.Uniform, -theta, theta),
            (f.Uniform, theta, 2 * theta),
            (f.Gamma, theta, 1),
            (f.Failures, 1 / (1 + theta)),
        ]
    ),
    *[
        Likelihood(
            "real", make_distribution(f.NormalBySd, theta, s), _ONE, make_distribution(f.Normal, n * theta, n * s**2)
        )
    ]
    * 5,
    *(
        Likelihood("real", make_distribution(*each))
        for each in [
            (f.Normal, k * theta, s),
            (f.LogNormal, theta, k),
            (f.Laplace, theta, s),
            (f.Cauchy, theta, s),
            (f.Shifted, theta, k),
            (f.Uniform, theta - 1, theta + 1),
        ]
    ),
]
RANGES = {"unit": (0, 1), "positive": (0, oo), "real": (-oo, oo)}
TARGETS = {  # each is monotone, and comes with its inverse
    "unit": {
        1 - theta: 1 - t,
        theta**2: sqrt(t),
        1 / theta: 1 / t,
        theta / (1 - theta): t / (1 + t),
        log(theta): exp(t),
    },
    "positive": {1 / theta: 1 / t, theta**2: sqrt(t), sqrt(theta): t**2, exp(-theta): -log(t), log(theta): exp(t)},
    "real": {2 * theta + 1: (t - 1) / 2, exp(theta): log(t), -theta: -t},
}
WEIGHTS = {
    "unit": [1 / (theta * (1 - theta)), 1 / theta, theta, 1 / (1 - theta)],
    "positive": [1 / theta, theta**2, exp(-theta), theta**c],
    "real": [exp(c * theta), theta**2, 1 + theta**2],
}
LOSSES = {
    "squared": lambda g, _: (g - d) ** 2,
    "weighted": lambda g, weight: weight * (g - d) ** 2,
    "absolute": lambda g, _: Abs(g - d),
    "quantile(q)": lambda g, _: sp.Piecewise((q * (g - d), g > d), ((1 - q) * (d - g), True)),
    "linex(c)": lambda g, _: exp(c * (d - g)) - c * (d - g) - 1,
    "zero_one": None,
    "relative": lambda g, _: (g - d) ** 2 / g**2,
    "stein": lambda g, _: d / g - log(d / g) - 1,
    "entropy(c)": lambda g, _: (d / g) ** c - c * log(d / g) - 1,
    "precautionary": lambda g, _: (d - g) ** 2 / d,
    "squared_log": lambda g, _: (log(d) - log(g)) ** 2,
}
QUANTITY_WEIGHTS = {
    "estimator": 12,
    "posterior": 3,
    "marginal": 1,
    "predictive": 2,
    "probability": 1,
    "posterior_variance": 1,
    "posterior_risk": 2,
    "interval(9/10)": 0.5,
    "hdi(9/10)": 0.5,
    "ml": 1,
    "risk": 3,
    "bias": 0.5,
    "bayes_risk": 2,
}
INPUT_FORM_WEIGHTS = {"named": 5, "typed": 2, "exp-log": 1, "expanded": 1, "sympy": 1}
_POSITIVE_TARGET_LOSSES = list(LOSSES)[6:]
RULE_QUANTITIES = ("risk", "bias", "bayes_risk")


@dataclass
class Case:
    seed: int
    prior: Prior
    likelihood: Likelihood
    is_sample: bool
    find: str
    input_form: str
    loss: str = "squared"
    is_loss_formula: bool = False
    weight: sp.Expr = _ONE
    target: sp.Expr = theta
    inverse: sp.Expr = t
    rule: sp.Expr | None = None
    """In terms of x, which for a sample stands for its sum."""
    fixed: dict[sp.Symbol, float] = field(default_factory=dict)
    """The constants that the statement gives as numbers."""

    @property
    def loss_formula(self) -> sp.Expr:
        return LOSSES[self.loss](self.target, self.weight)

    @property
    def constants(self) -> list[sp.Symbol]:
        expressions = [
            *(e for part in self.prior.parts for e in part if e is not None),
            *self.likelihood.distribution.arguments,
        ]
        expressions += [] if self.loss == "zero_one" else [self.loss_formula]
        expressions += [n] * self.is_sample + [self.rule or 0]
        return sorted(sp.Tuple(*expressions).free_symbols & VALUES.keys(), key=str)


def _choose_weighted(rng: random.Random, weights: dict) -> Any:
    return rng.choices(list(weights), list(weights.values()))[0]


def _draw_constant(rng: random.Random, symbol: sp.Symbol, extreme_probability: float) -> float:
    return rng.choice(VALUES[symbol][rng.random() < extreme_probability])


def generate_case(seed: int, quantity_weights: dict[str, float] = QUANTITY_WEIGHTS) -> Case:
    rng = random.Random(seed)
    find, likelihood = _choose_weighted(rng, quantity_weights), rng.choice(LIKELIHOODS)
    while find == "bayes_risk" and likelihood.distribution.family not in (*f.MOMENTS, f.Binomial, f.Bernoulli):
        likelihood = rng.choice(LIKELIHOODS)
    space = likelihood.space
    prior = rng.choice([p for p in PRIORS[space] if find not in ("marginal", "bayes_risk") or p.parts[0].weight])
    if likelihood.jeffreys is not None and find not in ("marginal", "bayes_risk") and rng.random() < 0.08:
        prior = make_density_prior(likelihood.jeffreys, *RANGES[space], None, "Jeffreys")
    is_sample = rng.random() < 0.6 and (find not in RULE_QUANTITIES or likelihood.total is not None)
    case = Case(seed, prior, likelihood, is_sample, find, _choose_weighted(rng, INPUT_FORM_WEIGHTS))
    if find in ("estimator", "posterior_variance", "posterior_risk", "interval(9/10)", "risk") and rng.random() < 0.3:
        case.target, case.inverse = rng.choice(list(TARGETS[space].items()))
    if find in ("estimator", "posterior_risk", "risk", "bayes_risk"):
        _choose_loss(case, rng)
    if find in RULE_QUANTITIES:
        _choose_rule(case, rng)
    if rng.random() < 0.35:
        case.fixed = {symbol: _draw_constant(rng, symbol, 0.3) for symbol in case.constants if rng.random() < 0.7}
        case.fixed.pop(n, None)
    return case


def _choose_loss(case: Case, rng: random.Random) -> None:
    space = case.likelihood.space
    is_positive = space != "real" and case.target != log(theta)
    names = ["squared", *(name for name in LOSSES if is_positive or name not in _POSITIVE_TARGET_LOSSES)]
    if case.find in ("risk", "bayes_risk"):
        names = ["squared"] * 3 + ["weighted", "linex(c)", "absolute"] + ["relative", "stein"] * is_positive
    case.loss = rng.choice([name for name in names if name != "zero_one" or case.find == "estimator"])
    case.weight = rng.choice(WEIGHTS[space]) if case.loss == "weighted" else _ONE
    case.is_loss_formula = case.loss != "zero_one" and rng.random() < 0.3


def _choose_rule(case: Case, rng: random.Random) -> None:
    if case.likelihood.distribution.family in (f.Binomial, f.Bernoulli) and rng.random() < 0.6:
        return  # the Bayes rule, which the oracle can list
    size = n if case.is_sample else 1
    rules = [x / size, (x + 1) / (size + 2), q * x / size]
    if case.likelihood.distribution.support[0] == 0 and case.find != "bayes_risk":
        rules += [x**2, size / (x + 1) if case.likelihood.distribution.family.is_discrete else size / x, exp(-x)]
    case.rule = rng.choice(rules)
    if case.find == "bayes_risk" and case.likelihood.distribution.family not in (f.Binomial, f.Bernoulli):
        case.loss = case.loss if case.loss in ("weighted", "relative") else "squared"
    if case.loss == "stein" and case.likelihood.distribution.support[0] != 0:
        case.loss = "squared"


def draw_values(case: Case, attempt: int) -> dict[sp.Symbol, Any]:
    """Return constants, a parameter that the prior allows, and data drawn at it. Later attempts are more extreme."""
    rng, extreme_probability = random.Random(f"{case.seed} {attempt}"), min(0.25 * attempt, 0.7)
    values = {symbol: _draw_constant(rng, symbol, extreme_probability) for symbol in case.constants} | case.fixed
    if case.find in RULE_QUANTITIES:
        values |= {size: min(values[size], 4) for size in (m, n) if size in values and size not in case.fixed}
    lower, upper = (float(bound.xreplace(values)) for bound in rng.choice(case.prior.parts)[1:3])
    fraction = rng.choice([0.02, 0.98] if rng.random() < extreme_probability else [0.2, 0.5, 0.65])
    if upper < np.inf:
        values[theta] = lower + fraction * (upper - lower)
    else:
        values[theta] = lower + 2 * fraction / (1 - fraction) if lower > -np.inf else 20 * fraction - 9
    observed = case.likelihood.distribution
    draws = observed.to_scipy(values).rvs(values.get(n, 1) + 1, random_state=rng.getrandbits(32))
    if observed.family.is_discrete and rng.random() < extreme_probability / 2:
        draws[:] = rng.choice([int(end.xreplace(values)) for end in observed.support if end.is_finite is not False])
    *sample, values[x_new] = draws.tolist()
    values[x], values[t] = sample if case.is_sample else sample[0], values[theta] * rng.choice([0.7, 0.999])
    return values
