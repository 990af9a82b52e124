"""Time numerical answers, in CPU time, beside the SciPy code that a practised user would write.

Run `python -m benchmarks.numerical [PATTERN]`. Our time includes parsing, deriving, verifying and evaluating.
The exit status is 1 if a value differs from SciPy's.
"""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats

import bayes_sym as bs

RANDOM = np.random.default_rng(11)
CAUCHY_DATA = RANDOM.standard_cauchy(2000).round(3) - 2.5
LIFETIMES = (3 * RANDOM.weibull(1.7, 60)).round(3)
DOSES = RANDOM.normal(size=80).round(2)
RESPONSES = RANDOM.binomial(1, special.expit(DOSES))
MIXTURE_DATA = [-0.6, 2.4, 3.3, 0.2, 1.1, 2.9, 3.8, 0.5, -1.2, 2.1]
LOCATION = "t ~ N(0, 25); x[1..n] ~ Cauchy(t, 1)"
LOCATION_SCALE = "t ~ N(0, 25); s ~ Gamma(2, rate=1); x[1..n] ~ Cauchy(t, s)"
WEIBULL = "k ~ Gamma(2, rate=1); s ~ Gamma(2, rate=1); x[1..n] ~ Weibull(shape=k, scale=s)"
LOGISTIC = "t ~ N(0, 4); s ~ N(0, 4); x[1..n] ~ Bernoulli(expit(s + t*z[i]))"
MIXTURE = f"w ~ Beta(2, 2); x[1..10] ~ Mixture({{N(0, 1): w, N(3, 1): 1 - w}}); observe x = {MIXTURE_DATA}"
TWO_RATES = (
    "p ~ Beta(1, 1); q ~ Beta(1, 1); x ~ Binomial({0}, p); y ~ Binomial({0}, q); observe x = {1}; observe y = {2}"
)
TWO_MEANS = (
    "a ~ Flat; u ~ density(1/u, 0, oo); x[1..12] ~ N(a, u); observe mean(x) = 5; observe sum(x^2) = 344;"
    "b ~ Flat; v ~ density(1/v, 0, oo); y[1..16] ~ N(b, v); observe mean(y) = 7; observe sum(y^2) = 919"
)


class Job(NamedTuple):
    ours: Callable[[], Any]
    by_hand: Callable[[], Any]


def solve_problem(model: str, find: str, data: dict[str, Any] | None = None, **options: str) -> Any:
    return bs.Problem(model, find, **options).solve().evaluate(**(data or {}))


def integrate_kernel(log_kernel: Callable[[float], float], lo: float, hi: float, mode: float, order: int = 0) -> float:
    peak = log_kernel(mode)
    points = [mode] if lo < mode < hi else None
    return integrate.quad(lambda t: t**order * np.exp(log_kernel(t) - peak), lo, hi, points=points, limit=200)[0]


def compute_mean(log_kernel: Callable[[float], float], lo: float, hi: float, mode: float) -> float:
    return integrate_kernel(log_kernel, lo, hi, mode, 1) / integrate_kernel(log_kernel, lo, hi, mode)


def compute_joint_mean(log_kernel: Callable[[float, float], float], box: list[float], mode: list[float]) -> float:
    """Return the mean of the first argument of `log_kernel`; `box` has its bounds and then those of the second."""
    peak = log_kernel(*mode)
    total, moment = (
        integrate.dblquad(lambda v, u, k=order: u**k * np.exp(log_kernel(u, v) - peak), *box)[0] for order in (0, 1)
    )
    return moment / total


def find_quantiles(cdf: Callable[[float], float], levels: list[float], lo: float, hi: float) -> list[float]:
    return [optimize.brentq(lambda t, level=level: cdf(t) - level, lo, hi, xtol=1e-10) for level in levels]


def integrate_against(distribution: Any, function: Callable[[float], float]) -> float:
    return integrate.quad(lambda t: distribution.pdf(t) * function(t), *distribution.ppf([1e-13, 1 - 1e-13]))[0]


def compute_log_cauchy(size: int, t: float, s: float = 1) -> float:
    return -t * t / 50 - size * np.log(s) - np.log1p(((CAUCHY_DATA[:size] - t) / s) ** 2).sum()


