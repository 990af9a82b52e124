"""Combinations of models and questions, of the kinds that examinations and reliability papers ask."""

import pytest
import sympy as sp

import bayes_sym as bs
from bayes_sym.errors import InvalidInput

PRIOR = {"given": "nothing"}
PORTFOLIO = "theta ~ Moments(mean=1, var=2); x[1..n] ~ Moments(mean=theta, var=3)"
NOISY = "theta ~ N(1, 1); w ~ Moments(mean=2, var=1); x = theta + w"
CLASSES = "c ~ Discrete({A: 1/2, B: 1/2}); "
COUNTS = CLASSES + "x[1..n] | c = A ~ Poisson(1); x[1..n] | c = B ~ Poisson(3)"
SPREADS = CLASSES + "x[1..n] | c = A ~ Moments(mean=1, sd=1); x[1..n] | c = B ~ Moments(mean=3, var=3)"
COINS = CLASSES + "x[1..3] | c = A ~ Discrete({H: 1/2, T: 1/2}); x[1..3] | c = B ~ Discrete({H: 0.9, T: 0.1})"
TOSSED = COINS + "; observe x = [H, H, T]"
CERTAIN = CLASSES + "x[1..n] | c = A ~ Bernoulli(1/2); x[1..n] | c = B ~ Bernoulli(1)"
SEVERITIES = CLASSES + "x | c = A ~ Gamma(3, scale=10); x | c = B ~ Gamma(5, scale=10)"
TOTALS = "m ~ Discrete({1: 1/2, 3: 1/2}); x[1..4] ~ Moments(mean=m, var=m^2); observe sum(x) = 17"
POWERS = "a ~ Point(2); b ~ Point(3); x ~ cdf((2*x - x^2)^a, 0, 1); y ~ cdf((2*y - y^2)^b, 0, 1)"
EXPONENTIAL_NOISE = "theta ~ IG(2, scale=1); w[1..n] ~ Exp(mean=1); "
NORMAL = "mu ~ Flat; v ~ Flat(0, oo); x[1..n] ~ N(mu, v)"
SIGNED = "k ~ Discrete({1: 0.6, -1: 0.4}); a ~ N(1, 1); w ~ N(0, 1); r = k*a + w"
PAIR = {"x": [2, 1]}


