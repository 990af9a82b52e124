"""Compare bayes_sym's answer to a combined problem with the oracle's."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.fresh.combined.distributions import Values
from benchmarks.fresh.combined.generator import Problem, draw_values, generate_problem
from benchmarks.fresh.combined.oracle import compute_truth
from benchmarks.fresh.combined.statements import format_reproduction, get_arguments, solve_problem
from benchmarks.fresh.outcomes import Outcome, call_product, format_value, is_closed_form
from benchmarks.fresh.quadrature import OracleError


@np.errstate(all="ignore")
def compare_with_oracle(problem: Problem, values: Values, found: Any) -> tuple[str, str]:
    """Return the verdict on `found`, which is None for DoesNotExist, and the reason."""
    try:
        truth = compute_truth(problem, values)
        if truth.matches_value(found):
            return "right", ""
    except OracleError as reason:
        return "beyond the oracle", f"got {format_value(found)}; {reason}"
    return "WRONG", f"got {format_value(found)}, expected {format_value(truth.value)}"


def check_seed(seed: int, point_count: int = 2, timeout: float | None = None) -> Outcome:
    problem = generate_problem(seed)
    outcome = Outcome(seed, problem.quantity, problem.features)
    result, solve_failure = call_product(partial(solve_problem, problem), timeout)
    outcome.is_closed_form = not solve_failure and is_closed_form(result)
    checked_arguments = []
    for point_index in range(point_count):
        values = draw_values(problem, point_index)
        if (arguments := get_arguments(problem, values)) in checked_arguments:
            continue
        checked_arguments.append(arguments)
        found, failure = None, solve_failure
        if result is not None:
            found, failure = call_product(partial(result.evaluate, **arguments), timeout)
        verdict, reason = failure or compare_with_oracle(problem, values, found)
        outcome.points.append((verdict, reason and f"{reason}\n    {format_reproduction(problem, values)}"))
        if solve_failure or verdict == "hang":
            break
    return outcome
