"""Normalization of user-defined densities and ranges of implicit priors.

Covers the derived results and the detection of injected faults.
"""

import math

import pytest
import sympy as sp
from scipy.integrate import quad

import bayes_sym as bs
from bayes_sym.expressions.domain import Support
from bayes_sym.models import validation

PARAMETER_DEPENDENT_TOTALS = [
    "theta ~ Gamma(2, rate=200); x[1..3] ~ density(theta*exp(-theta*x), 0, 100); observe x = [40, 70, 90]",
    "theta ~ Gamma(a, rate=b); x ~ mass(exp(-theta)*theta^x/factorial(x), 0, 25)",
    "theta ~ N(0, 400); x[1..n] ~ density(exp(-(x-theta)^2/2)/sqrt(2*pi), -oo, 20)",
    "theta ~ Uniform(0, 1000); x ~ density(exp(-abs(x-theta))/2, -oo, 900)",
    "theta ~ Gamma(2, rate=1/10); x ~ density(Min(1, 20/theta)*theta*exp(-theta*x), 0, oo)",
    "theta ~ Gamma(2, rate=1); x ~ density(theta*exp(-theta*x), 0, c); assume c > 60",
    "theta ~ N(0, 1); x ~ density(exp(-(x-theta)^4)/(2*gamma(5/4)), -oo, 300)",
    "theta ~ Gamma(2, rate=1); x[1..n] ~ density(theta*t[i]*exp(-theta*t[i]*x), 0, 100)",
]
NEGLIGIBLE_OR_NESTED_TOTALS = [
    "theta ~ Uniform(1, 2); x ~ density(theta*exp(-theta*x), 0, 1000)",
    "theta ~ Uniform(0, 1); x ~ density(exp(-(x-theta)^2/2)/sqrt(2*pi), -oo, 1000)",
    "theta ~ Gamma(2, rate=1); x ~ Mixture({density(theta*exp(-theta*x), 0, 100): 1/2, Exponential(rate=1): 1/2})",
]


@pytest.mark.parametrize("model", PARAMETER_DEPENDENT_TOTALS + NEGLIGIBLE_OR_NESTED_TOTALS)
def test_total_that_depends_on_parameter_is_rejected(model):
    with pytest.raises(bs.InvalidInput, match=r"The total of .* is .*theta.*Truncated"):
        bs.Model(model)


def test_total_is_rejected_for_sympy_input():
    theta, x = sp.symbols("theta x", positive=True)
    with pytest.raises(bs.InvalidInput, match=r"1 - exp\(-100\*theta\)"):
        bs.Model(prior=bs.Gamma(2, rate=1), parameter=theta, likelihood=theta * sp.exp(-theta * x), data=(x, 0, 100))


@pytest.mark.parametrize("model", PARAMETER_DEPENDENT_TOTALS)
def test_check_withholds_result_when_wrong_total_is_accepted(model, monkeypatch):
    monkeypatch.setattr(validation, "is_identically_one", lambda *arguments: True)
    with pytest.raises(bs.VerificationFailed, match="has the total"):
        bs.Model(model).find("likelihood")


def test_truncated_renormalizes_user_density():
    model = bs.Model("theta ~ Gamma(2, rate=200); x ~ Truncated(density(theta*exp(-theta*x), 0, oo), 0, 100)")

    def integrate_moment(power):
        return quad(lambda t: t ** (2 + power) * math.exp(-240 * t) / -math.expm1(-100 * t), 0, 1, epsabs=0)[0]

    assert model.estimator().evaluate(x=40) == pytest.approx(integrate_moment(1) / integrate_moment(0))


