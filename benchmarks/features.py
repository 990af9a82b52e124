"""Each feature at its usual size and at ten times it, and the command line: `python -m benchmarks.features`."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import bayes_sym
from bayes_sym import Model, Problem
from benchmarks.derivations import DERIVATIONS
from benchmarks.timing import Timeout, describe_machine, format_milliseconds, format_table, time_cold_call

Job = Callable[[int], Callable[[], Any]]
"""Prepares a job of some size, and returns the part that is timed."""


def build_mixture_model(components: int) -> str:
    parts = ", ".join(f"Beta({k + 1}, {components - k + 1}): 1/{components}" for k in range(components))
    return f"theta ~ Mixture({{{parts}}}); x ~ Binomial(n, theta)"


def build_finite_prior_model(points: int) -> str:
    parts = ", ".join(f"{k + 1}: 1/{points}" for k in range(points))
    return f"theta ~ Discrete({{{parts}}}); x[1..n] ~ Poisson(theta)"


def build_poisson_model(statement_count: int) -> str:
    return "; ".join(["theta ~ Gamma(a, rate=b)", *(f"x{k} ~ Poisson(t{k}*theta)" for k in range(statement_count))])


def build_normal_model(statement_count: int) -> str:
    return "; ".join(["theta ~ N(mu, tau^2)", *(f"x{k} ~ N(theta, s{k}^2)" for k in range(statement_count))])


def build_observed_model(size: int) -> str:
    return f"theta ~ Gamma(a, rate=b); x[1..{size}] ~ Poisson(theta); observe x = {[k % 7 for k in range(size)]}"


def make_derivation_job(model: Callable[[int], str], **query: str) -> Job:
    return lambda size: lambda: Problem(model(size), **query).solve()


def make_steps_job(model: Callable[[int], str]) -> Job:
    return lambda size: Problem(model(size)).solve().steps.latex


def prepare_notes_job(problem_count: int) -> Callable[[], Any]:
    directory = tempfile.TemporaryDirectory()
    selected = itertools.islice(itertools.cycle(DERIVATIONS[:20]), problem_count)
    # Each problem has a uniquely named constant, so that none is served from a cache.
    entries = (
        {"model": item.model.replace("(a,", f"(a{k},").replace("(m,", f"(m{k},"), **item.query}
        for k, item in enumerate(selected)
    )
    tables = ("[[problem]]\n" + "".join(f"{key} = {json.dumps(text)}\n" for key, text in e.items()) for e in entries)
    Path(directory.name, "sheet.toml").write_text("\n".join(tables))

    def write_notes():
        document = bayes_sym.notes(Path(directory.name, "sheet.toml"))
        if document.failures:
            raise bayes_sym.NotDerived(str(document.failures))
        return document.latex()

    return write_notes


def prepare_figure_job(components: int) -> Callable[[], Any]:
    return lambda: bayes_sym.figure(build_mixture_model(components), n=10, x=3)._repr_png_()


def prepare_slider_job(components: int) -> Callable[[], Any]:
    controls, *outputs = Model(build_mixture_model(components)).sliders(n=10, x=3).children
    slider, positions = next(item for item in controls.children if item.description == "x"), itertools.cycle([4, 5, 6])

    def move_slider():
        slider.value = next(positions)
        if errors := [item.value for item in outputs if isinstance(item.value, str) and item.value]:
            raise bayes_sym.NotDerived(errors[0])

    return move_slider


def prepare_evaluation_job(size: int) -> Callable[[], Any]:
    result = Problem("theta ~ InverseGamma(a, scale=b); x[1..n] ~ N(mu, theta)").solve()
    sample = np.random.default_rng(0).normal(size=size)
    return lambda: result.evaluate(a=3, b=2, mu=0, x=sample)


JOBS: dict[str, tuple[Job, int]] = {
    "mean, mixture components": (make_derivation_job(build_mixture_model), 5),
    "posterior, mixture components": (make_derivation_job(build_mixture_model, find="posterior"), 5),
    "mean, points of a finite prior": (make_derivation_job(build_finite_prior_model), 5),
    "mean, Poisson data statements": (make_derivation_job(build_poisson_model), 2),
    "mean, normal data statements": (make_derivation_job(build_normal_model), 2),
    "mean, observed values": (make_derivation_job(build_observed_model), 100),
    "steps in LaTeX, mixture components": (make_steps_job(build_mixture_model), 5),
    "steps in LaTeX, data statements": (make_steps_job(build_poisson_model), 2),
    "notes, problems": (prepare_notes_job, 20),
    "figure as PNG, mixture components": (prepare_figure_job, 5),
    "slider's redraw, mixture components": (prepare_slider_job, 5),
    "evaluate, observations": (prepare_evaluation_job, 10**5),
}


def measure_scaling(timeout: float) -> Iterator[list[Any]]:
    """Yield a table row per job with its time at the usual size and at ten times that size."""
    for name, (job, size) in JOBS.items():
        print(f"Timing {name}", file=sys.stderr, flush=True)
        times = []
        try:
            job(2)()  # imports are not timed
            for job_size in (size, 10 * size):
                times.append(time_cold_call(job(job_size), timeout)[0])
        except (Timeout, bayes_sym.BayesSymError) as error:
            yield [name, f"{size:,}", *map(format_milliseconds, times), *[type(error).__name__] * (2 - len(times)), "–"]
        else:
            yield [name, f"{size:,}", *map(format_milliseconds, times), f"{times[1] / times[0]:.1f}"]


_DERIVE = ["-m", "bayes_sym", "derive"]
COMMANDS = {
    '`python -c "import sympy"`': ["-c", "import sympy"],
    "`bayes-sym derive`, Beta-Binomial": [*_DERIVE, "theta ~ Beta(a, b)", "x ~ Binomial(n, theta)"],
    "`bayes-sym derive`, normal sample, LINEX, LaTeX": [
        *_DERIVE, "theta ~ N(mu, tau^2)", "x[1..n] ~ N(theta, sigma^2)", "--loss", "linex(a)", "--format", "latex",
    ],
    "`bayes-sym --help`": ["-m", "bayes_sym", "--help"],
}  # fmt: skip
# A child's peak memory starts from its parent's, so a small process starts each command and reports on it.
_MEASUREMENT_SCRIPT = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(status != 0)"""


