"""Metamorphic relations: two statements of one random problem must give the same answer."""

import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.fresh.combined.catalog import CONSTANTS
from benchmarks.fresh.combined.checks import compare_with_oracle
from benchmarks.fresh.combined.distributions import Values
from benchmarks.fresh.combined.generator import Problem, bound, draw_features, draw_values, generate_problem
from benchmarks.fresh.combined.losses import JumpLoss
from benchmarks.fresh.combined.statements import format_reproduction, get_arguments, solve_problem
from benchmarks.fresh.oracle import TOLERANCE
from benchmarks.fresh.outcomes import Outcome, call_product, format_value, is_closed_form
from benchmarks.fresh.problems import t, theta, x, x_new

_QUANTITY_DIMENSIONS = {
    "estimator": 1, "quantile": 1, "mode": 1, "ml": 1, "posterior_variance": 2, "cdf": 0, "probability": 0,
    "posterior": -1,
}  # fmt: skip


class Restatement(NamedTuple):
    problem: Problem
    values: Values
    convert: Callable[[Any], Any] = lambda value: value
    """Maps the answer of the restated problem to that of the original."""


class Relation(NamedTuple):
    restate: Callable[[Problem, Values], Restatement]
    is_applicable: Callable[[Problem], Any] = lambda problem: True
    required_features: tuple[str, ...] = ()


def _build_toggle(attribute: str) -> Callable[[Problem, Values], Restatement]:
    return lambda problem, values: Restatement(replace(problem, **{attribute: not getattr(problem, attribute)}), values)


def _restate_as_sample(problem: Problem, values: Values) -> Restatement:
    fixed = problem.fixed | ({x: [values[x]]} if problem.is_observed else {})
    return Restatement(replace(problem, sample_size=1, fixed=fixed), values | {x: [values[x]]})


def _is_listable(problem: Problem) -> bool:
    return (
        problem.sample_size is None
        and problem.quantity in ("estimator", "posterior_variance", "quantile")
        and not problem.is_loss_typed
        and not problem.features & {"hierarchy", "censoring", "observe", "jump loss"}
    )


def _restate_as_list(problem: Problem, values: Values) -> Restatement:
    # Under an improper prior the first unit has a posterior only if the second has one too.
    data = [values[x], values[x if "improper" in problem.features else x_new]]
    return Restatement(replace(problem, is_parameter_list=True), values | {x: data}, lambda value: np.ravel(value)[0])


def _is_rescalable(problem: Problem) -> bool:
    has_units = problem.quantity not in ("marginal", "predictive") and problem.likelihood.data_dimension is not None
    return has_units and problem.target == theta


def _rescale_units(problem: Problem, values: Values, factor: float) -> Restatement:
    loss_dimension = problem.loss.power if isinstance(problem.loss, JumpLoss) else 1 + (problem.loss == "squared")
    derived = {"data": problem.likelihood.data_dimension, "loss": loss_dimension}
    dimensions = {symbol: derived.get(each.dimension, each.dimension) for symbol, each in CONSTANTS.items()}
    dimensions |= {theta: 1, t: 1} | dict.fromkeys((x, x_new, bound), derived["data"])

    def rescale_value(value: Any, dimension: int) -> Any:
        if isinstance(value, list):
            return [rescale_value(each, dimension) for each in value]
        return float(f"{value * factor**dimension:.12g}") if dimension else value

    rescaled = {symbol: rescale_value(value, dimensions[symbol]) for symbol, value in values.items()}
    restated = replace(problem, fixed={symbol: rescaled[symbol] for symbol in problem.fixed})
    result_dimension = _QUANTITY_DIMENSIONS.get(problem.quantity, loss_dimension)
    return Restatement(restated, rescaled, lambda value: value / factor**result_dimension)


def _reflect_parameter(problem: Problem, values: Values) -> Restatement:
    """State the problem in -theta. The target is negated too where the quantity is odd in it."""
    restated = replace(problem, prior=problem.prior.reflect(), is_likelihood_reflected=True)
    is_symmetric_estimator = problem.quantity == "estimator" and problem.loss in ("squared", "absolute")
    if problem.target == theta and (is_symmetric_estimator or problem.quantity in ("mode", "ml")):
        return Restatement(restated, values, lambda value: -value)
    if problem.quantity in ("posterior", "marginal", "predictive"):
        return Restatement(restated, values | {theta: -values[theta]})
    return Restatement(replace(restated, target=problem.target.xreplace({theta: -theta})), values)


RELATIONS = {
    "named and typed loss": Relation(_build_toggle("is_loss_typed"), lambda problem: isinstance(problem.loss, str)),
    "Indicator and Piecewise": Relation(_build_toggle("uses_piecewise"), required_features=("jump loss",)),
    "text and SymPy": Relation(_build_toggle("uses_sympy")),
    "observe and evaluate": Relation(_build_toggle("is_observed"), required_features=("observe",)),
    "scalar and sample of one": Relation(_restate_as_sample, lambda problem: problem.sample_size is None),
    "scalar and list": Relation(_restate_as_list, _is_listable),
    "units times 10^6": Relation(lambda problem, values: _rescale_units(problem, values, 1e6), _is_rescalable),
    "units times 10^-6": Relation(lambda problem, values: _rescale_units(problem, values, 1e-6), _is_rescalable),
    "theta reflected": Relation(_reflect_parameter, lambda problem: problem.hyperprior is None),
}


def generate_applicable_problem(seed: int, relation: Relation) -> Problem:
    """Return a problem with one or two features to which `relation` applies."""
    rng = random.Random(f"metamorphic {seed}")
    while True:
        problem_seed = rng.getrandbits(48)
        feature_count = 1 if relation.required_features else rng.choice([1, 2])
        features = draw_features(problem_seed, feature_count).union(relation.required_features)
        if relation.is_applicable(problem := generate_problem(problem_seed, features)):
            return problem


def _compare_answers(problem: Problem, values: Values, first: Any, second: Any) -> tuple[str, str]:
    if first is second or (None not in (first, second) and np.isclose(first, second, TOLERANCE, 1e-12)):
        return "right", ""
    comparisons = [compare_with_oracle(problem, values, answer) for answer in (first, second)]
    if all(verdict == "right" for verdict, _ in comparisons):  # tied optima
        return "right", ""
    details = "; ".join(f"{verdict} {reason}".strip() for verdict, reason in comparisons)
    return "WRONG", f"{format_value(first)} differs from {format_value(second)}, in the first one's units ({details})"


def check_seed(seed: int, point_count: int = 1, timeout: float | None = None) -> Outcome:
    """Check the relation at index `seed` modulo the number of relations."""
    name = list(RELATIONS)[seed % len(RELATIONS)]
    problem, outcome = generate_applicable_problem(seed, RELATIONS[name]), Outcome(seed, name, is_closed_form=True)

    def compute_answer(restatement: Restatement) -> Any:
        result = solve_problem(restatement.problem)
        outcome.is_closed_form &= is_closed_form(result)
        return restatement.convert(result.evaluate(**get_arguments(restatement.problem, restatement.values)))

    for point_index in range(point_count):
        values = draw_values(problem, point_index)
        pair = [Restatement(problem, values), RELATIONS[name].restate(problem, values)]
        answers, failures = zip(
            *(call_product(lambda each=each: compute_answer(each), timeout) for each in pair), strict=True
        )
        reproductions = "".join(f"\n    {format_reproduction(each.problem, each.values)}" for each in pair)
        verdicts = [failure for failure in failures if failure] or [_compare_answers(problem, values, *answers)]
        outcome.points += [(verdict, reason + reproductions) for verdict, reason in verdicts]
    return outcome