def compute_log_weibull(k: float, s: float) -> float:
    scaled = LIFETIMES / s
    return np.log(k * s) - k - s + (np.log(k / s) + (k - 1) * np.log(scaled) - scaled**k).sum()


def compute_log_mixture(w: float) -> float:
    densities = w * stats.norm.pdf(MIXTURE_DATA) + (1 - w) * stats.norm.pdf(MIXTURE_DATA, 3)
    return np.log(w * (1 - w)) + np.log(densities).sum()


def compute_location_interval(size: int) -> list[float]:
    integrate_to = partial(integrate_kernel, partial(compute_log_cauchy, size), -9, mode=-2.5)
    total = integrate_to(5)
    return find_quantiles(lambda t: integrate_to(t) / total, [0.025, 0.975], -4, -1)


def build_rate_job(counts: tuple[int, int, int], target: str, bound: Callable[[float, float], float]) -> Job:
    """Return the job of a 95% interval for `target`, which is at most t where q is at most `bound`(p, t)."""
    size, *successes = counts
    first, second = (stats.beta(count + 1, size - count + 1) for count in successes)
    lo, hi = (-1, 1) if target == "q - p" else (0.01, 200)
    return Job(
        partial(solve_problem, TWO_RATES.format(*counts), "interval(0.95)", target=target),
        lambda: find_quantiles(
            lambda t: integrate_against(first, lambda p: second.cdf(bound(p, t))), [0.025, 0.975], lo, hi
        ),
    )


def build_test_job(size: int, x: int, y: int) -> Job:
    return Job(
        partial(solve_problem, TWO_RATES.format(size, x, y), "probability", event="q > p"),
        lambda: integrate_against(stats.beta(x + 1, size - x + 1), stats.beta(y + 1, size - y + 1).sf),
    )


def build_location_job(size: int) -> Job:
    return Job(
        partial(solve_problem, LOCATION, "mean", {"x": CAUCHY_DATA[:size]}),
        partial(compute_mean, partial(compute_log_cauchy, size), -9, 5, -2.5),
    )


def compute_odds_bound(p: float, ratio: float) -> float:
    return special.expit(special.logit(p) + np.log(ratio))


def compute_difference_quantile() -> list[float]:
    first, second = stats.t(11, 5, np.sqrt(4 / 12)), stats.t(15, 7, 0.75)
    return find_quantiles(lambda t: integrate_against(first, lambda a: second.cdf(a + t)), [0.05], -5, 5)


def compute_location_mass(size: int, lo: float, hi: float) -> float:
    return integrate_kernel(partial(compute_log_cauchy, size), lo, hi, -2.5)


def find_equal_densities(size: int, width: float) -> float:
    """Return the lower end of the interval of this `width` at both ends of which the posterior density is equal."""
    log_kernel = partial(compute_log_cauchy, size)
    return optimize.brentq(lambda t: log_kernel(t) - log_kernel(t + width), -3.5 - width, -1.5, xtol=1e-12)


def compute_shortest_interval(size: int) -> list[float]:
    def compute_excess(width: float) -> float:
        return compute_location_mass(size, lo := find_equal_densities(size, width), lo + width) - required_mass

    required_mass = 0.95 * compute_location_mass(size, -9, 5)
    width = optimize.brentq(compute_excess, 0.05, 2, xtol=1e-10)
    return [lo := find_equal_densities(size, width), lo + width]


def compute_capped_estimate(size: int, cap: float) -> float:
    """Return the minimizer of E[min((t − d)², `cap`²)], which is the mean of t within `cap` of it."""
    log_kernel = partial(compute_log_cauchy, size)
    return optimize.brentq(lambda d: compute_mean(log_kernel, d - cap, d + cap, -2.5) - d, -3.5, -1.5, xtol=1e-10)


def compute_log_logistic(slope: float, intercept: float) -> float:
    logits = intercept + slope * DOSES
    return -(slope**2 + intercept**2) / 8 + (RESPONSES * logits - np.logaddexp(0, logits)).sum()


