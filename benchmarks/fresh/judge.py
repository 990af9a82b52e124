"""Compare bayes_sym's answer to a basic problem with the oracle's, at several points."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.fresh import oracle, spellings
from benchmarks.fresh.outcomes import Outcome, call_product, format_value, is_closed_form
from benchmarks.fresh.problems import RULE_QUANTITIES, Case, draw_values, generate_case, t, theta, x, x_new
from benchmarks.fresh.quadrature import OracleError


def get_arguments(case: Case, values: dict) -> dict[str, Any]:
    """Return the keyword arguments of `Result.evaluate`."""
    free = {"posterior": theta, "risk": theta, "bias": theta, "predictive": x_new, "probability": t}.get(case.find)
    symbols = [*case.constants, *[x] * (case.find not in RULE_QUANTITIES), *[free] * bool(free)]
    return {symbol.name: values[symbol] for symbol in symbols if symbol not in case.fixed}


def _compare_with_oracle(case: Case, values: dict, actual: Any) -> tuple[str, str]:
    try:
        expected = oracle.compute_expected(case, values)
        with np.errstate(all="ignore"):
            if not expected.matches_value(actual):
                return "WRONG", f"got {format_value(actual)}, expected {format_value(expected.value)}"
        is_decision = case.find == "estimator" and case.loss != "zero_one" and actual and np.isfinite(actual)
        if is_decision and (other := oracle.find_better_decision(case, values, actual)) is not None:
            return "WRONG", f"{other} has a smaller posterior loss than {actual}"
    except OracleError as reason:
        return "beyond the oracle", str(reason)
    return "right", ""


def _is_representable(case: Case, values: dict) -> bool:
    """Return False if a draw overflowed or was rounded onto a bound of its support."""
    data, observed = np.array([*np.atleast_1d(values[x]), values[x_new]], float), case.likelihood.distribution
    lo, hi = (float(bound.xreplace(values)) for bound in observed.support)
    return observed.family.is_discrete or bool(
        np.all((lo < data) & (data < hi) & (abs(data) < 1e30) & (abs(data) > 1e-30))
    )


def check_case(case: Case, point_count: int = 2, timeout: float | None = None) -> Outcome:
    outcome, statement = (
        Outcome(case.seed, case.find),
        f"\n    {case.input_form} input: {spellings.to_sheet_entry(case)}",
    )
    result, failure = call_product(lambda: spellings.build_problem(case).solve(), timeout)
    if failure:
        outcome.points.append((failure[0], failure[1] + statement))
        return outcome
    outcome.is_closed_form = is_closed_form(result)
    for point_index in range(point_count):
        with np.errstate(all="ignore"):
            values = draw_values(case, point_index)
        arguments, actual, failure = get_arguments(case, values), None, None
        if not _is_representable(case, values):
            failure = "beyond the oracle", "the data do not fit a float"
        elif result is not None:
            actual, failure = call_product(partial(result.evaluate, **arguments), timeout)
        verdict, reason = failure or _compare_with_oracle(case, values, actual)
        outcome.points.append((verdict, f"{reason}{statement} at {arguments}"))
        if verdict == "hang":
            break
    return outcome


def check_seed(seed: int, point_count: int = 4, timeout: float | None = None) -> Outcome:
    return check_case(generate_case(seed), point_count, timeout)
