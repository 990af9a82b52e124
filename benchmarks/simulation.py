"""Time simulation studies in processor seconds: `python -m benchmarks.simulation`."""

import time

import bayes_sym as bs
from benchmarks.timing import describe_machine, format_table

LIFETIMES = "theta ~ Gamma(2, rate=1); x[1..n] ~ Exponential(rate=theta)"
BURR = "theta ~ Gamma(2, rate=1); x[1..n] ~ cdf(1 - (1 + x^2)^(-theta), 0, oo)"
LOSSES = ("squared", "linex(1)", "entropy(1)", "precautionary")
GRID = {"theta": [0.5, 1.5, 3], "n": [10, 25, 50, 100]}
STUDIES = {
    "exponential sample, 12 settings, with the quick exact risks": (LIFETIMES, GRID),
    "the same without exact risks": (LIFETIMES, {**GRID, "exact": False}),
    "the same, censored at a time": (LIFETIMES + " censored at 1", {**GRID, "exact": False}),
    "the same, with a typed cdf": (BURR, {**GRID, "exact": False}),
    "the typed cdf with θ drawn, one setting": (BURR, {"n": 25, "exact": False}),
}


def time_study(text: str, keywords: dict) -> float:
    """Return the time of a study of five rules with 10,000 replications, after the Bayes rules are derived."""
    model = bs.Model(text)
    rules = {loss: model.estimator(loss) for loss in LOSSES} | {"mle": "ml"}
    start = time.process_time()
    model.simulate(rules, progress=False, **keywords)
    return time.process_time() - start


if __name__ == "__main__":
    rows = [(name, f"{time_study(*study):.1f}") for name, study in STUDIES.items()]
    print(format_table(["study", "processor seconds"], rows), describe_machine(), sep="\n\n")