@pytest.mark.parametrize(
    ("text", "find", "options", "values", "expected"),
    [
        (NOISY, "linear_estimator", {"target": "theta"}, {"x": 5}, 2),
        (NOISY, "credibility", {"target": "theta"}, {}, 1 / 2),
        (NOISY, "bayes_risk", {"target": "theta", "rule": "linear"}, {}, 1 / 2),
        (PORTFOLIO, "bayes_risk", {"rule": "linear"}, {"n": 2}, 6 / 7),
        (PORTFOLIO, "bayes_risk", {"rule": "mean(x)/2"}, {"n": 3}, 1),
        (PORTFOLIO, "posterior_variance", {"target": "mean(x)", **PRIOR}, {"n": 3}, 3),
        (PORTFOLIO, "mean", {"target": "theta^2", **PRIOR}, {}, 3),
        (PORTFOLIO, "linear_estimator", {"target": "2*x_new"}, {"x": [3, 2]}, 26 / 7),
        (TOTALS, "linear_estimator", {}, {}, 3),
        (COUNTS, "credibility", {}, {"n": 6}, 3 / 4),
        (COUNTS, "linear_estimator(sum(x))", {"target": "E[x]"}, {"x": [3, 5]}, 3),
        (SPREADS, "linear_estimator", {"target": "E[x]"}, {"x": [3, 5]}, 3),
        (SEVERITIES, "mean", {"target": "Var[x]", **PRIOR}, {}, 400),
        (TOSSED, "probability", {"event": "x_new = H"}, {}, (0.125 * 0.5 + 0.081 * 0.9) / 0.206),
        (CERTAIN, "probability", {"event": "c = B"}, {"x": [1, 1]}, 4 / 5),
        (CERTAIN, "probability", {"event": "c = B"}, {"x": [1, 0]}, 0),
        ("theta ~ Flat; e[1..n] ~ N(0, 1); x[i] = theta*x[i-1] + e[i]; let x[0] = 1", "mean", {}, PAIR, 4 / 5),
        ("theta ~ Flat; w[1..n] ~ Exp(rate=2); x[i] = theta - w[i]", "mean", {}, PAIR, 9 / 4),
        (EXPONENTIAL_NOISE + "x[1..n] = theta*w[i]", "mean", {}, PAIR, 4 / 3),
        ("(mu, v) ~ density(1/v, v > 0); x[1..n] ~ N(mu, v)", "mean", {"target": "v"}, {"x": [1, 2, 3, 4]}, 5),
        ("theta ~ N(0, 1); N[1..2] ~ N(0, 1); x[i] = theta + N[i]", "risk", {}, {"theta": 3}, 11 / 9),
        (NORMAL, "best_constant", {"loss": "stein", "target": "v", "rule": "b*var(x)"}, {"n": 5}, 1),
        (SIGNED, "estimator", {"loss": "map", "target": "(k, a)"}, {"r": -2}, (-1, 3 / 2)),
        (SIGNED, "estimator", {"loss": "map", "target": "(k, a)"}, {"r": -0.3}, (1, 0.35)),
        ("theta ~ LogNormal(mean=3, cv=2)", "posterior_variance", {}, {}, 36),
    ],
)
def test_result_matches_value_derived_by_definition(text, find, options, values, expected):
    result = bs.Model(text).find(find, **options)
    assert not result.expr.has(sp.oo)
    assert result.evaluate(**values) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "find", "options", "message"),
    [
        (NOISY, "estimator", {"target": "theta"}, "Moments do not determine"),
        (SPREADS, "probability", {"event": "c = A"}, "Moments do not determine"),
        (PORTFOLIO, "probability", {"event": "sum(x) > 0", **PRIOR}, "Moments do not determine"),
        (PORTFOLIO, "bayes_risk", {"rule": "max(x)"}, "more than two moments"),
        (PORTFOLIO, "linear_estimator(abs(x[i]))", {}, "more than two moments"),
        (PORTFOLIO, "linear_estimator", {"target": "E[x^3]"}, "more than two moments"),
        ("theta ~ Truncated(Moments(mean=0, var=1), 0, 1)", "mean", {}, "needs a density"),
        ("log(theta) ~ Moments(mean=0, var=1)", "mean", {}, "needs a density"),
        ("theta ~ Mixture({Moments(mean=0, var=1): 1/2, Point(0): 1/2})", "median", {}, "needs a density"),
        (TOTALS.replace("m^2", "i"), "linear_estimator", {}, "not sufficient"),
        (TOSSED, "estimator", {"target": "x_new"}, "are labels"),
        (COINS, "credibility", {}, "are labels"),
        ("theta ~ LogNormal(mean=1, sd=2)", "mean", {}, "ambiguous"),
        (EXPONENTIAL_NOISE + "x[i] = theta*w[i]^2", "mean", {}, "linear in its noise"),
        ("theta ~ Flat; x[1..n] ~ N(theta*x[i-1], 1); let x[0] = 1", "mean", {"target": "E[x]"}, "time series"),
    ],
)
def test_undetermined_question_is_refused(text, find, options, message):
    with pytest.raises(InvalidInput, match=message):
        bs.Model(text).find(find, **options)


def test_stress_strength_probability_with_common_base_is_ratio_of_exponents():
    assert bs.Model(POWERS).find("mean", target="P(y < x)", **PRIOR).expr == sp.Rational(2, 5)


def test_scale_of_typed_loss_is_positive():
    rule = bs.Model("theta ~ Beta(1, 1); x ~ Bernoulli(theta)").estimator("c*(theta - d)^2")
    assert str(rule) == "(x + 1)/3"


def test_root_variable_differs_from_parameter_named_t():
    assert str(bs.Model("t ~ Cauchy(0, 1); x ~ N(t, 1)").estimator("absolute")).startswith("root[u]")
