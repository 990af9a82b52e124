"""Time every quantity in the registry, in CPU time, in models with no closed form.

Run `python -m benchmarks.questions [PATTERN] [--full] [--seed N]`. A job is timed through Python (solve, then
evaluate at the data) or through `bayes-sym derive` (data observed in the model, steps rendered), in this process.
The exit status is 1 if a job takes over `TARGET_SECONDS`.
"""

from __future__ import annotations

import argparse
import gc
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from click.testing import CliRunner

import bayes_sym as bs
from bayes_sym.cli import cli
from bayes_sym.decision.quantities import QUANTITY_DEFINITIONS
from bayes_sym.derivation.inputs import get_input_names
from benchmarks.timing import Timeout, describe_machine, format_milliseconds, format_table

TARGET_SECONDS, TIMEOUT_SECONDS = 1.0, 2.0
SMALL_SIZE, LARGE_SIZE = 8, 300

LOCATION = "t ~ N(0, 25); x[1..n] ~ Cauchy(t, 1)"
WEIBULL = "t ~ Gamma(2, rate=1); s ~ Gamma(2, rate=1); x[1..n] ~ Weibull(shape=t, scale=s)"
CENSORED = WEIBULL.replace("..n", "..{n}") + " censored at 4"
COUNTS = "t ~ LogNormal(0, 1); x[1..{n}] ~ Poisson(t)"
NORMAL = "t ~ Cauchy(0, 1); s ~ Gamma(2, rate=1); x[1..{n}] ~ N(t, s)"
GROUPS = "t[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(t[i])"
LOGISTIC = "t ~ N(0, 4); s ~ N(0, 4); x[1..n] ~ Bernoulli(expit(s + t*z[i]))"
GRID = "t ~ Grid(0, 1, step=0.001); x ~ Binomial({n}, t)"
TWO_MEANS = "t ~ Flat; u ~ density(1/u, 0, oo); x[1..n] ~ N(t, u); s ~ Flat; v ~ density(1/v, 0, oo); y[1..m] ~ N(s, v)"

ARGUMENTS = {
    "moment": "(3)",
    "quantile": "(0.1)",
    "cdf": "(1.4)",
    **dict.fromkeys(("best_constant", "bayes_constant", "minimax_constant"), "(c)"),
    **dict.fromkeys(("estimator_limit", "risk_limit", "bayes_risk_limit"), "(c, 0)"),
}
POINT = {"t": 1.4, "s": 2.5, "d": 1.2, "x_new": 2, "psi": 0.6}
"""The values of the variables that are left in an answer."""


class Job(NamedTuple):
    name: str
    model: str
    data: dict[str, Any]
    find: str
    options: dict[str, str]


class Timing(NamedTuple):
    seconds: float
    outcome: str
    """One of "answered", "refused" and "timeout"."""


def draw_data(model: str, size: int, random: np.random.Generator) -> dict[str, Any]:
    """Return observations for `model`, one of the constants of this module."""
    z, times = random.normal(size=size).round(2), 3 * random.weibull(1.5, size) + 0.001
    draws = {
        LOCATION: {"x": random.standard_cauchy(size) + 1.5},
        WEIBULL: {"x": times},
        CENSORED: {"x": np.sort(times[times < 3.999])},
        GROUPS: {"x": random.negative_binomial(1, 0.15, size)},
        LOGISTIC: {"x": random.binomial(1, 1 / (1 + np.exp(-0.3 - z))), "z": z},
        GRID: {"x": random.binomial(size, 0.3, ())},
        TWO_MEANS: {"x": z + 1, "y": random.normal(2, 2, size)},
    }
    return {name: array.round(3).tolist() for name, array in draws.get(model, {}).items()}


def list_registry_questions() -> Iterator[tuple[str, str, str, dict[str, str]]]:
    """Yield (model name, model, find, options) for each quantity, in one parameter and in two."""
    for name, definition in QUANTITY_DEFINITIONS.items():
        options = {"event": "t > 1.4"} if "event" in definition.options else {}
        if "target" in definition.options and not (definition.is_predictive or definition.is_full_data_density):
            options["target"] = "t"
        if "against" in definition.options or name.endswith("_constant"):
            options["rule"] = "c*mean(x)" if name.endswith("_constant") else "mean(x)"
        if name.endswith("_limit"):
            options["loss"] = "linex(c)"
        if name.startswith(("hyperparameters", "empirical_bayes")):
            models, options = {"groups": GROUPS}, {}
        elif definition.before_data or definition.requires == "moments":
            models = {"counts": COUNTS, "normal": NORMAL}
        else:
            models = {"location": LOCATION, "Weibull": WEIBULL}
        for model_name, model in models.items():
            yield model_name, model, name + ARGUMENTS.get(name, ""), options


