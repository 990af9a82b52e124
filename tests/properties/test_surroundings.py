"""Results depend only on the problem and do not modify the caller's global state."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest

import bayes_sym as bs

PROBLEMS = [
    dict(model="theta ~ Beta(a, b); x ~ Binomial(n, theta)", find="bayes_risk"),
    dict(model="theta ~ Gamma(a, rate=b); y[1..n] ~ Poisson(theta)", loss="linex(c)"),
    dict(model="theta ~ Gamma(a, rate=b); y[1..n] ~ Exponential(rate=theta)", loss="absolute"),
    dict(model="u ~ Pareto(shape=a, scale=b); y[1..n] ~ Uniform(0, u)", find="posterior"),
    dict(model="theta ~ Mixture({N(0, b^2): 1/2, Point(0): 1/2}); x ~ N(theta, 1)"),
    dict(model="t ~ Gamma(a, rate=b); mu ~ N(c, 1/t); y[1..n] ~ N(mu, 1/t)", find="posterior", target="mu"),
    dict(model="theta ~ Laplace(0, b); x ~ N(theta, 1)", loss="map"),
    dict(model="theta ~ Cauchy(0, 1); x ~ N(theta, 1)"),
]
VALUES = dict(a=2.5, b=1.5, c=0.5, n=3, x=2, y=[3, 1, 4], u=4.5, mu=1)


def collect_outputs(result):
    return result.steps.latex("all"), result.expr, result.evaluate(**VALUES)


def solve_and_collect(table):
    return collect_outputs(bs.Problem(**table).solve())


def test_threads_give_equal_results():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(solve_and_collect, [table for table in PROBLEMS for _ in range(2)]))
    assert together[::2] == together[1::2] == list(map(solve_and_collect, PROBLEMS))


def test_threads_may_share_a_model():
    text, losses = PROBLEMS[1]["model"], ["squared", "stein", "linex(c)", "absolute", "map", "precautionary"]
    shared = bs.Model(text)
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda loss: collect_outputs(shared.estimator(loss)), losses))
    assert together == [collect_outputs(bs.Model(text).estimator(loss)) for loss in losses]


def test_result_is_independent_of_hash_seed():
    program = f"import bayes_sym\nfor table in {PROBLEMS}: print(bayes_sym.Problem(**table).solve().steps.latex('all'))"
    expected = "".join(solve_and_collect(table)[0] + "\n" for table in PROBLEMS)
    for seed in ("0", "1", "42"):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == expected


@pytest.mark.parametrize("table", PROBLEMS)
def test_results_survive_pickling(table):
    result = bs.Problem(**table).solve()
    copy = pickle.loads(pickle.dumps(result))
    assert collect_outputs(copy) == collect_outputs(result)
    assert copy.find("prior").expr == result.find("prior").expr


@pytest.mark.parametrize("digits", [5, 60])
def test_the_users_precision_is_neither_used_nor_changed(digits):
    with mpmath.workdps(digits):
        actual = [solve_and_collect(table)[2] for table in PROBLEMS]
        assert mpmath.mp.dps == digits
    assert actual == pytest.approx([solve_and_collect(table)[2] for table in PROBLEMS], rel=1e-12)
