from itertools import permutations

import pytest
import sympy as sp

import bayes_sym as bs
from bayes_sym.inference import finalize
from bayes_sym.inference.context import VerificationCheck
from bayes_sym.numeric.verification.verify import Verification, select_weakest

BINOMIAL = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"


@pytest.mark.parametrize("statuses", list(permutations(["verified", "numerical", "partial", "unverified"], 3)))
def test_weakest_status_is_independent_of_order(statuses):
    expected = "unverified" if "unverified" in statuses else "partial"
    assert select_weakest(map(Verification, statuses)).status == expected


def test_no_checks_is_unverified():
    assert select_weakest([]).status == "unverified"


@pytest.mark.parametrize(
    ("model", "query"),
    [
        (
            "theta ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=theta) censored after r",
            {"find": "fisher_information"},
        ),
        ("theta ~ N(0, 1); x ~ N(theta, 1)", {"loss": "zero_one", "target": "Max(theta, 0)"}),
    ],
)
def test_result_without_definition_has_status(model, query):
    assert isinstance(bs.Problem(model, **query).solve().verification, Verification)


@pytest.mark.parametrize(("definition", "expected"), [(sp.Function("f")(1), "unverified"), (sp.S.One, "verified")])
def test_auxiliary_check_counts_toward_status(monkeypatch, definition, expected):
    verify_answer = finalize._verify_solution
    monkeypatch.setattr(
        finalize,
        "_verify_solution",
        lambda answer, checks: verify_answer(answer, (*checks, VerificationCheck(sp.S.One, definition))),
    )
    assert bs.Problem(BINOMIAL).solve().verification.status == expected
