"""Map a seed to a problem that combines two or three features, and to the values at which it is evaluated."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from benchmarks.fresh.combined import catalog
from benchmarks.fresh.combined.catalog import CONSTANTS, Likelihood
from benchmarks.fresh.combined.distributions import (
    Call,
    Distribution,
    Hierarchy,
    Mixture,
    Truncated,
    Values,
    build_typed,
)
from benchmarks.fresh.combined.losses import JUMPS, WINDOW, JumpLoss
from benchmarks.fresh.problems import LOSSES, TARGETS, c, t, theta, x, x_new

FEATURE_WEIGHTS = {
    "truncation": 8, "mixture": 8, "censoring": 4, "target": 9, "jump loss": 6, "improper": 12, "observe": 12,
    "hierarchy": 5, "sympy": 12,
}  # fmt: skip
"""Features that seldom have a closed form cost the most time, and are drawn less often."""
FEATURES = tuple(FEATURE_WEIGHTS)
QUANTITIES = {
    "estimator": 8, "posterior_risk": 1, "posterior_variance": 1, "cdf": 1, "quantile": 1, "probability": 1,
    "posterior": 1.5, "marginal": 1, "predictive": 1, "mode": 1, "ml": 1,
}  # fmt: skip
_TARGET_QUANTITIES = ("estimator", "posterior_risk", "posterior_variance", "cdf", "quantile")
_STACKABLE = {"truncation", "mixture"}
bound = sp.Symbol("_bound")
"""The key, in the values of a problem, of the censoring point of y."""


@dataclass
class Problem:
    seed: int
    features: frozenset[str]
    likelihood: Likelihood
    prior: Distribution
    """The marginal prior of theta."""
    hyperprior: Hierarchy | None = None
    sample_size: int | None = None
    """None if x is a scalar, and 0 if the censored y is the only datum."""
    observed_count: int | None = None
    """Under type II censoring, how many of the smallest observations are seen."""
    withdrawal_count: int | None = None
    """Under progressive censoring, how many units are withdrawn at each failure."""
    records: str | None = None
    """The kind of record values that x consists of, upper or lower."""
    censored_side: int = 0
    """1 if a further observation y is known only to be at least `bound`, and -1 if at most."""
    quantity: str = "estimator"
    target: sp.Expr = theta
    inverse: sp.Expr = t
    loss: str | JumpLoss | None = None
    fixed: Values = field(default_factory=dict)
    """The constants and data that the statement gives as numbers."""
    is_observed: bool = False
    is_loss_typed: bool = False
    uses_piecewise: bool = False
    uses_sympy: bool = False
    uses_assumptions: bool = False
    """Whether the SymPy symbols are declared positive or real."""
    is_parameter_list: bool = False
    """Whether theta and x are lists of independent units."""
    is_likelihood_reflected: bool = False
    """Whether the statement of the likelihood has -theta in place of theta."""

    def get_constants(self) -> list[sp.Symbol]:
        distributions = [
            *(self.hyperprior or [self.prior]),
            *(self.likelihood.hierarchy or [self.likelihood.distribution]),
        ]
        formulas = [formula for each in distributions for formula in _iterate_formulas(each.to_call())]
        if self.loss is not None:
            formulas.append(self.build_loss_formula(sp.Function("indicator")))
        formulas += [catalog.q] * (self.quantity == "quantile")
        return sorted(sp.Tuple(*formulas).free_symbols & CONSTANTS.keys(), key=str)

    def build_loss_formula(self, indicator: Any) -> sp.Expr:
        if isinstance(self.loss, JumpLoss):
            return self.loss.build_formula(self.target, indicator)
        return LOSSES[self.loss](self.target, 1).xreplace({c: catalog.asymmetry})


def _iterate_formulas(node: Any) -> Iterator[sp.Basic]:
    if isinstance(node, sp.Basic):
        yield node
    elif isinstance(node, tuple | dict):
        for child in node.items() if isinstance(node, dict) else node:
            yield from _iterate_formulas(child)


def _assign_features(features: frozenset[str], rng: random.Random) -> tuple[set[str], set[str]]:
    """Split the structural features into those of the prior and those of the likelihood."""
    structural = sorted(features & {*_STACKABLE, "hierarchy", "improper"})
    while True:
        in_prior = {name for name in structural if name == "improper" or rng.random() < 0.65}
        in_likelihood = set(structural) - in_prior
        is_prior_valid = in_prior <= _STACKABLE or in_prior <= {"improper", "hierarchy"}
        if (is_prior_valid or in_prior == {"improper", "truncation"}) and (
            in_likelihood <= _STACKABLE or in_likelihood == {"hierarchy"}
        ):
            return in_prior, in_likelihood


def _draw_likelihood(features: set[str], spaces: list[str], rng: random.Random) -> Likelihood:
    candidates = [
        each
        for each in (catalog.LATENT_LIKELIHOODS if "hierarchy" in features else catalog.LIKELIHOODS)
        if each.space in spaces
        and (each.bounds or "truncation" not in features)
        and (each.second_components or "mixture" not in features)
    ]
    likelihood = rng.choice(candidates)
    distribution = likelihood.distribution
    if "mixture" in features:
        distribution = Mixture(distribution, rng.choice(likelihood.second_components), catalog.w2)
    if "truncation" in features:
        distribution = Truncated(distribution, tuple(map(sp.S, rng.choice(likelihood.bounds))))
    return likelihood._replace(distribution=distribution, jeffreys=None if features else likelihood.jeffreys)


def _draw_prior(
    features: set[str], space: str, jeffreys: sp.Expr | None, rng: random.Random
) -> tuple[Hierarchy | None, Distribution]:
    if "hierarchy" in features:
        return rng.choice((catalog.IMPROPER_HYPERPRIORS if "improper" in features else catalog.HYPERPRIORS)[space])
    bounds = tuple(map(sp.S, rng.choice(catalog.PRIOR_BOUNDS[space])))
    if "improper" in features:
        prior = rng.choice(catalog.IMPROPER_PRIORS[space])
        call = Call("Flat", bounds) if prior.density == 1 else None
        if jeffreys is not None and rng.random() < 0.35:
            prior = build_typed(jeffreys, *catalog.RANGES[space], Call("Jeffreys", None))
            call = Call("Truncated", (prior.call, *bounds))
        return None, build_typed(prior.density, *bounds, call) if "truncation" in features else prior
    prior = rng.choice(catalog.PRIORS[space])
    if "mixture" in features:
        prior = Mixture(prior, rng.choice(catalog.SECOND_COMPONENTS[space]), catalog.w)
    return None, Truncated(prior, bounds) if "truncation" in features else prior


def _draw_design(problem: Problem, rng: random.Random) -> None:
    """Set the sample size and the censoring scheme."""
    likelihood = problem.likelihood
    is_simple = not likelihood.distribution.get_components() and likelihood.hierarchy is None
    if rng.random() < (0.5 if is_simple else 0.15):
        problem.sample_size = rng.choice([1, 2, 3, 5, 5, 45] if is_simple and not likelihood.has_kinks else [1, 2, 3])
    if "censoring" not in problem.features:
        return
    if likelihood.hierarchy is None and not likelihood.distribution.is_discrete and rng.random() < 0.5:
        problem.sample_size = rng.choice([2, 3, 5, 10] if is_simple else [2, 3])
        problem.observed_count = rng.randint(1, min(problem.sample_size - 1, 4))
        scheme_rng = random.Random(f"scheme {problem.seed}")
        scheme = scheme_rng.choice(["type II", "type II", "progressive", "upper", "lower"])
        if scheme != "type II":
            problem.sample_size, problem.observed_count = problem.observed_count, None
            problem.withdrawal_count = scheme_rng.randint(1, 3) if scheme == "progressive" else None
            problem.records = None if scheme == "progressive" else scheme
        return
    problem.censored_side = 1 if likelihood.has_kinks else rng.choice([1, 1, -1])
    if likelihood.hierarchy is not None:
        problem.sample_size = None
    if not problem.features & {"observe", "improper"} and rng.random() < 0.4:
        problem.sample_size = 0


def _draw_query(problem: Problem, rng: random.Random) -> None:
    """Set the quantity, the target and the loss."""
    features, space = problem.features, problem.likelihood.space
    names = list(_TARGET_QUANTITIES if "target" in features else QUANTITIES)
    if "jump loss" in features:
        names = ["estimator", "posterior_risk"]
    if features & {"censoring", "hierarchy"}:
        names = [name for name in names if name != "predictive"]
    if features & {"censoring", "improper", "observe"}:
        names = [name for name in names if name != "marginal"]
    (problem.quantity,) = rng.choices(names, [QUANTITIES[name] for name in names])
    if "target" in features:
        problem.target, problem.inverse = rng.choice(list(TARGETS[space].items()))
    if "jump loss" in features:
        power = rng.choice([2] * 9 + [1, 1, 0])
        problem.loss = JumpLoss(power, rng.choice(JUMPS) if power else WINDOW)
        problem.uses_piecewise = rng.random() < 0.3
    elif problem.quantity in ("estimator", "posterior_risk"):
        losses = ["squared"] * 6 + ["absolute", "quantile(q)"]
        if problem.quantity == "estimator":
            is_positive = space != "real" and problem.target != sp.log(theta)
            losses += ["linex(c)"] * (problem.target == theta) + ["relative", "stein"] * is_positive
        problem.loss, problem.is_loss_typed = rng.choice(losses), rng.random() < 0.3


def draw_features(seed: int, count: int | None = None) -> frozenset[str]:
    """Return `count` distinct features; by default two or three."""
    rng, features = random.Random(f"features {seed}"), set()
    count = count or rng.choice([2, 2, 3])
    while len(features) < count:
        features.update(rng.choices(FEATURES, FEATURE_WEIGHTS.values()))
    return frozenset(features)


def generate_problem(seed: int, features: frozenset[str] | None = None) -> Problem:
    """Return the problem of `seed`. It has the given `features`, or else those of `draw_features`."""
    rng = random.Random(f"combined {seed}")
    features = features or draw_features(seed)
    in_prior, in_likelihood = _assign_features(features, rng)
    spaces = catalog.IMPROPER_HYPERPRIORS if in_prior >= {"hierarchy", "improper"} else catalog.RANGES
    likelihood = _draw_likelihood(in_likelihood, list(spaces), rng)
    jeffreys = None if "censoring" in features else likelihood.jeffreys
    hyperprior, prior = _draw_prior(in_prior, likelihood.space, jeffreys, rng)
    problem = Problem(seed, features, likelihood, prior, hyperprior)
    problem.is_observed, problem.uses_sympy = "observe" in features, "sympy" in features
    problem.uses_assumptions = rng.random() < 0.5
    _draw_design(problem, rng)
    _draw_query(problem, rng)
    values, fixed_share = draw_values(problem, 0), rng.choice([1, 1, 1, 0.6])
    symbols = [symbol for symbol in problem.get_constants() if rng.random() < fixed_share]
    if problem.is_observed or problem.censored_side:  # the fixed data must stay in the support
        symbols += [catalog.m, catalog.x_min, catalog.x_max, bound, *[x] * problem.is_observed]
    problem.fixed = {symbol: values[symbol] for symbol in symbols if symbol in values}
    return problem


def _draw_parameter(problem: Problem, values: Values, rng: random.Random) -> float:
    lower, upper = map(float, problem.prior.get_support(values))
    lower, upper = max(lower, min(upper, 0) - 4), min(upper, max(lower, 0) + 4)
    return round(lower + (upper - lower) * rng.choice([0.07, 0.23, 0.41, 0.63, 0.93]), 4)


def _draw_data(problem: Problem, values: Values, count: int, rng: random.Random) -> list[float]:
    """Return `count` rounded observations inside the support, drawn at values[theta] where that is practical."""
    distribution = problem.likelihood.distribution
    lower, upper = map(float, distribution.get_support(values))
    draws = distribution.draw_sample(4 * count + 20, values, np.random.default_rng(rng.getrandbits(32)))
    if distribution.is_discrete:
        ends = [int(end) for end in (lower, upper) if np.isfinite(end)]
        data = [int(draw) for draw in draws if lower <= draw <= upper] + [int(lower)] * count
        return [rng.choice(ends)] * count if rng.random() < 0.15 else data[:count]
    start, end = max(lower, min(upper, 0) - 1), min(upper, max(lower, 0) + 1)
    draws = [*draws, *(rng.uniform(start, end) for _ in range(2 * count + 5))]
    rounded = [datum for draw in draws if lower < (datum := float(f"{draw:.3g}")) < upper]
    return list(dict.fromkeys(rounded) if problem.records else rounded)[:count]


@np.errstate(all="ignore")
def draw_values(problem: Problem, point_index: int) -> Values:
    """Return the constants, a parameter, data, and the argument t of a distribution function or an event."""
    rng = random.Random(f"combined {problem.seed} {point_index}")
    values: Values = {}
    for symbol, constant in CONSTANTS.items():
        is_extreme = rng.random() < (0.3 if point_index else 0.12)
        values[symbol] = rng.choice(constant.extreme_values if is_extreme else constant.ordinary_values)
    values |= problem.fixed
    values[theta] = _draw_parameter(problem, values, rng)
    values[x_new], values[bound], *data = _draw_data(problem, values, (problem.sample_size or 1) + 2, rng)
    data = sorted(data)[: problem.observed_count] if problem.observed_count else data[: problem.sample_size]
    if problem.withdrawal_count or problem.records:
        data.sort(reverse=problem.records == "lower")
    values[x] = data[0] if problem.sample_size is None else data
    argument = float(problem.target.xreplace({theta: sp.Float(values[theta])}))
    values[t] = float(f"{argument:.2g}") if rng.random() < 0.8 else rng.choice([-2, 0, 1, 7])
    return values | problem.fixed