def _measure_command(arguments: list[str]) -> list[float]:
    """Return the seconds and peak megabytes of a Python process run with `arguments`."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, sys.executable, *arguments]
    return [float(figure) for figure in subprocess.check_output(command, env=environment).split()]


def measure_commands(repeats: int = 25) -> Iterator[list[Any]]:
    """Yield a table row per command. Runs are interleaved, so that system load affects all commands equally."""
    runs = np.median([[_measure_command(arguments) for arguments in COMMANDS.values()] for _ in range(repeats)], axis=0)
    for name, (seconds, megabytes) in zip(COMMANDS, runs, strict=True):
        yield [name, format_milliseconds(seconds), f"{seconds / runs[0][0]:.2f}", f"{megabytes:.0f}"]


def measure_sheets(sheets: list[Path], timeout: float) -> str:
    """Return a table of the median, 95th percentile and slowest solution times of the problems in `sheets`."""
    keys = {"model", "find", "loss", "target", "rule", "event", "against", "actions"}
    times = []
    for sheet in sheets:
        for number, entry in enumerate(tomllib.loads(sheet.read_text())["problem"], 1):

            def solve_entry(entry=entry):
                with suppress(bayes_sym.BayesSymError):  # failures are timed too
                    Problem(**{key: entry[key] for key in keys & entry.keys()}).solve()

            start = time.perf_counter()
            try:
                seconds = time_cold_call(solve_entry, timeout, repeats=2)[0]
            except Timeout:
                seconds = time.perf_counter() - start
            times.append((seconds, entry.get("id", f"{sheet.name}, {number}")))
    seconds = [item for item, _ in times]
    figures = statistics.median(seconds), np.quantile(seconds, 0.95)
    slowest = ", ".join(f"{name} ({format_milliseconds(item)})" for item, name in sorted(times, reverse=True)[:5])
    return format_table(
        ["problems", "median ms", "95% under", "slowest"], [[len(times), *map(format_milliseconds, figures), slowest]]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheets", nargs="*", type=Path, help="time each problem of these sheets instead")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each job")
    options = parser.parse_args()
    if options.sheets:
        print(measure_sheets(options.sheets, options.limit), describe_machine(), sep="\n\n")
        return
    print(format_table(["command", "ms", "÷ import sympy", "peak MB"], measure_commands()), end="\n\n", flush=True)
    print(
        format_table(["job", "size", "ms", "ms at 10 × size", "ratio"], measure_scaling(options.limit)),
        describe_machine(),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
