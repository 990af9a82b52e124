"""Values that verification at two interior points cannot detect: at atoms, endpoints, ties and poles."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import bayes_sym as bs
from bayes_sym.numeric.evaluation.evaluate import evaluate_float

POISSON = "u ~ Gamma(1, rate=1); x ~ Poisson(u)"
BINOMIAL = "p ~ Beta(1, 1); x ~ Binomial(n, p)"
ENDPOINT = "u ~ Pareto(shape=a, scale=m); x[1..n] ~ Uniform(0, u)"
SPIKE = "p ~ Mixture({Point(0): 1/2, Beta(1, 1): 1/2}); x ~ Binomial(2, p)"
SWITCH = "z ~ Bernoulli(1/2); u ~ N(0, 1); x ~ N(z*u, 1)"
SAMPLE = "u ~ Flat; x[1..n] ~ N(u, 1)"
NORMAL = "u ~ N(0, 1); x ~ N(u, 1)"
THINNED = "N ~ Poisson(2); x ~ Binomial(N, 1/2)"


@pytest.mark.parametrize(
    ("model", "question", "values", "expected"),
    [
        (ENDPOINT, dict(find="posterior_risk", rule="max(x)", loss="absolute"), dict(a=1, m=3, x=[0.1, 1]), 3.5),
        (POISSON, dict(find="posterior_risk", rule="x - 1", loss="hit_or_miss(1/2)"), dict(x=0), 1),
        (SPIKE, dict(loss="relative"), dict(x=2), 1 / 2),
        (SPIKE, dict(loss="relative"), dict(x=0), 0),
        (SPIKE, dict(target="1/p"), dict(x=1), 3),
        (
            "a ~ Flat(0, oo); b ~ Flat(0, oo); x ~ Poisson(a); y ~ Poisson(b)",
            dict(loss="map", target="a + b"),
            dict(x=4, y=2),
            6,
        ),
        ("u ~ density(u^(-c), 0, oo); x ~ Uniform(0, u)", dict(loss="map"), dict(c=1, x=2), 2),
        ("a ~ Flat; b ~ Flat(a, oo); x ~ N(a, 1); y ~ N(b, 1)", dict(find="ml", target="b"), dict(x=3, y=1), 2),
        (SWITCH, dict(target="z*u", loss="zero_one"), dict(x=1), 0),
        (SWITCH, dict(find="probability", event="z*u = 0"), dict(x=0), 1 / (1 + 0.5**0.5)),
        (NORMAL, dict(find="probability", event="Max(u, 0) = 0"), dict(x=0), 1 / 2),
        (POISSON, dict(find="probability", event="floor(u) = 0"), dict(x=0), 1 - 0.1353352832),
        (POISSON, dict(target="floor(u)", loss="zero_one"), dict(x=2), 1),
        (POISSON, dict(target="ceiling(u)", loss="absolute"), dict(x=2), 2),
        ("u ~ density(Max(1 - Abs(u), 0), -oo, oo); x ~ N(u, 1)", dict(find="ml"), dict(x=2), 1),
        (POISSON, dict(loss="stein", actions="0, 1, 5"), dict(x=1), 1),
        (ENDPOINT, dict(actions="1, 3, 50"), dict(a=0.5, m=1, x=[2]), 3),
        (SAMPLE, dict(find="risk", rule="Sum(x[i], (i, 1, n - 1))/(n - 1)"), dict(n=3), 1 / 2),
        (BINOMIAL, dict(find="posterior_risk", loss="hit_or_miss(1/10)"), dict(n=1, x=1), 0.8**2),
    ],
)
def test_edge_case_values(model, question, values, expected):
    assert bs.Problem(model, **question).solve().evaluate(**values) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "question", "values", "error"),
    [
        (SPIKE, dict(target="1/p"), dict(x=0), bs.DoesNotExist),
        (THINNED, dict(target="1/N"), dict(x=0), bs.DoesNotExist),
        (SAMPLE, dict(find="risk", rule="(x[1] + x[n])/2"), dict(n=1), bs.NotDerived),
        (SAMPLE, dict(find="risk", rule="Sum(x[i], (i, 2, n))"), dict(n=3, u=0), bs.NotDerived),
        (NORMAL, dict(target="1/(u^2 - c)"), dict(x=0, c=25), bs.NotDerived),
        (POISSON, dict(target="tan(u/20)"), dict(x=0), bs.NotDerived),
        ("u ~ Flat(0, oo); x[1..n] ~ VonMises(0, u)", dict(find="ml"), dict(x=[0, 0]), bs.NotDerived),
        (
            "b ~ Flat; y[1..n] ~ Bernoulli(1/(1 + exp(-b*t[i])))",
            dict(find="ml"),
            dict(y=[0, 1], t=[-1, 2]),
            bs.NotDerived,
        ),
    ],
)
def test_undefined_value_raises(model, question, values, error):
    with pytest.raises(error):
        bs.Problem(model, **question).solve().evaluate(**values)


@pytest.mark.parametrize(
    ("model", "question", "values", "expected"),
    [
        (
            "u ~ Truncated(Jeffreys, 0, 1); x ~ Poisson(u)",
            {},
            dict(x=1),
            special.gammainc(2.5, 1) * 1.5 / special.gammainc(1.5, 1),
        ),
        ("u ~ Flat(0, oo); x ~ N(u, 1)", dict(find="median"), dict(x=-15), stats.truncnorm(15, 99, -15).median()),
        ("p ~ Uniform(1/2, 1); x ~ Binomial(n, p)", dict(find="median"), dict(n=2000, x=0), 1 - 0.5 ** (2002 / 2001)),
        (f"{POISSON}; observe x >= 1; observe x = 5", {}, {}, 3),
        (ENDPOINT, dict(find="bayes_factor", event="u > 2"), dict(a=2, m=1, x=[3]), math.inf),
        (
            "p ~ Mixture({Point(1/2): 1/2, Beta(1, 1): 1/2}); x ~ Binomial(10^8, p); observe x = 50015000",
            dict(find="probability", event="p = 1/2"),
            {},
            1 / (1 + 1 / (10**8 + 1) / stats.binom.pmf(50015000, 10**8, 0.5)),
        ),
        (
            "p ~ Beta(1/2, 1/2); x ~ Binomial(10^6, p); observe x = 3",
            dict(target="log(p)"),
            {},
            special.digamma(3.5) - special.digamma(10**6 + 1),
        ),
        (
            "p ~ Beta(1, 1); x[1..n] ~ density(Piecewise((2*p, x < 1/2), (2 - 2*p, True)), 0, 1)",
            {},
            dict(x=[0.1, 0.2, 0.9]),
            3 / 5,
        ),
        ("u ~ Uniform(-1, 1); x[1..n] ~ Discrete({-1: (1 - u)/2, 1: (1 + u)/2})", {}, dict(x=[1, 1, -1]), 1 / 5),
        (
            "u ~ Uniform(a, b); x[1..n] ~ Bernoulli(u^2)",
            dict(find="predictive"),
            dict(a=-0.5, b=1, x=[1], x_new=1),
            0.55,
        ),
        (
            "u ~ density(1/u, 0, oo); x ~ Pareto(shape=k, scale=u)",
            dict(loss="zero_one", target="exp(-u)"),
            dict(k=0.6, x=120),
            1,
        ),
        ("u ~ Flat; x ~ density(-u*exp(u*x), 0, oo)", {}, dict(x=4), -1 / 2),
        (
            "u ~ Truncated(Gamma(3, rate=1), c, oo); x ~ Exponential(rate=u)",
            dict(loss="zero_one", target="exp(-u)"),
            dict(c=1, x=1),
            math.exp(-3),
        ),
    ],
)
def test_values_at_extremes_and_in_unusual_models(model, question, values, expected):
    assert bs.Problem(model, **question).solve().evaluate(**values) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "question", "values", "error"),
    [
        ("m ~ Flat; s ~ Flat(0, oo); y[1..k] ~ N(m, s^2 + 1)", dict(target="m"), dict(y=[1, 5, 6]), bs.DoesNotExist),
        ("p ~ Beta(1, 1); x[1..n] ~ Bernoulli(p); observe sum(x) = 12", {}, dict(n=5), bs.InvalidInput),
        ("u ~ Gamma(1, rate=1); x[1..n] ~ Poisson(u); observe mean(x) = 4.2", {}, dict(n=3), bs.InvalidInput),
        (f"{POISSON}; observe x = 0; observe x >= 3", {}, {}, bs.InvalidInput),
        ("w ~ Beta(1, 1); x ~ Mixture({Poisson(1): w, N(0, 1): 1 - w})", {}, dict(x=1), bs.NotDerived),
        ("u ~ N(0, 1); x ~ Mixture({Point(u): 1/2, N(u, 1): 1/2})", {}, dict(x=1), bs.NotDerived),
    ],
)
def test_impossible_problem_is_rejected(model, question, values, error):
    with pytest.raises(error):
        bs.Problem(model, **question).solve().evaluate(**values)


def test_symbol_assumptions_must_match_distribution():
    u, x = sp.Symbol("u", positive=True), sp.Symbol("x")
    with pytest.raises(bs.InvalidInput, match="never negative"):
        bs.Model(prior=bs.Normal(0, var=1), likelihood=bs.Normal(u, var=1), parameter=u, data=x)


def test_timestamp_design_matrix_keeps_precision():
    model = bs.Model("beta ~ Flat; v ~ density(1/v, 0, oo); y ~ MVN(X*beta, v*I)")
    actual = model.estimator(target="beta").evaluate(X=[[1, 1.7e9 + 60 * j] for j in range(5)], y=[1, 2, 2, 5, 5])
    assert actual[1] == pytest.approx(1.1 / 60, rel=1e-12)


@pytest.mark.parametrize(
    ("values", "by_quadrature"),
    [
        (dict(h=6, mu=1, x=[4, 5]), 0.447753709398596),
        (dict(h=24, mu=116, x=[105, 107]), 0.460630050317249),
        (dict(h=40, mu=116, x=[105, 107]), 0.485208588879587),
    ],
)
def test_cancellation_in_reference_gives_no_wrong_risk(values, by_quadrature):
    model = "theta ~ Truncated(Normal(mu, sd=h), 0, oo); x[1..n] ~ Poisson(theta)"
    risk = bs.Problem(model, find="posterior_risk", loss="weighted(1/theta)").solve()
    assert risk.evaluate(**values) == pytest.approx(by_quadrature)


@pytest.mark.parametrize("centre", [10, 650])
def test_the_risk_of_a_huge_target(centre):
    model = "theta ~ Uniform(1, 1000); x[1..n] ~ Uniform(theta - 1, theta + 1)"
    risk = bs.Problem(model, find="posterior_risk", loss="absolute", target="exp(theta)").solve()
    # The posterior is uniform on c ± ½, where E|e^θ − e^c| = e^c (2 cosh ½ − 2).
    expected = math.exp(centre) * (2 * math.cosh(0.5) - 2)
    assert risk.evaluate(x=[centre - 0.5, centre + 0.5]) == pytest.approx(expected)


def test_a_failed_search_chooses_no_branch():
    d, theta = sp.symbols("d theta")
    search = bs.ArgMin(sp.Integral(abs(d - sp.exp(theta)), (theta, 649, 650)), d, sp.E, sp.exp(1000))
    with pytest.raises(bs.NotDerived):
        evaluate_float(sp.Piecewise((1, sp.Gt(search, 3, evaluate=False)), (0, True), evaluate=False), {})


def test_search_at_posterior_discontinuity():
    """The posterior is nearly exponential beyond the largest |x|, with the scale h²/(2 max |x|)."""
    model = "u ~ Weibull(shape=2, scale=h); x[1..n] ~ Uniform(-u, u)"
    actual = bs.Problem(model, loss="relative").solve().evaluate(h=0.5, x=[-92, -33])
    assert actual == pytest.approx(92 + 0.25 / 184, rel=1e-8)


def test_integration_limit_sensitive_to_rounding():
    """With so small a scale the prior is a power law, and the posterior is Pareto."""
    result = bs.Model("u ~ Lomax(shape=3, scale=h); x[1..n] ~ density(2*x/u^2, 0, u)").posterior()
    actual = result.evaluate(h=1e-6, x=np.linspace(50, 97.9, 2000), u=98)
    assert actual == pytest.approx(stats.pareto(4003, scale=97.9).pdf(98), rel=1e-8)


def test_a_tie_at_which_the_shifted_loss_is_zero():
    model = "u ~ Discrete({1: 1/10, 2: 2/10, 3: 3/10, 4: 4/10}); x ~ DiscreteUniform(1, u); observe x = 1"
    assert 4 <= bs.Problem(model, loss="absolute", target="u^2").solve().evaluate() <= 9  # the posterior is uniform


STANDARDIZED = "weighted(1/(p*(1 - p)))"


def test_only_action_with_finite_expected_loss():
    rule = bs.Problem(BINOMIAL, loss=STANDARDIZED, actions=[0, 0.5, 1]).solve()
    assert [rule.evaluate(n=3, x=x) for x in range(4)] == [0, 0.5, 0.5, 1]
    two_trials = "p ~ Beta(1, 1); x ~ Binomial(2, p)"  # the rule is x/2, whose variance is p(1 − p)/2
    assert bs.Problem(two_trials, "risk", loss=STANDARDIZED, actions=[0, 0.5, 1]).solve().expr == sp.S.Half


def test_expected_loss_is_finite_where_decision_cancels_divergence():
    expected = bs.Problem(BINOMIAL, "expected_loss", loss=STANDARDIZED).solve()
    assert expected.evaluate(n=3, x=0, d=0.3) == math.inf
    with pytest.raises(bs.NotDerived):
        expected.evaluate(n=3, x=0, d=0)


def test_risk_of_rule_clamped_at_both_bounds():
    model = bs.Model("p ~ Beta(1/2, 1/2); x ~ Binomial(4, p)")
    x = np.arange(5)
    risk = stats.binom.pmf(x, 4, 0.3) @ (np.clip((x - 0.5) / 3, 0, 1) - 0.3) ** 2 / 0.21
    assert model.find("risk", loss=STANDARDIZED).evaluate(p=0.3) == pytest.approx(risk)
    assert model.find("bayes_risk", loss=STANDARDIZED).expr == sp.Rational(1, 9) + sp.Rational(17, 18) / 8


def test_target_with_pole_excluded_by_likelihood():
    """x ~ Binomial(m, u²) needs u ≠ 0, yet 1/u is not monotone."""
    model = "u ~ Uniform(-1/2, 1); x ~ Binomial(2, u^2); observe x = 1"
    u = np.linspace(-0.5, 1, 600_000)
    order = np.argsort(1 / u)
    reached = (u**2 * (1 - u**2))[order].cumsum()
    true = 1 / u[order][reached.searchsorted(reached[-1] / 2)]
    assert bs.Problem(model, "median", target="1/u").solve().evaluate() == pytest.approx(true, rel=1e-4)
    general = bs.Problem("u ~ Uniform(lo, hi); x ~ Binomial(2, u^2)", "median", target="1/u").solve()
    assert general.evaluate(lo=-0.5, hi=1, x=1) == pytest.approx(true, rel=1e-4)


def test_pole_at_symbolic_point_in_bounded_support():
    """The posterior density is so small at the pole that quadrature alone would miss it."""
    model, at = bs.Model("p ~ Beta(1, 1); x ~ Binomial(n, p)"), {"n": 50, "x": 48}
    mean = model.find("mean", target="1/(p - c)^2")
    assert mean.evaluate(c=1.5, **at) == pytest.approx(stats.beta(49, 3).expect(lambda p: (p - 1.5) ** -2))
    with pytest.raises(bs.DoesNotExist):
        mean.evaluate(c=0.1, **at)
    assert model.estimator("(p - d)^2/(p - c)^2").evaluate(c=0.1, **at) == 0.1


def test_existence_where_two_powers_in_an_exponent_tie():
    mean = bs.Problem("u ~ Weibull(shape=k, scale=1); x ~ Poisson(u)", "mean", target="exp(c*u)").solve()
    assert mean.evaluate(k=1, c=1.5, x=1) == pytest.approx((2 / 0.5) ** 2)  # the posterior is Gamma(2, rate 2)
    with pytest.raises(bs.DoesNotExist):
        mean.evaluate(k=1, c=3, x=1)


def test_the_worst_risk_of_a_linear_rule():
    worst = bs.Problem("u ~ Flat; x ~ N(u, 1)", "worst_risk", rule="c*x + 1").solve()
    assert (worst.evaluate(c=1), worst.evaluate(c=0.9)) == (2, math.inf)


def test_constant_containing_integral_prints_and_evaluates():
    loss = "table(u <= 0: [0, 1, 1/4], otherwise: [1, 0, 1/4])"
    risk = bs.Problem(NORMAL, "bayes_risk", loss=loss).solve().expr
    assert "Integral(" in str(risk)
    assert float(risk) == pytest.approx(3 / 16)  # P(u ≤ 0 | x) is uniform, and the risk is min(P, 1 − P, 1/4)
