"""Generates submitted files of five worked problems, for the grading benchmark."""

import json
from pathlib import Path
from typing import NamedTuple


class WorkedProblem(NamedTuple):
    """A problem and its solution, in which K is a number of the student's own and @ is where an error may enter."""

    options: dict[str, str]
    introduction: str
    rows: str
    error: str


WORKED_PROBLEMS = (
    WorkedProblem(
        {"model": "theta ~ Beta(a, b); x ~ Binomial(n, theta)"},
        "By Bayes' theorem, the posterior is proportional to the likelihood times the prior.",
        r"""p(x \mid \theta) &= \binom{n}{x}\theta^x(1-\theta)^{n-x}
        \pi(\theta \mid x) &\propto K \theta^x(1-\theta)^{n-x}\theta^{a-1}(1-\theta)^{b-1}
        &\propto K \theta^{x+a-1@}(1-\theta)^{n-x+b-1}
        \theta \mid x &\sim \mathrm{Beta}(x+a@, n-x+b)
        \hat\theta &= \frac{K(x+a@)}{K(x+a@) + K(n-x+b)}
        &= \frac{x+a@}{n+a+b@}""",
        "+1",
    ),
    WorkedProblem(
        {"model": "lambda ~ Gamma(a, rate=b); x[1..n] ~ Poisson(lambda)", "find": "posterior"},
        "The observations are independent, so the likelihood is a product.",
        r"""L(\lambda) &= \prod_{i=1}^n \frac{e^{-\lambda}\lambda^{x_i}}{x_i!}
        &\propto K e^{-n\lambda}\lambda^{\sum x_i}
        \pi(\lambda \mid x) &\propto K e^{-n\lambda}\lambda^{\sum x_i}\lambda^{a-1}e^{-b\lambda}
        &\propto K \lambda^{a+\sum x_i-1} e^{-(b+n@)\lambda}
        \lambda \mid x &\sim \mathrm{Gamma}\left(a+\sum x_i, b+n@\right)""",
        "-1",
    ),
    WorkedProblem(
        {"model": "mu ~ N(m, tau^2); x[1..n] ~ N(mu, sigma^2)"},
        "We collect the terms in the exponent and complete the square.",
        r"""p(\mu|x) &\propto K\exp\left(-\frac{1}{2\sigma^2}\sum(x_i-\mu)^2\right)\exp(-\frac{(\mu-m)^2}{2\tau^2})
        &\propto K\exp\left(-\frac{n(\bar x-\mu)^2}{2\sigma^2}-\frac{(\mu-m)^2}{2\tau^2}\right)
        &\propto K\exp(-\frac{\mu^2}{2}(\frac{n}{\sigma^2}+\frac1{\tau^2})+\mu(\frac{n\bar x}{\sigma^2}+m/\tau^2))
        E[\mu \mid x] &= \frac{Kn\bar x/\sigma^2 + Km/\tau^2}{Kn/\sigma^2 + K/\tau^2}
        &= \frac{n\tau^2\bar x + \sigma^2 m}{n\tau^2 + @\sigma^2}""",
        "K",
    ),
    WorkedProblem(
        {"model": "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta); assume a > 1", "loss": "map"},
        "We find the posterior and then its mode.",
        r"""\pi(\theta \mid x) &\propto K \theta^n e^{-\theta\sum x_i}\theta^{a-1}e^{-b\theta}
        &\propto K \theta^{a+n-1}e^{-(b+\sum x_i)\theta}
        \theta \mid x &\sim \mathrm{Gamma}(a+n, b+\sum x_i)
        \hat\theta &= \frac{K(a+n-1@)}{Kb+K\sum x_i}
        &= \frac{a+n-1@}{b+n\bar x}""",
        "+1",
    ),
    WorkedProblem(
        {"model": "theta ~ Beta(a, b); x[1..n] ~ Geometric(theta, start=0)", "find": "mean"},
        "The prior is conjugate, as the kernel shows.",
        r"""L(\theta) &= \theta^n(1-\theta)^{\sum x_i}
        \pi(\theta \mid x) &\propto K \theta^n(1-\theta)^{\sum x_i}\theta^{a-1}(1-\theta)^{b-1}
        &\propto K \theta^{a+n-1}(1-\theta)^{b+\sum x_i-1@}
        \theta \mid x &\sim \mathrm{Beta}(a+n, b+\sum x_i@)
        E[\theta \mid x] &= \frac{Ka+Kn}{K(a+n+b+\sum x_i@)}""",
        "-n",
    ),
)


def write_submission(directory: Path, number: int) -> list[str]:
    """Write the LaTeX, R Markdown or notebook file of student `number`; return each problem's expected status."""
    suffix, sections, statuses = (".tex", ".Rmd", ".ipynb")[number % 3], [], []
    for index, problem in enumerate(WORKED_PROBLEMS, 1):
        is_wrong = (number + index) % 4 == 0
        rows = problem.rows.replace("@", problem.error * is_wrong).replace("K", f" {number + 2} ")
        body = " \\\\\n".join(map(str.strip, rows.split("\n")))
        heading = rf"\section*{{Problem {index}}}" if suffix == ".tex" else f"## Problem {index}"
        sections.append(f"{heading}\n\n{problem.introduction}\n\n\\begin{{align*}}\n{body}\n\\end{{align*}}\n")
        statuses.append("incorrect" if is_wrong else "correct")
    text = "\n".join(sections)
    cells = [{"cell_type": "markdown", "metadata": {}, "source": section} for section in sections]
    contents = {
        ".tex": f"\\documentclass{{article}}\n\\begin{{document}}\n{text}\\end{{document}}\n",
        ".Rmd": f"---\ntitle: Homework\n---\n\n{text}",
        ".ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}),
    }
    (directory / f"s{number:05}{suffix}").write_text(contents[suffix], encoding="utf-8")
    return statuses
