"""User-defined losses of each shape. The expected values come from SciPy."""

import math
from itertools import pairwise

import pytest
import sympy as sp
from scipy import optimize, stats

import bayes_sym as bs

POISSON = "theta ~ Gamma(a, rate=b); x ~ Poisson(theta)"
BINOMIAL = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"
CAUCHY = "theta ~ Flat; x ~ Cauchy(theta, 1)"
INSENSITIVE = "Max(abs(theta - d) - 1/10, 0)"


def minimize_expected_loss(posterior, loss):
    """Return the minimizer and the minimum, by quadrature between the breakpoints."""

    def compute_expected_loss(d):
        cuts = [posterior.ppf(1e-14), d - 0.1, d + 0.1, posterior.isf(1e-14)]
        return sum(posterior.expect(lambda t: loss(t, d), lb=lo, ub=hi) for lo, hi in pairwise(cuts))

    optimum = optimize.minimize_scalar(compute_expected_loss, bounds=posterior.interval(0.5), options={"xatol": 1e-7})
    return optimum.x, optimum.fun


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        ("absolute", "exp(theta)", math.exp(stats.loguniform(2, 1000).median())),
        ("quantile(1/4)", "exp(-theta)", math.exp(-stats.loguniform(2, 1000).ppf(0.75))),
        ("abs(d - atan(theta))", None, math.atan(stats.loguniform(2, 1000).median())),
    ],
)
def test_a_quantile_of_a_monotone_target_on_a_bounded_range(loss, target, expected):
    rule = bs.Model("theta ~ Uniform(1, 1000); x ~ Uniform(0, theta)").estimator(loss, target)
    assert not rule.expr.has(bs.ArgMin, bs.Root)
    assert rule.evaluate(x=2) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("find", ["estimator", "posterior_risk", "bayes_risk"])
@pytest.mark.parametrize("tau", [1, 2])
def test_no_rule_exists_where_the_two_tails_need_opposite_decisions(find, tau):
    # The posterior variance is at least 1/2, so exp((θ − d)²) cancels or outgrows the density's exp(−θ²).
    result = bs.Problem("theta ~ N(0, tau^2); x ~ N(theta, 1)", find=find, loss="exp((theta - d)^2)").solve()
    with pytest.raises(bs.DoesNotExist, match="tau < 1"):
        result.evaluate(x=1, tau=tau)


@pytest.mark.parametrize(
    ("model", "values", "posterior"),
    [
        (POISSON, dict(a=2, b=1, x=3), stats.gamma(5, scale=1 / 2)),
        (BINOMIAL, dict(a=1, b=2, n=5, x=2), stats.beta(3, 5)),
    ],
)
def test_an_insensitive_loss_balances_two_tails(model, values, posterior):
    decision, risk = minimize_expected_loss(posterior, lambda t, d: max(abs(t - d) - 0.1, 0))
    rule, posterior_risk = (
        bs.Problem(model, find=find, loss=INSENSITIVE).solve() for find in ("estimator", "posterior_risk")
    )
    assert isinstance(rule.expr, bs.Root) and not rule.expr.has(sp.Integral)
    assert rule.evaluate(**values) == pytest.approx(decision, rel=1e-5)
    assert posterior_risk.expr.count(bs.Root) == 1
    assert posterior_risk.evaluate(**values) == pytest.approx(risk)


def test_piecewise_linear_loss_may_be_asymmetric():
    decision, _ = minimize_expected_loss(stats.norm(1.5, 0.5**0.5), lambda t, d: max(2 * (t - d - 0.1), 0, d - t - 0.1))
    rule = bs.Model("theta ~ N(0, 1); x ~ N(theta, 1)").estimator("Max(2*(theta - d - 1/10), 0, d - theta - 1/10)")
    assert rule.evaluate(x=3) == pytest.approx(decision, rel=1e-5)


