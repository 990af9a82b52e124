"""The homework key is the answer that a derivation gives."""

import pytest

from bayes_sym import InvalidInput, Problem
from bayes_sym.homework.answer_key import get_answer_key

CHAIN = "mu ~ N(0, 1); theta ~ N(mu, 1); x ~ N(theta, 1)"


def test_key_has_the_steps_of_the_derivation():
    problem = Problem(CHAIN, target="theta")
    assert list(get_answer_key(problem.model.engine, problem.query).solution.steps) == list(problem.solve().steps)


@pytest.mark.parametrize(("answer", "expected"), [("2x/3", "correct"), ("x/2", "incorrect")])
def test_verdict_in_a_chain_of_normals(answer, expected):
    assert Problem(CHAIN, target="theta").check(answer).status == expected


def test_full_conditional_needs_a_target():
    with pytest.raises(InvalidInput, match="select one with `target`"):
        Problem(CHAIN, "full_conditional").check("N(theta/2, 1/2)")
