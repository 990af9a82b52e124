"""Indexed parameters, compared with SciPy's distributions and with conditioning a joint normal distribution."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs

x, t = np.array([5, 1, 0, 14]), np.array([9.4, 1.6, 6.3, 12.6])
GROUPS = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(t[i]*theta[i])"
PUMPS = f"b ~ Gamma(2, rate=1); {GROUPS}"
PROPORTIONS = "p[1..k] ~ Dirichlet(a[i]); x[1..k] ~ Multinomial(n, p[i])"
VAGUE = "theta[1..k] ~ density(1/theta[i], 0, oo); x[1..k] ~ Poisson(theta[i])"
SCHOOLS = "mu ~ N(1, 4); theta[1..k] ~ N(mu, tau^2); y[1..k] ~ N(theta[i], s[i]^2)"


def solve_and_evaluate(model, find, values, **options):
    result = bs.Problem(model, find, **options).solve()
    assert result.verification.status == "verified"
    return result.evaluate(**values)


def match_approx(expected):
    return pytest.approx(expected, rel=1e-7, abs=0)


def test_independent_groups_match_scipy():
    at, each = dict(a=1.5, b=2, x=x, t=t), stats.gamma(1.5 + x, scale=1 / (2 + t))
    assert solve_and_evaluate(GROUPS, "estimator", at) == match_approx(each.mean())
    assert solve_and_evaluate(GROUPS, "estimator", at, target="theta[2]", loss="absolute") == match_approx(
        each.median()[1]
    )
    assert solve_and_evaluate(GROUPS, "estimator", at, target="mean(t*theta)") == match_approx((t * each.mean()).mean())
    assert solve_and_evaluate(GROUPS, "marginal", at) == match_approx(stats.nbinom(1.5, 2 / (2 + t)).pmf(x).prod())
    assert bs.Model(GROUPS).posterior().to_scipy(**at).var() == match_approx(each.var())
    probability = integrate.quad(lambda u: each.pdf(u)[0] * each.cdf(u)[1], 0, np.inf)[0]
    assert solve_and_evaluate(GROUPS, "probability", at, event="theta[1] > theta[2]") == match_approx(probability)


@pytest.mark.parametrize(("target", "index"), [("theta[1]", {}), ("theta[i]", dict(i=1))])
def test_one_improper_group_makes_posterior_improper(target, index):
    """The integral of exp(-θ)/θ diverges at 0, so a count of 0 anywhere makes the joint posterior improper."""
    rule = bs.Model(VAGUE).estimator(target=target)
    assert rule.evaluate(x=[3, 1], **index) == rule.evaluate(x=3, **index) == match_approx(stats.gamma(3).mean())
    with pytest.raises(bs.DoesNotExist):
        rule.evaluate(x=[3, 0], **index)
    with pytest.raises(bs.DoesNotExist):
        bs.Model(f"{VAGUE}; observe x = [3, 0]").estimator(target=target)
    assert bs.Model(f"{VAGUE}; observe x = [3, 1]").estimator(target=target).conditions is sp.true


def test_group_likelihood_is_independent_of_other_groups():
    assert solve_and_evaluate(VAGUE, "ml", dict(x=[3, 0]), target="theta[1]") == match_approx(3)


@pytest.mark.parametrize(
    ("model", "target", "at"),
    [
        (GROUPS, "theta[1]", dict(a=1, b=2, x=[3, -1], t=[1, 2])),
        (GROUPS, "theta[1]", dict(a=1, b=2, x=[3, 0.5], t=1)),
        (GROUPS, "theta[1]", dict(a=1, b=2, x=[3, 0], t=[1, -2])),
        (PROPORTIONS, "p[1]", dict(a=[1, -1, 5], x=[1, 0, 4])),
    ],
)
def test_values_of_nontarget_groups_are_range_checked(model, target, at):
    with pytest.raises(bs.InvalidInput, match="outside its range"):
        solve_and_evaluate(model, "estimator", at, target=target)


def test_sum_may_use_index_and_observed_lists():
    means = stats.gamma(1.5 + x, scale=1 / (2 + t)).mean()
    assert solve_and_evaluate(GROUPS, "mean", dict(a=1.5, b=2, x=x, t=t), target="sum(i*theta)") == match_approx(
        means @ [1, 2, 3, 4]
    )
    observed = f"{GROUPS}; observe x = {x.tolist()}; observe t = {t.tolist()}"
    assert solve_and_evaluate(observed, "mean", dict(a=1.5, b=2), target="sum(theta)") == match_approx(means.sum())


def test_new_group_with_two_observations():
    model = "theta[1..k] ~ N(0, 1); x[1..k] ~ N(theta[i], 1); y[1..k] ~ N(theta[i], 4)"
    assert solve_and_evaluate(model, "predictive", dict(y_new=1), target="y_new") == match_approx(
        stats.norm.pdf(1, scale=5**0.5)
    )


def test_unknown_hyperparameter_is_integrated_out():
    def integrate_joint(function):
        def compute_joint(b):
            return function(b) * stats.gamma.pdf(b, 2) * stats.nbinom.pmf(x, 1.5, b / (b + t)).prod()

        return integrate.quad(compute_joint, 0, 60)[0]

    at, marginal = dict(a=1.5, x=x, t=t), integrate_joint(lambda b: 1)
    assert solve_and_evaluate(PUMPS, "estimator", at, target="b") == match_approx(
        integrate_joint(lambda b: b) / marginal
    )
    assert solve_and_evaluate(PUMPS, "estimator", at, target="theta[1]") == match_approx(
        integrate_joint(lambda b: 6.5 / (b + 9.4)) / marginal
    )
    with pytest.raises(bs.InvalidInput, match="outside its range"):
        solve_and_evaluate(PUMPS, "estimator", at | dict(t=-t), target="b")


def test_normal_hierarchy_matches_conditioning():
    y, s = np.array([2.8, 0.8, -0.3, 0.7]), np.array([1.5, 1, 1.6, 1.1])
    prior = 4 + 0.49 * np.eye(4)
    gain = prior @ np.linalg.inv(prior + np.diag(s**2))
    mean, covariance, at = 1 + gain @ (y - 1), prior - gain @ prior, dict(tau=0.7, y=y, s=s)
    difference = stats.norm(mean[0] - mean[1], np.sqrt(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1]))
    assert solve_and_evaluate(SCHOOLS, "estimator", at) == match_approx(mean)
    assert solve_and_evaluate(SCHOOLS, "posterior_variance", at) == match_approx(np.diag(covariance))
    assert solve_and_evaluate(SCHOOLS, "probability", at, event="theta[1] > theta[2]") == match_approx(difference.sf(0))
    assert solve_and_evaluate(SCHOOLS, "marginal", at) == match_approx(
        stats.multivariate_normal(np.ones(4), prior + np.diag(s**2)).pdf(y)
    )


def test_bayes_risk_of_pooling_rule():
    model = "mu ~ N(0, 4); theta[1..k] ~ N(mu, 1); y[1..k] ~ N(theta[i], 2)"
    covariance = np.linalg.inv(np.linalg.inv(4 + np.eye(5)) + np.eye(5) / 2)
    assert solve_and_evaluate(model, "bayes_risk", dict(k=5)) == match_approx(covariance[0, 0])


def test_full_conditionals_are_proportional_to_the_joint_density():
    def compute_joint(theta, b):
        return (
            stats.gamma.pdf(b, 2) * (stats.gamma.pdf(theta, 1.5, scale=1 / b) * stats.poisson.pmf(x, t * theta)).prod()
        )

    theta = np.array([0.5, 0.6, 0.2, 1.1])
    steps = bs.Model(PUMPS).full_conditionals().values()
    of_theta, of_b = (step.to_scipy(a=1.5, x=x, t=t, theta=theta, b=2) for step in steps)
    assert of_b.pdf(3) / of_b.pdf(2) == match_approx(compute_joint(theta, 3) / compute_joint(theta, 2))
    assert (of_theta.pdf(2 * theta) / of_theta.pdf(theta)).prod() == match_approx(
        compute_joint(2 * theta, 2) / compute_joint(theta, 2)
    )


def test_all_full_conditionals_are_rendered_together():
    model = "mu ~ Flat; v ~ InverseGamma(a, scale=b); theta[1..k] ~ N(mu, v); y[1..k] ~ N(theta[i], 1)"
    text = bs.Problem(model, "full_conditional").solve().steps.text()
    for line in ("θᵢ | rest ~ N(", "μ | rest ~ N(θ̄, v/k)", "v | rest ~ InvGamma(a + k/2, scale b + S/2)"):
        assert line in text
    assert "| y" not in text


def test_dirichlet_multinomial_matches_scipy():
    a, p = np.array([1, 2.5, 1.5, 3]), np.array([0.3, 0.1, 0.1, 0.5])
    at, distribution = dict(a=a, x=x), stats.dirichlet(a + x)
    assert solve_and_evaluate(PROPORTIONS, "estimator", at) == match_approx(distribution.mean())
    assert solve_and_evaluate(PROPORTIONS, "posterior_variance", at) == match_approx(distribution.var())
    assert solve_and_evaluate(PROPORTIONS, "posterior", at | dict(p=p)) == match_approx(distribution.pdf(p))
    assert solve_and_evaluate(PROPORTIONS, "marginal", at) == match_approx(stats.dirichlet_multinomial(a, 20).pmf(x))
    assert solve_and_evaluate(PROPORTIONS, "estimator", at, target="p[1]/p[2]") == match_approx(6 / 2.5)
    assert solve_and_evaluate(f"{PROPORTIONS}; assume a[i] >= 1", "estimator", at, loss="map") == match_approx(
        (a + x - 1) / 24
    )


def test_sympy_indexed_inputs():
    p, counts, a, n, k = sp.IndexedBase("p"), sp.IndexedBase("x"), *sp.symbols("a n k")
    model = bs.Model(prior=bs.Dirichlet(a), likelihood=bs.Multinomial(n, p[bs.i]), parameter=p, data=counts, size=k)
    assert model.estimator().expr == (counts[bs.i] + a) / (n + k * a)


@pytest.mark.parametrize(
    ("model", "question", "message"),
    [
        (PROPORTIONS, dict(loss="map"), "assume a"),
        (PUMPS, dict(loss="map"), "joint mode"),
        (GROUPS, dict(target="sum(theta)", loss="absolute"), "only the mean"),
        (GROUPS, dict(target="theta[0]"), "from 1"),
        (GROUPS, dict(target="theta[1] - max(theta)"), "all the parameters"),
        (GROUPS, dict(find="risk", rule="Sum(x[i], (i, 1, k - 1))"), "all alike"),
        (GROUPS, dict(find="risk", rule="sum(i*x)"), "all alike"),
        (GROUPS, dict(find="risk", target="theta[1] - mean(x)"), "only the rule"),
        ("theta[1..k] ~ N(0, 1); x[1..k] ~ N(theta[i] + max(theta), 1)", {}, "the same index"),
        (PROPORTIONS.replace("Dirichlet(", "Multinomial(1, "), {}, "is handled as"),
        (GROUPS, dict(find="conjugate_prior"), "without lists"),
        ("theta[1..k] ~ N(0, 1); x[1..n] ~ N(theta[i], 1)", {}, "one entry for each"),
    ],
)
def test_unsupported_problem_is_rejected(model, question, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.Problem(model, **question).solve()