def list_variant_questions() -> Iterator[tuple[str, str, str, dict[str, str]]]:
    """Yield the same for the losses, methods, targets and models that take another numerical method."""
    losses = ("absolute", "linex(1)", "hit_or_miss(0.2)", "(t - d)^2 + 2*Indicator(t - d > 0.3)", "min((t - d)^2, 1)")
    for model_name, model in {"location": LOCATION, "Weibull": WEIBULL}.items():
        for loss in losses:
            yield model_name, model, "estimator", {"target": "t", "loss": loss}
        for method in ("laplace", "lindley", "tierney_kadane"):
            yield model_name, model, "mean", {"target": "t" if model == WEIBULL else "exp(t)", "method": method}
    for find in ("mean", "interval", "hdi"):
        yield "Weibull", WEIBULL, find, {"target": "reliability(2)"}
        yield "logistic", LOGISTIC, find, {"target": "t"}
    for find in ("mean", "interval"):
        yield "grid", GRID, find, {}
        yield "censored", CENSORED, find, {"target": "t"}
    yield "two means", TWO_MEANS, "interval", {"target": "s - t"}


def list_jobs(seed: int) -> Iterator[Job]:
    for model_name, model, find, options in (*list_registry_questions(), *list_variant_questions()):
        for size in (SMALL_SIZE, LARGE_SIZE):
            data = draw_data(model, size, np.random.default_rng(seed))
            details = "".join(f", {value}" for value in options.values() if value != "t")
            yield Job(f"{find}{details}; {model_name}, n = {size}", model.format(n=size), data, find, options)


def solve_in_python(job: Job) -> Any:
    result = bs.Problem(job.model, job.find, **job.options).solve()
    names = get_input_names(result.solution.expr)
    if not job.data and not names <= POINT.keys():
        return result  # a rule or a family of priors
    point = {name: value for name, value in POINT.items() if name in names}
    return result.evaluate(**job.data, **point)


def run_command(job: Job) -> str:
    observations = [f"observe {name} = {value}" for name, value in job.data.items()]
    options = [f"--{name}={value}" for name, value in job.options.items()]
    run = CliRunner().invoke(
        cli, ["derive", job.model, *observations, "--find", job.find, *options], catch_exceptions=False
    )
    if run.exit_code:
        raise bs.NotDerived(run.output)
    return run.output


def time_job(solve: Callable[[Job], Any], job: Job) -> Timing:
    def raise_timeout(*_: Any) -> None:
        raise Timeout

    signal.signal(signal.SIGPROF, raise_timeout)
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS, 1)
    start, outcome = time.process_time(), "answered"
    try:
        solve(job)
    except bs.BayesSymError:
        outcome = "refused"
    except Timeout:
        outcome = "timeout"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return Timing(time.process_time() - start, outcome)


INTERFACES = {"Python": solve_in_python, "command line": run_command}


def run_jobs(pattern: str, is_full: bool, seed: int) -> bool:
    """Print the slow jobs and a summary; return whether all met the target.

    Unless `is_full`, each question is asked once at each size, and the interfaces alternate.
    """
    warm_up = Job("", "t ~ N(0, 1); x ~ Logistic(t, 1)", {"x": 1}, "hdi", {})  # the imports are not timed
    timings: dict[str, list[Timing]] = {name: [] for name in INTERFACES}
    for solve in INTERFACES.values():
        solve(warm_up)
    gc.freeze()
    for index, job in enumerate(list_jobs(seed)):
        for position, (interface, solve) in enumerate(INTERFACES.items()):
            if re.search(pattern, job.name) and (is_full or (index + index // 2 + index // 4) % 2 == position):
                with bs.time_limit(60):
                    timings[interface].append(timing := time_job(solve, job))
                if pattern or timing.seconds > TARGET_SECONDS:
                    print(f"{timing.seconds:.2f} s, {timing.outcome}: {job.name}; {interface}", flush=True)
    header = ["interface", "jobs", "answered", "refused", "timeout", "median answer, ms", "over 1 s"]
    rows = [summarize_timings(name, each) for name, each in timings.items() if each]
    print("", format_table(header, rows), "", describe_machine(), sep="\n")
    return not any(row[-1] for row in rows)


def summarize_timings(interface: str, timings: list[Timing]) -> list[Any]:
    counts = [sum(t.outcome == outcome for t in timings) for outcome in ("answered", "refused", "timeout")]
    median = statistics.median([t.seconds for t in timings if t.outcome == "answered"] or [0])
    return [
        interface,
        len(timings),
        *counts,
        format_milliseconds(median),
        sum(t.seconds > TARGET_SECONDS for t in timings),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run and print only the jobs whose names match this")
    parser.add_argument("--full", action="store_true", help="run every job through both interfaces")
    parser.add_argument("--seed", type=int, default=1, help="of the data")
    arguments = parser.parse_args()
    sys.exit(not run_jobs(arguments.pattern, arguments.full, arguments.seed))
