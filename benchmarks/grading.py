"""Checking one answer, and grading tables of answers and files of worked problems: `python -m benchmarks.grading`."""

import argparse
import csv
import itertools
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bayes_sym import Problem
from benchmarks.submissions import WORKED_PROBLEMS, write_submission
from benchmarks.timing import (
    USAGE_HEADER,
    describe_machine,
    format_milliseconds,
    format_table,
    measure_command,
    write_sheet,
)

# Each problem with its right and its wrong answers. K stands for a number, so that no two answers are one formula.
PROBLEMS = [
    (
        {"model": "theta ~ Beta(a, b); x ~ Binomial(n, theta)"},
        [r"\hat\theta = \frac{Kx + Ka}{Kn + Ka + Kb}", "K - (K*(n + a + b) - x - a)/(n + a + b)"],
        [r"\frac{Kx + Ka - K}{Kn + Ka + Kb - 2 \cdot K}", "(x + a)/(n + a + b + K)"],
    ),
    (
        {"model": "lambda ~ Gamma(a, rate=b); x[1..n] ~ Poisson(lambda)", "find": "posterior"},
        [r"\lambda \mid x \sim \text{Gamma}(a + \sum (x_i + K) - Kn, b + n)", "p(λ|x) ∝ K λ^(a+Σxᵢ−1) e^(−(b+n)λ)"],
        ["Gamma(a + (K xbar + K)/K - 1, b + n)", "Gamma(a + sum(x), b + n + K)"],
    ),
    (
        {"model": "mu ~ N(m, tau^2); x[1..n] ~ N(mu, sigma^2)"},
        [r"E[\mu|x] = \frac{Kn\tau^2\bar x + K\sigma^2 m}{Kn\tau^2 + K\sigma^2}", "(Kτ²Σxᵢ + Kσ²m)/(Knτ² + Kσ²)"],
        ["(K*tau**2*mean(x) + K*sigma**2*m)/(K*tau**2 + K*sigma**2)", "(n xbar + K m)/(n + K)"],
    ),
    (
        {"model": "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta)", "loss": "linex(c)"},
        [r"\frac{a + n}{c}\log\left(1 + \frac{Kc}{Kb + K\sum x_i}\right)"],
        ["(K a + K n)/(K b + K sum(x))"],
    ),
]


def iter_answers() -> Iterator[tuple[int, str, str]]:
    """Yield an infinite sequence of distinct (problem index, answer text, expected status)."""
    for number in itertools.count(2):
        for index, (_, right, wrong) in enumerate(PROBLEMS):
            for status, texts in (("correct", right), ("incorrect", wrong)):
                yield from ((index, text.replace("K", f" {number} ").strip(), status) for text in texts)


def measure_single_answers(count: int) -> Iterator[list[Any]]:
    """Yield timing rows for `count` uncached answers to solved problems. Incorrect answers include
    mistake diagnosis.
    """
    problems = [Problem(**options) for options, _, _ in PROBLEMS]
    for problem in problems:
        problem.check("1/7")
    times: dict[str, list[float]] = {"all": [], "correct": [], "incorrect": []}
    for index, text, status in itertools.islice(iter_answers(), count):
        start = time.perf_counter()
        verdict = problems[index].check(text)
        for kind in ("all", status):
            times[kind].append(time.perf_counter() - start)
        assert verdict.status == status, verdict
    for kind, seconds in times.items():
        yield [
            kind,
            len(seconds),
            format_milliseconds(statistics.median(seconds)),
            format_milliseconds(np.quantile(seconds, 0.95)),
        ]


def _grade_answers(label: str, directory: Path, answers: str, expected_statuses: list[str]) -> list[Any]:
    """Return the table row for grading `answers` in `directory` with the command line."""
    usage = measure_command(["grade", "sheet.toml", answers, "-o", "marks.csv"], directory)
    with (directory / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        statuses = [mark["status"] for mark in csv.DictReader(file)]
    assert statuses == expected_statuses, Counter(zip(statuses, expected_statuses, strict=False))
    return [label, *usage]


def measure_grading(count: int) -> list[Any]:
    """Return the table row for a table of `count` distinct answers."""
    entries = list(itertools.islice(iter_answers(), count))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_sheet(directory / "sheet.toml", (options for options, _, _ in PROBLEMS))
        with (directory / "answers.csv").open("w", encoding="utf-8", newline="") as file:
            rows = ((f"s{k}", index + 1, text) for k, (index, text, _) in enumerate(entries))
            csv.writer(file).writerows([("student", "problem", "answer"), *rows])
        return _grade_answers(f"{count:,} distinct answers", directory, "answers.csv", [entry[2] for entry in entries])


def measure_submissions(count: int) -> list[Any]:
    """Return the table row for `count` distinct files of five worked problems."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_sheet(directory / "sheet.toml", (problem.options for problem in WORKED_PROBLEMS))
        (directory / "class").mkdir()
        statuses = [status for number in range(count) for status in write_submission(directory / "class", number)]
        return _grade_answers(f"{count:,} files of five worked problems", directory, "class", statuses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[2_000, 20_000], help="answers in each table")
    parser.add_argument("--files", type=int, default=200, help="submitted files; by default, 200")
    arguments = parser.parse_args()
    print(
        format_table(["single answers", "count", "median ms", "95% under"], measure_single_answers(420)),
        end="\n\n",
        flush=True,
    )
    rows = [*map(measure_grading, arguments.sizes), measure_submissions(arguments.files)]
    print(format_table(["input", *USAGE_HEADER], rows), describe_machine(), sep="\n\n")


if __name__ == "__main__":
    main()