def test_user_conditional_prior_is_normalized_for_each_hyperparameter():
    model = bs.Model("b ~ Gamma(2, rate=1); theta ~ density(b*exp(-b*theta), 0, 100); x ~ N(theta, 1)")
    expected = 0.01 * math.exp(-0.01) * 0.01 * math.exp(-0.5) / -math.expm1(-1) / math.sqrt(2 * math.pi)
    assert model.find("joint").evaluate(b=0.01, theta=50, x=50) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("x ~ N(theta, theta^2)", "−∞ < θ < ∞"),
        ("x ~ Laplace(theta, abs(theta))", "−∞ < θ < ∞"),
        ("x ~ N(theta, 1); y ~ Poisson(theta^2)", "−∞ < θ < ∞"),
        ("x ~ N(theta, 1); y ~ Bernoulli(theta^2)", "−1 < θ < 1"),
        ("x ~ density(exp(-(x-theta)^2/(2*theta^2))/sqrt(2*pi*theta^2), -oo, oo)", "−∞ < θ < ∞"),
        ("u ~ N(theta, theta^2); x ~ N(u, 1)", "−∞ < θ < ∞"),
        ("x ~ N(0, theta^2)", "θ > 0"),
        ("x ~ N(0, sd=abs(theta))", "θ > 0"),
        ("x ~ N(theta, sd=theta)", "θ > 0"),
        ("x ~ N(log(theta), 1)", "θ > 0"),
        ("x ~ Poisson(-theta)", "θ < 0"),
        ("x ~ density(theta^2*x*exp(-theta*x), 0, oo)", "θ > 0"),
        ("x ~ density(2*theta^2/x^3, theta, oo)", "θ > 0"),
        ("a ~ Flat; x ~ Gamma(a, rate=a/theta)", "θ > 0"),
        ("u[1..k] ~ N(0, theta^2); x[1..k] ~ N(u[i], 1)", "θ > 0"),
    ],
)
def test_printed_model_shows_range_of_flat_prior(data, expected):
    assert expected in repr(bs.Model(f"theta ~ Flat; {data}"))


def test_printed_model_shows_range_of_jeffreys_prior():
    assert "0 < p < 1" in repr(bs.Model("p ~ Jeffreys; x ~ Binomial(n, p)"))


@pytest.mark.parametrize("data", ["x ~ Poisson(theta*(theta - 1))", "b ~ Flat; x ~ Poisson(theta*b)"])
def test_disconnected_range_is_rejected(data):
    with pytest.raises(bs.InvalidInput, match="range"):
        bs.Model(f"theta ~ Flat; {data}")


@pytest.mark.parametrize(("prior", "power"), [("Flat", 4), ("Jeffreys", 5)])
def test_mean_is_negative_for_negative_data(prior, power):
    sample = [-4, -5, -6, -5.5]

    def integrate_moment(order):
        def compute_integrand(t):
            return t**order * abs(t) ** -power * math.exp(-sum((x - t) ** 2 for x in sample) / (2 * t**2))

        return quad(compute_integrand, -math.inf, 0)[0] + quad(compute_integrand, 0, math.inf)[0]

    result = bs.Model(f"theta ~ {prior}; x[1..n] ~ N(theta, theta^2)").estimator()
    assert result.evaluate(x=sample) == pytest.approx(integrate_moment(1) / integrate_moment(0), rel=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        "x[1..n] ~ N(theta, theta^2)",
        "x ~ N(theta, 1); y ~ Poisson(theta^2)",
        "y[1..n] ~ N(theta*t[i], (theta*t[i])^2/100)",
        "x ~ density(exp(-(x-theta)^2/(2*theta^2))/sqrt(2*pi*theta^2), -oo, oo)",
    ],
)
def test_check_withholds_result_when_range_is_narrowed(data, monkeypatch):
    monkeypatch.setattr(validation, "find_implicit_range", lambda *arguments: Support(sp.S.Zero, sp.oo))
    with pytest.raises(bs.VerificationFailed, match="omits"):
        bs.Model(f"theta ~ Flat; {data}").find("likelihood")


def test_two_signed_parameter_keeps_textbook_formulas():
    model, (theta, n) = bs.Model("theta ~ Flat; x[1..n] ~ N(theta, theta^2)"), sp.symbols("theta n")
    assert model.find("fisher_information").expr == 3 * n / theta**2
    assert model.find("best_constant", rule="c*mean(x)").expr == n / (n + 1)


def test_bare_likelihood_decides_sign_of_square():
    theta, x = sp.Symbol("theta"), sp.Symbol("x", positive=True)
    model = bs.Model(prior=bs.Flat(), parameter=theta, likelihood=theta**2 * x * sp.exp(-theta * x), data=x)
    assert model.estimator().expr == 3 / x


def test_total_in_special_functions_is_recognized_as_one():
    result = bs.Model("v ~ Flat(0, oo); x ~ density(2*v*(1-x)*(2*x-x^2)^(v-1), 0, 1)").estimator()
    assert result.evaluate(x=0.5) == pytest.approx(-2 / math.log(0.75))


def test_truncation_drops_components_outside_bounds():
    model = bs.Model("theta ~ Truncated(Mixture({Uniform(0, 1): 1/2, Uniform(2, 3): 1/2}), 5/2, 10); x ~ N(theta, 1)")
    moments = [quad(lambda t, k=k: t**k * math.exp(-((t - 1) ** 2) / 2), 2.5, 3)[0] for k in (0, 1)]
    assert model.estimator().evaluate(x=1) == pytest.approx(moments[1] / moments[0])