def test_posterior_within_zero_loss_region_has_zero_risk():
    model = "theta ~ Uniform(1, 3); x ~ Uniform(0, theta)"
    risk = bs.Problem(model, find="posterior_risk", loss="Max(theta - d, 0) + 2*Max(d - theta - 1, 0)").solve()
    assert risk.evaluate(x=2) == pytest.approx(0, abs=1e-9)  # d = 3 costs nothing for any θ in (2, 3)


def test_the_hellinger_loss_has_short_forms():
    loss, values = "1 - sqrt(theta*d) - sqrt((1 - theta)*(1 - d))", dict(a=1, b=2, n=5, x=2)
    decision, risk = minimize_expected_loss(
        stats.beta(3, 5), lambda t, d: 1 - (t * d) ** 0.5 - ((1 - t) * (1 - d)) ** 0.5
    )
    rule, posterior_risk = (
        bs.Problem(BINOMIAL, find=find, loss=loss).solve() for find in ("estimator", "posterior_risk")
    )
    assert (rule.evaluate(**values), posterior_risk.evaluate(**values)) == pytest.approx((decision, risk), rel=1e-5)
    assert rule.expr.count(sp.Function) <= 2 and posterior_risk.expr.count(sp.Function) <= 4


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("theta ~ Flat; x ~ Laplace(theta, 1)", "Min((d - theta)^2, 4)"),
        ("theta ~ Flat; x ~ Logistic(theta, 1)", "Min((d - theta)^2, 4)"),
        ("theta ~ Flat; x ~ StudentT(k, theta, s)", "Min((d - theta)^2, 4)"),
        ("theta ~ Flat; x ~ Uniform(theta - 1, theta + 1)", INSENSITIVE),
        (CAUCHY, INSENSITIVE),
    ],
)
def test_symmetric_unimodal_posterior_gives_its_center(model, loss):
    assert str(bs.Model(model).estimator(loss).expr) == "x"


def test_symmetric_bimodal_posterior_does_not_give_its_center():
    rule = bs.Model("theta ~ Cauchy(0, 1); x ~ Cauchy(theta, 1)").estimator("Min((d - theta)^2, 1)")
    assert abs(rule.evaluate(x=6) - 3) > 2  # the peaks are at 3 ± √8


@pytest.mark.parametrize("loss", ["d - theta", "(d - theta)^3", "-(d - theta)^2", "-abs(d - theta)"])
def test_loss_unbounded_below_does_not_report_infinite_risk(loss):
    with pytest.raises(bs.DoesNotExist):
        bs.Problem(CAUCHY, find="posterior_risk", rule="x", loss=loss).solve()


@pytest.mark.parametrize(
    "loss",
    [
        "(d - theta)^2 - 2*(d - theta)",
        "exp(d - theta) - (d - theta) - 1",
        "exp(c*(d - theta)) - c*(d - theta) - 1",
        "cosh(d - theta) - 1",
        "Piecewise((3*(theta - d), theta > d), (d - theta, True))",
        "Piecewise(((theta - d)^2/2, abs(theta - d) < 1), (abs(theta - d) - 1/2, True))",
        "Max(abs(theta - d) - 1, 0)",
        "sqrt(1 + (theta - d)^2) - 1",
        "d/theta + theta/d - 2",
        "theta/d - log(theta/d) - 1",
        "theta*log(theta/d) - theta + d",
        "(theta/d)^2 - 2*log(theta/d) - 1",
        "d^2 - 2*d*theta + theta^2",
    ],
)
def test_loss_bounded_below_has_infinite_risk_under_heavy_tail(loss):
    model = "theta ~ Pareto(shape=1/4, scale=1); x ~ Bernoulli(1/(1 + theta)); observe x = 0"
    model += "; assume c > 0" if "c*" in loss else ""
    assert bs.Problem(model, find="posterior_risk", rule="3", loss=loss).solve().expr is sp.oo