JOBS = {
    "mean, 150 Cauchy values": build_location_job(150),
    "mean, 2,000 Cauchy values": build_location_job(2000),
    "interval, 150 Cauchy values": Job(
        partial(solve_problem, LOCATION, "interval(0.95)", {"x": CAUCHY_DATA[:150]}),
        partial(compute_location_interval, 150),
    ),
    "shortest interval, 150 Cauchy values": Job(
        partial(solve_problem, LOCATION, "hdi(0.95)", {"x": CAUCHY_DATA[:150]}), partial(compute_shortest_interval, 150)
    ),
    "estimator under a capped loss, 150 Cauchy values": Job(
        partial(solve_problem, LOCATION, "estimator", {"x": CAUCHY_DATA[:150]}, loss="min((t - d)^2, 0.04)"),
        partial(compute_capped_estimate, 150, 0.2),
    ),
    "mean of a mixture weight, 10 values": Job(
        partial(solve_problem, MIXTURE, "mean"), partial(compute_mean, compute_log_mixture, 0, 1, 0.5)
    ),
    "P(q > p), 400 an arm": build_test_job(400, 61, 75),
    "P(q > p), 1,000,000 an arm": build_test_job(10**6, 41_000, 41_400),
    "interval of q − p, 15 an arm": build_rate_job((15, 4, 9), "q - p", np.add),
    "interval of q − p, 50,000 an arm": build_rate_job((50_000, 2100, 2230), "q - p", np.add),
    "interval of an odds ratio, 15 an arm": build_rate_job((15, 4, 9), "q/(1-q)/(p/(1-p))", compute_odds_bound),
    "interval of an odds ratio, 900 an arm": build_rate_job((900, 77, 52), "q/(1-q)/(p/(1-p))", compute_odds_bound),
    "quantile of a difference of normal means": Job(
        partial(solve_problem, TWO_MEANS, "quantile(0.05)", target="b - a"), compute_difference_quantile
    ),
    "mean of a Weibull shape, 60 values": Job(
        partial(solve_problem, WEIBULL, "mean", {"x": LIFETIMES}, target="k"),
        partial(compute_joint_mean, compute_log_weibull, [0.5, 4, 1, 7], [1.7, 3]),
    ),
    "mean of a logistic slope, 80 values": Job(
        partial(solve_problem, LOGISTIC, "mean", {"x": RESPONSES, "z": DOSES}, target="t"),
        partial(compute_joint_mean, compute_log_logistic, [-2, 5, -3, 3], [1, 0]),
    ),
    "mean of a location with unknown scale, 150 values": Job(
        partial(solve_problem, LOCATION_SCALE, "mean", {"x": CAUCHY_DATA[:150]}, target="t"),
        partial(
            compute_joint_mean, lambda t, s: compute_log_cauchy(150, t, s) + np.log(s) - s, [-4, -1, 0.3, 3], [-2.5, 1]
        ),
    ),
}


def measure_call(function: Callable[[], Any]) -> tuple[Any, float]:
    """Return the result of `function`, and its CPU time in milliseconds."""
    start = time.process_time()
    return function(), 1e3 * (time.process_time() - start)


def run_jobs(pattern: str) -> bool:
    """Print a Markdown row for each job whose name matches `pattern`; return whether all values agree."""
    solve_problem("t ~ N(0, 1); x ~ Logistic(t, 1)", "median", {"x": 1})  # the imports are not timed
    print("| job | ours, ms | SciPy, ms | relative difference |\n| --- | --- | --- | --- |")
    differences = []
    for name in filter(re.compile(pattern).search, JOBS):
        with bs.time_limit(60):
            (actual, our_time), (expected, scipy_time) = map(measure_call, JOBS[name])
        differences.append(np.max(abs(np.divide(actual, expected) - 1)))
        print(f"| {name} | {our_time:,.0f} | {scipy_time:,.0f} | {differences[-1]:.0e} |", flush=True)
    return all(difference < 1e-6 for difference in differences)


if __name__ == "__main__":
    sys.exit(not run_jobs(sys.argv[1] if len(sys.argv) > 1 else ""))
