"""Writing the notes for a long sheet of distinct course problems: `python -m benchmarks.sheets`."""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import USAGE_HEADER, describe_machine, format_table, measure_command, write_sheet

# Each model in symbols, and with numbers. K stands for a number, so that no two problems have the same model.
MODELS = (
    ("theta ~ Beta(aK, b); x ~ Binomial(n, theta)", "theta ~ Beta(2, K); x ~ Binomial(20, theta); observe x = 7"),
    (
        "theta ~ Gamma(aK, rate=b); x[1..n] ~ Poisson(theta)",
        "theta ~ Gamma(K, rate=2); x[1..5] ~ Poisson(theta); observe x = [3, 0, 2, 4, 1]",
    ),
    (
        "theta ~ Gamma(aK, rate=b); x[1..n] ~ Exponential(rate=theta)",
        "theta ~ Gamma(K, rate=3); x[1..4] ~ Exponential(rate=theta); observe x = [1.2, 0.4, 2.5, 0.9]",
    ),
    (
        "theta ~ N(mK, tau^2); x[1..n] ~ N(theta, sigma^2)",
        "theta ~ N(K, 4); x[1..9] ~ N(theta, 9); observe mean(x) = 12.5",
    ),
    (
        "theta ~ Beta(aK, b); x[1..n] ~ Geometric(theta, start=0)",
        "theta ~ Beta(K, 3); x ~ Geometric(theta, start=0); observe x = 4",
    ),
    (
        "theta ~ InverseGamma(aK, scale=b); x[1..n] ~ N(0, theta)",
        "theta ~ InverseGamma(K, scale=2); x[1..3] ~ N(0, theta); observe x = [1, -2, 0.5]",
    ),
    (
        "theta ~ Pareto(shape=aK, scale=m); x[1..n] ~ Uniform(0, theta)",
        "theta ~ Pareto(shape=K, scale=2); x[1..3] ~ Uniform(0, theta); observe x = [3, 1, 5]",
    ),
)
QUESTIONS = (
    {"find": "posterior", "wording": r"Find the posterior distribution of $\theta$."},
    {"wording": r"Find the Bayes estimator of $\theta$ under squared-error loss."},
    {"loss": "map", "wording": r"Find the *maximum a posteriori* estimate $\hat\theta$."},
    {"find": "posterior_variance", "wording": r"Compute $\operatorname{Var}(\theta \mid x)$."},
    {"find": "mean", "wording": r"Show that the posterior mean $E[\theta \mid x]$ exists, and find it."},
)


def iter_problems() -> Iterator[dict[str, str]]:
    """Yield an infinite sequence of problems with distinct models; every second one has numerical data."""
    for k in itertools.count():
        model = MODELS[k % len(MODELS)][k % 2].replace("K", str(3 + k // len(MODELS)))
        yield {"model": model, **QUESTIONS[k % len(QUESTIONS)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", type=int, default=200, help="problems in the sheet; by default, 200")
    size = parser.parse_args().size
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_sheet(directory / "sheet.toml", itertools.islice(iter_problems(), size))
        outputs = ("first.tex", "second.tex")
        rows = [[size, *measure_command(["notes", "sheet.toml", "-o", output], directory)] for output in outputs]
        assert len({(directory / output).read_bytes() for output in outputs}) == 1, "the two runs differ"
    print(format_table(["problems", *USAGE_HEADER], rows), describe_machine(), sep="\n\n")


if __name__ == "__main__":
    main()
