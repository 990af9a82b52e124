"""Seeded slices of the combined and the metamorphic suites, and tests of the suites themselves."""

import math
from dataclasses import replace

import pytest
import sympy as sp
from scipy import integrate, stats

from bayes_sym import time_limit
from benchmarks.fresh import families
from benchmarks.fresh.combined import catalog, checks, metamorphic
from benchmarks.fresh.combined.catalog import Likelihood
from benchmarks.fresh.combined.distributions import Mixture, Point, Truncated, build_named, build_typed
from benchmarks.fresh.combined.generator import Problem, bound, draw_features, draw_values, generate_problem
from benchmarks.fresh.combined.losses import JUMPS, WINDOW, JumpLoss
from benchmarks.fresh.combined.oracle import compute_truth
from benchmarks.fresh.combined.statements import format_reproduction
from benchmarks.fresh.outcomes import FAILURE_VERDICTS
from benchmarks.fresh.problems import t, theta, x
from benchmarks.fresh_problems import count_feature_pairs

NORMAL = build_named(families.NormalBySd, theta, 1)
NORMAL_PROBLEM = Problem(
    0, frozenset(), Likelihood("real", NORMAL), build_named(families.NormalBySd, 0, 1), loss="squared"
)
FLAT_LINE = build_typed(1, -sp.oo, sp.oo)
SPIKE_AND_SLAB = Mixture(NORMAL_PROBLEM.prior, Point(sp.S.Zero), sp.S.Half)
ISOLATED_POINT = JumpLoss(2, next(jump for jump in JUMPS if isinstance(jump.conditions[0], sp.Ne)))
DEFAULT_VALUES = {x: 1, bound: 0, catalog.cost: 1, catalog.threshold: 0, catalog.width: 0.5, catalog.q: 0.9, t: -3}


@pytest.mark.parametrize(
    ("suite", "seeds"), [(checks, range(60)), (metamorphic, range(27))], ids=["combined", "metamorphic"]
)
def test_no_result_is_wrong_and_unanswered_rate_is_within_five_percent(suite, seeds):
    with time_limit(120):  # the limit is wall-clock time, and system load must not cause a refusal
        outcomes = [suite.check_seed(seed, point_count=1) for seed in seeds]
    assert [str(outcome) for outcome in outcomes if outcome.verdict in FAILURE_VERDICTS] == []
    unanswered = [str(outcome) for outcome in outcomes if outcome.verdict == "refused"]
    assert len(unanswered) <= 0.05 * len(outcomes), unanswered
    assert sum(outcome.verdict == "right" for outcome in outcomes) >= 0.9 * len(outcomes)


def test_3000_seeds_draw_every_pair_of_features_20_times():
    pair_counts = count_feature_pairs([draw_features(seed) for seed in range(3000)])
    assert len(pair_counts) == 36
    assert min(pair_counts.values()) >= 20


def compute_censored_mean():
    def compute_kernel(u):
        return stats.norm.pdf(u) * stats.norm.pdf(1, u) * stats.norm.sf(1, u) ** 2

    return integrate.quad(lambda u: u * compute_kernel(u), -9, 9)[0] / integrate.quad(compute_kernel, -9, 9)[0]


@pytest.mark.parametrize(
    ("changes", "values", "expected"),
    [
        ({}, {}, 0.5),
        ({"target": sp.exp(theta), "inverse": sp.log(t)}, {}, math.exp(0.75)),
        ({"loss": "quantile(q)", "target": -theta, "inverse": -t}, {}, stats.norm(-0.5, 0.5**0.5).ppf(0.9)),
        ({"quantity": "cdf"}, {t: 0.2}, stats.norm(0.5, 0.5**0.5).cdf(0.2)),
        ({"quantity": "marginal"}, {}, stats.norm(0, 2**0.5).pdf(1)),
        ({"quantity": "ml"}, {}, 1),
        ({"loss": ISOLATED_POINT}, {}, 0),
        ({"loss": ISOLATED_POINT}, {x: 5}, 2.5),
        ({"loss": ISOLATED_POINT, "quantity": "posterior_risk"}, {}, 0.75),
        ({"loss": JumpLoss(0, WINDOW), "quantity": "posterior_risk"}, {}, 2 * stats.norm.sf(0.5**0.5)),
        ({"prior": SPIKE_AND_SLAB}, {}, 0.5 / (1 + stats.norm.pdf(1) / stats.norm(0, 2**0.5).pdf(1))),
        ({"prior": Truncated(NORMAL_PROBLEM.prior, (sp.S.Zero, sp.oo))}, {x: 0}, math.pi**-0.5),
        ({"sample_size": 3, "observed_count": 1}, {x: [1]}, compute_censored_mean()),
        ({"sample_size": 0, "censored_side": 1}, {x: []}, math.pi**-0.5),
        ({"sample_size": 0, "censored_side": 1, "prior": FLAT_LINE}, {x: []}, None),
        ({"prior": FLAT_LINE, "likelihood": Likelihood("real", build_named(families.Cauchy, theta, 1))}, {}, None),
    ],
)
def test_oracle_reproduces_known_values(changes, values, expected):
    oracle_value = compute_truth(replace(NORMAL_PROBLEM, **changes), DEFAULT_VALUES | values)
    assert (
        oracle_value.value is None
        if expected is None
        else float(oracle_value.value) == pytest.approx(expected, rel=1e-7)
    )
    assert oracle_value.matches_value(expected)
    assert not oracle_value.matches_value((expected or 0) + 1e-3)
    assert not oracle_value.matches_value(math.nan)


def test_combined_suite_reports_a_dropped_jump(monkeypatch):
    solve_problem = checks.solve_problem
    problem = replace(NORMAL_PROBLEM, loss=ISOLATED_POINT, is_observed=True, fixed=DEFAULT_VALUES)
    monkeypatch.setattr(checks, "generate_problem", lambda seed: problem)
    assert checks.check_seed(0).verdict == "right"
    monkeypatch.setattr(checks, "solve_problem", lambda problem: solve_problem(replace(problem, loss="squared")))
    assert checks.check_seed(0).verdict == "WRONG"


def test_metamorphic_suite_reports_a_statement_that_is_read_differently(monkeypatch):
    solve_problem = metamorphic.solve_problem
    problem = replace(NORMAL_PROBLEM, is_observed=True, fixed=DEFAULT_VALUES)
    monkeypatch.setattr(metamorphic, "generate_applicable_problem", lambda seed, relation: problem)
    seed = list(metamorphic.RELATIONS).index("text and SymPy")
    assert metamorphic.check_seed(seed).verdict == "right"
    monkeypatch.setattr(
        metamorphic,
        "solve_problem",
        lambda each: solve_problem(replace(each, prior=FLAT_LINE) if each.uses_sympy else each),
    )
    assert metamorphic.check_seed(seed).verdict == "WRONG"


@pytest.mark.parametrize(
    "features",
    [{"observe", "target"}, {"sympy", "observe"}, {"sympy", "truncation"}],
    ids=["text", "sympy-observed", "sympy"],
)
def test_reproduction_is_self_contained(features):
    problem = generate_problem(2, frozenset(features))
    values, namespace = draw_values(problem, 0), {}
    setup, _, call = format_reproduction(problem, values).partition("Problem(")
    exec(f"{setup}found = Problem({call}", namespace)
    assert checks.compare_with_oracle(problem, values, namespace["found"]) == ("right", "")
