"""A seeded slice of the basic random problems, against quadrature that shares no code with the product."""

import pytest

from benchmarks.fresh import oracle, spellings
from benchmarks.fresh.judge import check_case, get_arguments
from benchmarks.fresh.outcomes import FAILURE_VERDICTS
from benchmarks.fresh.problems import draw_values, generate_case


def assert_all_correct(cases):
    outcomes = [check_case(case) for case in cases]
    assert [str(outcome) for outcome in outcomes if outcome.verdict in FAILURE_VERDICTS] == []
    assert sum(outcome.verdict == "right" for outcome in outcomes) >= 0.8 * len(outcomes)


@pytest.mark.parametrize("start", range(0, 40, 10))
def test_random_problems_match_quadrature(start):
    assert_all_correct(map(generate_case, range(start, start + 10)))


@pytest.mark.parametrize("start", [100, 110])
def test_no_nearby_decision_has_a_smaller_posterior_loss(start):
    assert_all_correct(generate_case(seed, {"estimator": 1}) for seed in range(start, start + 10))


def test_the_oracle_finds_a_better_decision_than_a_wrong_one():
    case = next(case for case in (generate_case(seed, {"estimator": 1}) for seed in range(99)) if case.loss == "stein")
    values = draw_values(case, 0)
    best = spellings.build_problem(case).solve().evaluate(**get_arguments(case, values))
    assert oracle.find_better_decision(case, values, best) is None
    assert oracle.find_better_decision(case, values, 1.1 * best) is not None
