"""Derivations rendered by bayes_sym pass its checker, and fail it once a row is corrupted."""

import pytest

from bayes_sym import Problem

COIN = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"
COUNTS = "theta ~ Gamma(a, rate=b); x[1..n] ~ Poisson(theta)"
TWO_COINS = "p ~ Discrete({p1: w, p2: 1 - w}); x[1..n] ~ Bernoulli(p)"
LATENESS = "theta ~ Uniform(0, 1); x ~ Uniform(0, theta)"
TRUNCATED = "theta ~ Discrete({0.04: 0.3, 0.16: 0.7}); x ~ Truncated(Exponential(rate=theta), 5, 60); observe x = 20"
BOXES = "box ~ Discrete({A: 1/2, B: 1/2}); x | box = A ~ Bernoulli(1/3); x | box = B ~ Bernoulli(2/3); observe x = 1"
TWO_RATES = "p ~ Beta(1, 1); q ~ Beta(1, 1); x ~ Binomial(9, p); y ~ Binomial(9, q); observe x = 2; observe y = 5"
PROBLEMS = [
    dict(model=COIN),
    dict(model=COIN, find="bayes_risk"),
    dict(model=COUNTS, loss="linex(c)"),
    dict(model=COUNTS, find="predictive"),
    dict(model="theta ~ N(mu, tau^2); x[1..n] ~ N(theta, sigma^2)", find="posterior"),
    dict(model="theta ~ Pareto(shape=a, scale=m); x[1..n] ~ Uniform(0, theta)", loss="absolute"),
    dict(model="theta ~ Laplace(0, b); x ~ N(theta, 1)", loss="map"),
    dict(model="theta ~ Jeffreys; x[1..n] ~ Exponential(rate=theta)", find="prior"),
    dict(model="theta ~ Gamma(a, rate=b); x[1..n] ~ Uniform(0, theta)", loss="precautionary"),
    dict(model=TWO_COINS, find="predictive"),
    dict(model=COIN, find="minimax"),
    dict(model=COIN, find="posterior", method="laplace"),
    dict(model=COIN, method="lindley"),
    dict(model=TWO_RATES, find="probability", event="q > p"),
    dict(model=COUNTS, target="exp(-theta)"),
    dict(model="theta ~ Uniform(0, 1); x ~ Uniform(0, theta)"),
    dict(model="mu ~ Mixture({Point(0): 1/2, N(0, v): 1/2}); x[1..n] ~ N(mu, 1)", find="bayes_factor", event="mu = 0"),
    dict(model="theta ~ Discrete({0.5: 0.2, 2: 0.5, 3: 0.3}); x[1..n] ~ Poisson(theta); observe x = [2, 4]"),
]


@pytest.mark.parametrize("format", ["latex", "markdown", "text"])
@pytest.mark.parametrize("problem_options", PROBLEMS, ids=lambda problem_options: " ".join(problem_options.values()))
def test_a_derivation_is_correct(problem_options, format):
    problem = Problem(**problem_options)
    verdict = problem.check(getattr(problem.solve().steps, format)())
    assert verdict.status == "correct", verdict
    assert sum(row.mark == "right" for row in verdict.rows) >= 4, verdict


def test_corrupted_row_is_detected():
    problem = Problem(COIN)
    text = problem.solve().steps.latex()
    verdict = problem.check(text.replace("(x + a, n - x + b)", "(x + a, n + b)", 1))
    assert verdict.status == "incorrect"
    assert "(x + a, n + b)" in verdict.rows[verdict.line - 1].text


def test_a_kernel_is_compared_across_atoms_that_are_symbols():
    problem = Problem(TWO_COINS, find="predictive")
    text = problem.solve().steps.latex("all")
    verdict = problem.check(text.replace("1 - w & ", "2 - w & ", 1))
    assert verdict.status == "incorrect"
    assert "2 - w" in verdict.rows[verdict.line - 1].text


@pytest.mark.parametrize(
    ("problem_options", "answer", "wrong_answer"),
    [
        (dict(model=LATENESS, find="bayes_constant", rule="a*x + b"), "(6/7, 2/7)", "(6/7, 3/7)"),
        (dict(model=COIN, find="minimax"), "(x) = (x + √n/2)", "(x) = (x + √n/3)"),
        (dict(model=COIN, find="posterior", method="laplace"), "θ^(x+a−1)", "θ^(x+a)"),
        (dict(model=LATENESS, find="best_constant", rule="c*x"), "c = 3/2", "c = 5/2"),
        (dict(model=LATENESS, find="linear_estimator"), "(6x + 2)/7", "(6x + 3)/7"),
        (dict(model=TRUNCATED, loss="zero_one", find="posterior_risk"), "0.421576", "0.578424"),
        (dict(model=BOXES, find="probability", event="box = B"), "(1/2) = 2/3", "(1/2) = 3/4"),
    ],
)
def test_special_notation_of_a_derivation_is_understood(problem_options, answer, wrong_answer):
    problem = Problem(**problem_options)
    text = problem.solve().steps.text()
    assert problem.check(text).status == "correct"
    assert problem.check(text.replace(answer, wrong_answer)).status == "incorrect"
