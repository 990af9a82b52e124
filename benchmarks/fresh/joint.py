"""Random definitions, regions, states and tuples, against SciPy's densities and quadrature."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, stats

import bayes_sym
from benchmarks.fresh.outcomes import Outcome, call_product, format_value, is_closed_form

TOLERANCE = 1e-6
MAX_COUNT = 200
"""The value at which the oracle truncates a sum over counts."""


class Case(NamedTuple):
    """A model whose question is the posterior mean of `target` given x."""

    model: str
    target: str
    draw_point: Callable[[], tuple[float | list[float], float]]
    """Returns a value of x, and the expected answer at it."""


def draw_distribution(generator: random.Random, is_discrete: bool) -> tuple[str, Any]:
    """Return the text of a distribution and its SciPy equivalent."""
    a, b, p = generator.randint(1, 4), generator.randint(1, 3), generator.choice([0.2, 0.5, 0.7])
    discrete = [
        (f"Poisson({a})", stats.poisson(a)),
        (f"Binomial({a + b}, {p})", stats.binom(a + b, p)),
        (f"Geometric({p}, start=0)", stats.geom(p, loc=-1)),
        (f"DiscreteUniform({b}, {a + b})", stats.randint(b, a + b + 1)),
    ]
    continuous = [
        (f"N({a}, {b})", stats.norm(a, math.sqrt(b))),
        (f"Exponential(rate={b})", stats.expon(scale=1 / b)),
        (f"Gamma({a}, rate={b})", stats.gamma(a, scale=1 / b)),
        (f"Uniform({b}, {a + b})", stats.uniform(b, a)),
    ]
    return generator.choice(discrete if is_discrete else continuous)


def compute_density(distribution: Any, value: Any) -> Any:
    return distribution.pmf(value) if hasattr(distribution, "pmf") else distribution.pdf(value)


def draw_value(generator: random.Random, distribution: Any) -> float:
    return float(distribution.ppf(generator.uniform(0.05, 0.95)))


def integrate_mean(weight: Callable[[float], float], lo: float, hi: float) -> float:
    total, moment = (integrate.quad(lambda t, k=k: t**k * weight(t), lo, hi, epsabs=0)[0] for k in (0, 1))
    return moment / total


def generate_definition(generator: random.Random) -> Case:
    is_discrete = generator.random() < 0.4
    (signal_text, signal), (noise_text, noise) = (draw_distribution(generator, is_discrete) for _ in range(2))
    slope, target = generator.choice([1, 1, -1, 2]), generator.choice(["theta", "theta", "theta + 3*w"])

    def draw_point() -> tuple[float, float]:
        x = draw_value(generator, signal) + slope * draw_value(generator, noise)

        def weight(theta: Any) -> Any:
            return compute_density(signal, theta) * compute_density(noise, (x - theta) / slope)

        if is_discrete:
            mean = np.average(values := np.arange(MAX_COUNT), weights=weight(values))
        else:
            lo, hi = sorted(x - slope * end for end in noise.support())
            mean = integrate_mean(weight, max(lo, signal.support()[0]), min(hi, signal.support()[1]))
        return x, mean if target == "theta" else mean + 3 * (x - mean) / slope

    return Case(f"theta ~ {signal_text}; w ~ {noise_text}; x = theta + ({slope})*w", target, draw_point)


def generate_region(generator: random.Random) -> Case:
    width, height, gap = generator.randint(1, 3), generator.randint(1, 3), generator.randint(1, 2)
    slope, power, weight = generator.randint(1, 3), generator.randint(0, 2), generator.randint(0, 2)
    bounds = f"0 < x < {width}, 0 < theta < {height}, x - {gap} < theta < {slope}*x"

    def draw_point() -> tuple[float, float]:
        x = generator.uniform(0.05, 0.95) * min(width, height + gap)
        return x, integrate_mean(lambda t: t**power + weight * x, max(0, x - gap), min(height, slope * x))

    return Case(f"(x, theta) ~ density(theta^{power} + {weight}*x, {bounds})", "theta", draw_point)


def generate_states(generator: random.Random) -> Case:
    is_discrete, size = generator.random() < 0.5, generator.choice([None, 3])
    cases = {label: draw_distribution(generator, is_discrete) for label in "ABC"}
    left = "x" if size is None else "x[1..n]"
    statements = "; ".join(f"{left} | box = {label} ~ {text}" for label, (text, _) in cases.items())

    def draw_point() -> tuple[float | list[float], float]:
        source = generator.choice(list(cases.values()))[1]
        values = [draw_value(generator, source) for _ in range(size or 1)]
        weights = np.array([0.2, 0.3, 0.5]) * [np.prod(compute_density(case, values)) for _, case in cases.values()]
        return values if size else values[0], weights[1] / weights.sum()

    return Case(f"box ~ Discrete({{A: 0.2, B: 0.3, C: 0.5}}); {statements}", "Indicator(box = B)", draw_point)


def generate_tuples(generator: random.Random) -> Case:
    states = generator.sample([(a, b) for a in range(1, 4) for b in range(1, 4)], 4)
    probabilities = dict(zip(states, (0.1, 0.2, 0.3, 0.4), strict=True))

    def draw_point() -> tuple[float, float]:
        x = generator.uniform(0.1, 4)
        weights = [p * stats.gamma(a, scale=1 / b).pdf(x) for (a, b), p in probabilities.items()]
        return x, np.average([a / b for a, b in states], weights=weights)

    return Case(f"(a, b) ~ Discrete({probabilities}); x ~ Gamma(a, rate=b)", "a/b", draw_point)


GENERATORS = {
    "definition": generate_definition,
    "region": generate_region,
    "states": generate_states,
    "tuples": generate_tuples,
}


def check_seed(seed: int, timeout: float | None = None, point_count: int = 2) -> Outcome:
    group = list(GENERATORS)[seed % len(GENERATORS)]
    case, outcome = GENERATORS[group](random.Random(seed)), Outcome(seed, group)
    reproduction = f"{case.model!r}, target={case.target!r}"
    result, failure = call_product(lambda: bayes_sym.Model(case.model).find("mean", target=case.target), timeout)
    if result is None:
        verdict, reason = failure or ("WRONG", "DoesNotExist")
        outcome.points.append((verdict, f"{reason}: {reproduction}"))
        return outcome
    outcome.is_closed_form = is_closed_form(result)
    for x, expected in (case.draw_point() for _ in range(point_count)):
        value, failure = call_product(lambda x=x: result.evaluate(x=x), timeout)
        is_right = value is not None and math.isclose(value, expected, rel_tol=TOLERANCE, abs_tol=1e-9)
        verdict, reason = failure or ("right" if is_right else "WRONG", f"{format_value(value)}, expected {expected}")
        outcome.points.append((verdict, f"{reason}: {reproduction}, x={x}"))
    return outcome
