"""Answers that are SymPy expressions, numbers or distributions."""

import pytest
import sympy as sp

import bayes_sym as bs

a, b, i, n = sp.symbols("a b i n", positive=True)
total = sp.Sum(sp.IndexedBase("x")[i], (i, 1, n))
COUNTS = dict(model="theta ~ Gamma(a, rate=b); x[1..n] ~ Poisson(theta)")
UNOBSERVED = dict(model="p ~ Beta(1, 1); x ~ Binomial(5, p)")
OBSERVED = dict(model="p ~ Beta(1, 1); x ~ Binomial(5, p); observe x = 1")


@pytest.mark.parametrize(
    ("problem_options", "answer", "status", "mistake"),
    [
        (COUNTS, (a + total) / (b + n), "correct", None),
        (COUNTS, sp.Eq(sp.Symbol("estimate"), (a + total) / (b + n)), "correct", None),
        (COUNTS, total / n, "incorrect", "prior-ignored"),
        (COUNTS, (a + total) / (b + sp.Symbol("N")), "unreadable", None),
        (COUNTS, bs.Gamma(a + total, rate=b + n), "unreadable", None),
        (dict(COUNTS, find="posterior"), bs.Gamma(a + total, rate=b + n), "correct", None),
        (dict(COUNTS, find="posterior"), bs.Gamma(a + total, scale=b + n), "incorrect", "rate-for-scale"),
        (OBSERVED, 2 / 7, "correct", None),
        (OBSERVED, 0.286, "correct", None),
        (OBSERVED, 0.28571428571429003, "correct", None),
        (OBSERVED, 0.2857142857243, "incorrect", None),
        (UNOBSERVED, 0.143 * (sp.Symbol("x") + 1), "correct", None),
        (UNOBSERVED, 0.144 * (sp.Symbol("x") + 1), "incorrect", None),
        (OBSERVED, 0.29, "incorrect", None),
        (OBSERVED, float("nan"), "incorrect", None),
    ],
    ids=str,
)
def test_verdict(problem_options, answer, status, mistake):
    verdict = bs.Problem(**problem_options).check(answer)
    assert (verdict.status, verdict.mistake) == (status, mistake), verdict


def test_derived_formula_is_correct():
    problem = bs.Problem(**COUNTS, loss="stein")
    assert problem.check(problem.solve().expr).certainty == "proved"


def test_unsupported_answer_type_is_rejected():
    with pytest.raises(bs.InvalidInput, match="not NoneType"):
        bs.Problem(**COUNTS).check(None)
