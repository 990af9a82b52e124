"""Risk tables, admissible rules and randomized minimax rules, against enumeration and SciPy's linear programming."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import bayes_sym as bs

STATES = [0.2, 0.5, 0.7]
MODEL = "theta ~ Discrete({0.2: 1/3, 0.5: 1/3, 0.7: 1/3}); x ~ Binomial(2, theta)"


def build_problem(seed):
    """Return a random loss table and the risks of all its rules."""
    losses = np.random.default_rng(seed).integers(-3, 12, (3, 3))
    masses = stats.binom.pmf(np.arange(3), 2, np.array(STATES)[:, None])
    rules = list(product(range(3), repeat=3))
    risks = np.array([(masses * losses[:, rule]).sum(axis=1) for rule in rules])
    return bs.loss_table(dict(zip(STATES, losses.tolist(), strict=True))), rules, risks


@pytest.mark.parametrize("seed", range(4))
def test_finite_problem_matches_enumeration(seed):
    loss, rules, risks = build_problem(seed)
    model = bs.Model(MODEL)
    assert model.find("risk_table", loss=loss).evaluate() == pytest.approx(risks)
    gains = (risks[:, None] - risks[None]).round(9)
    is_dominated = ((gains >= 0).all(axis=2) & (gains > 0).any(axis=2)).any(axis=1)
    assert model.find("admissible_rules", loss=loss).evaluate().tolist() == np.array(rules)[~is_dominated].tolist()
    count = len(rules)
    game = optimize.linprog(
        [0] * count + [1],
        A_ub=np.column_stack([risks.T, -np.ones(3)]),
        b_ub=np.zeros(3),
        A_eq=[[1] * count + [0]],
        b_eq=[1],
        bounds=[(0, None)] * count + [(None, None)],
    )
    assert model.find("minimax_risk", loss=loss).evaluate() == pytest.approx(game.fun)
    prior = model.find("least_favourable", loss=loss).evaluate()
    assert (risks @ prior).min() == pytest.approx(game.fun)


def test_randomized_rule_gives_the_probabilities_of_the_actions():
    rule = bs.Problem("theta ~ Discrete({0: 1/2, 1: 1/2})", "minimax", loss="table(0: [0, 1], 1: [3, 0])").solve()
    assert rule.evaluate() == pytest.approx((1 / 4, 3 / 4))


@pytest.mark.parametrize(
    "model", ["theta ~ Beta(1, 1); x ~ Bernoulli(theta)", MODEL.replace("Binomial(2, ", "Poisson(")]
)
def test_infinite_problem_has_no_table(model):
    with pytest.raises(bs.NotDerived, match="at most 64"):
        bs.Problem(model, "risk_table", actions="0, 1").solve()


@pytest.mark.parametrize(
    ("model", "rule", "values", "expected"),
    [
        ("mu ~ Flat(-2, 2); y ~ N(mu, s^2)", "c*y", {"s": 3}, 4 / 13),
        ("mu ~ Flat; y ~ N(mu, 1)", "b + c*y", {}, (0, 1)),
        ("p ~ Beta(a, b); x ~ Binomial(n, p)", "c*x + e", {"n": 9}, (1 / 12, 1 / 8)),
        ("p ~ Beta(1, 1); x ~ Binomial(n, p)", "(x + c)/(n + 2*c)", {"n": 9}, 1.5),
    ],
)
def test_minimax_constant(model, rule, values, expected):
    assert bs.Problem(model, "minimax_constant", rule=rule).solve().evaluate(**values) == pytest.approx(expected)


@pytest.mark.parametrize(("rule", "expected"), [("x", False), ("3 - x", True)])
def test_admissibility_is_among_the_randomized_rules(rule, expected):
    """The risks of x are (1/3, 3/4). An equal mixture of 3 − x and the constant 1 has (1/3, 5/8)."""
    model = bs.Model(
        "theta ~ Discrete({1: p, 2: 1 - p}); x | theta = 1 ~ Discrete({1: 2/3, 2: 1/3});"
        "x | theta = 2 ~ Discrete({1: 3/4, 2: 1/4})"
    )
    result = model.find("admissible", loss="zero_one", rule=rule)
    assert bool(result.expr) is expected
    assert "Linear programming" in result.steps.text()


def test_sample_of_finite_data_is_verified():
    result = bs.Model("theta ~ Discrete({0.2: 1/2, 0.6: 1/2}); x[1..2] ~ Bernoulli(theta)").find(
        "minimax_risk", loss="zero_one"
    )
    assert (result.evaluate(), result.verification.status) == (pytest.approx(7 / 25), "verified")
