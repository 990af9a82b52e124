"""Censoring, records and rounding, against quadrature with SciPy's distributions and against simulation."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs
from bayes_sym.models.observation_schemes import DrawContext
from bayes_sym.parsing.parse_model import parse_model

PRIOR = "theta ~ Gamma(3, rate=2); "
LIFETIMES = PRIOR + "x[1..n] ~ Exponential(rate=theta) "
X, R, DELTA = np.array([0.5, 1, 2.5]), np.array([1, 0, 2]), np.array([1, 0, 1])
SCHEMES = {
    "censored at 3": ({"n": 5, "x": X}, lambda d: d.pdf(X).prod() * d.sf(3) ** 2),
    "censored after 3 or at 2.8": ({"n": 5, "x": X}, lambda d: d.pdf(X).prod() * d.sf(2.5) ** 2),
    "censored after 4 or at 2.8": ({"n": 5, "x": X}, lambda d: d.pdf(X).prod() * d.sf(2.8) ** 2),
    "censored after 4 or at 2": ({"n": 5, "x": []}, lambda d: d.sf(2) ** 5),
    "progressively censored by R[i]": ({"x": X, "R": R}, lambda d: (d.pdf(X) * d.sf(X) ** R).prod()),
    "censored where delta[i] = 0": ({"x": X, "delta": DELTA}, lambda d: np.where(DELTA, d.pdf(X), d.sf(X)).prod()),
    "censored where delta[i] = 1": ({"x": X, "delta": DELTA}, lambda d: np.where(DELTA, d.sf(X), d.pdf(X)).prod()),
    "upper records": ({"x": X}, lambda d: d.pdf(X).prod() / d.sf(X[:-1]).prod()),
    "lower records": ({"x": X[::-1]}, lambda d: d.pdf(X).prod() / d.cdf(X[1:]).prod()),
    "rounded to 0.5": ({"x": X - 0.5}, lambda d: (d.cdf(X - 0.25) - d.cdf(X - 0.75)).prod()),
}
FAMILIES = {
    "Exponential(rate=theta)": lambda theta: stats.expon(scale=1 / theta),
    "N(theta, 1)": stats.norm,
    "cdf(1 - (1 + x^2)^(-theta), 0, oo)": lambda theta: stats.burr12(2, theta),
    "Uniform(0, theta + 3)": lambda theta: stats.uniform(0, theta + 3),
    "Pareto(shape=theta, scale=0.2)": lambda theta: stats.pareto(theta, scale=0.2),
}


def compute_posterior_mean(likelihood, lo=0, hi=15):
    def integrate_moment(power):
        return integrate.fixed_quad(
            np.vectorize(lambda t: t ** (2 + power) * np.exp(-2 * t) * likelihood(t)), lo, hi, n=48
        )[0]

    return integrate_moment(1) / integrate_moment(0)


@pytest.mark.parametrize(
    ("clause", "family"),
    [(clause, list(FAMILIES)[(k + shift) % 5]) for k, clause in enumerate(SCHEMES) for shift in (0, 2)],
)
def test_posterior_mean_matches_quadrature(clause, family):
    values, likelihood = SCHEMES[clause]
    if not len(values["x"]) and family.startswith("Uniform"):
        with pytest.raises(bs.InvalidInput):
            bs.Model(f"{PRIOR}x[1..n] ~ {family} {clause}").estimator().evaluate(**values)
        return
    expected = compute_posterior_mean(lambda theta: likelihood(FAMILIES[family](theta)))
    result = bs.Model(f"{PRIOR}x[1..n] ~ {family} {clause}").estimator()
    assert result.verification.status == "verified"
    assert result.evaluate(**values) == pytest.approx(expected, rel=1e-4)


def test_censored_value_may_lie_below_unknown_threshold():
    model = bs.Model(PRIOR + "x[1..n] ~ density(exp(theta - x), theta, oo) censored where delta[i] = 0")
    below, above = (
        [integrate.quad(lambda t, k=k, f=f: t ** (2 + k) * np.exp(-2 * t) * f(t), *ends)[0] for k in (0, 1)]
        for f, ends in ((lambda t: np.exp(2 * t - 3), (0, 1)), (lambda t: np.exp(t - 2), (1, 2)))
    )
    expected = (below[1] + above[1]) / (below[0] + above[0])
    assert model.estimator().evaluate(x=[1, 2], delta=[0, 1]) == pytest.approx(expected)


def test_uniform_bound_may_lie_below_censoring_time_if_all_units_fail():
    rule = bs.Model("theta ~ Pareto(shape=3, scale=1); x[1..n] ~ Uniform(0, theta) censored at 3").estimator()
    assert rule.evaluate(n=2, x=[1, 2]) == pytest.approx(2 * 5 / 4)


def test_rounded_normal_far_in_the_tails():
    rule = bs.Model("mu ~ Flat; y[1..n] ~ N(mu, 1) rounded to h").estimator()
    assert rule.evaluate(h=1, y=[0, 30]) == pytest.approx(15)
    assert rule.evaluate(h=1e-9, y=[0, 1, 5]) == pytest.approx(2)


def draw_observations(clause, distribution, size, **values):
    scheme = parse_model(LIFETIMES + clause).statements[1].scheme

    def evaluate_parameter(expr):
        return float(expr) if expr.is_number else values[expr.base.name]

    context = DrawContext(np.random.default_rng(1), 200_000, size, distribution.ppf, evaluate_parameter)
    return scheme.draw_observations(context)


@pytest.mark.parametrize(
    ("clause", "size", "values"),
    [
        ("censored after 8", 10, {}),
        ("progressively censored by R[i]", 6, {"R": np.array([2, 0, 1, 0, 0, 3])}),
        ("upper records", 6, {}),
    ],
)
def test_exact_risk_matches_simulation(clause, size, values):
    model = bs.Model(f"{PRIOR}x[1..n] ~ Pareto(shape=theta, scale=2) {clause}")
    draws = draw_observations(clause, stats.pareto(1.5, scale=2), size, **values).values
    weights = values.get("R", np.eye(draws.shape[1])[-1] * (size - draws.shape[1])) + 1
    total = np.log(draws[:, -1] / 2) if "records" in clause else np.log(draws / 2) @ weights
    simulated = np.mean(((3 + draws.shape[1]) / (2 + total) - 1.5) ** 2)
    assert model.risk().evaluate(theta=1.5, n=size, **values) == pytest.approx(simulated, rel=0.015)


def test_bias_of_lower_record_matches_simulation():
    bias = bs.Model(PRIOR + "x[1..n] ~ Beta(theta, 1) lower records").find("bias", rule="x[n]")
    records = draw_observations("lower records", stats.beta(2, 1), 3).values
    assert bias.evaluate(theta=2, n=3) + 2 == pytest.approx(records[:, -1].mean(), rel=0.01)


def test_time_censoring_draws_a_random_count():
    draws = draw_observations("censored after 3 or at 0.5", stats.expon(), 5)
    counts = np.arange(6)
    expected = np.minimum(counts, 3) @ stats.binom.pmf(counts, 5, 1 - np.exp(-0.5))
    assert draws.counts.mean() == pytest.approx(expected, rel=0.01)
    assert (np.isfinite(draws.values).sum(axis=1) == draws.counts).all() and np.nanmax(draws.values) < 0.5


def test_rounding_draws_multiples():
    values = draw_observations("rounded to 2", stats.norm(), 2).values
    assert not (values % 2).any() and np.mean(values == 0) == pytest.approx(0.6827, abs=0.005)


def test_fisher_information_under_type_one_censoring():
    information = bs.Model(LIFETIMES + "censored at T").find("fisher_information")
    assert information.evaluate(n=4, T=1, theta=2) == pytest.approx(1 - np.exp(-2))


def test_predictive_is_of_the_next_record():
    density = bs.Model(LIFETIMES + "upper records").predictive()
    assert density.evaluate(x=[1, 2], x_new=3) == pytest.approx(stats.lomax(5, scale=4).pdf(1))
    assert density.evaluate(x=[1, 2], x_new=1.5) == 0


def test_marginal_of_no_failure_is_its_probability():
    marginal = bs.Model(LIFETIMES + "censored at 1").find("marginal")
    assert marginal.evaluate(n=2, x=[]) == pytest.approx((2 / 4) ** 3)


def test_sum_in_let_runs_over_the_observed_values():
    model = bs.Model(LIFETIMES + "censored at 3; let s = sum(x); observe x = [2, 1]; observe n = 4")
    assert model.estimator().expr == sp.Rational(5, 11)


def test_count_is_renamed_if_the_model_has_r():
    rule = bs.Model(PRIOR + "x[1..n] ~ Exponential(rate=r*theta) censored at 1").estimator()
    assert rule.expr.has(sp.Symbol("r_obs"))
    assert rule.evaluate(r=2, n=2, x=[0.5]) == pytest.approx(4 / 5)


def test_steps_show_the_censored_likelihood():
    steps = " ".join(str(bs.Model(LIFETIMES + "censored at T").posterior().steps).split())
    assert "P(X > t | θ) = e^(−tθ)" in steps and "(e^(−Tθ))^(n−r)" in steps and "and r are jointly sufficient" in steps


def test_checker_names_ignored_censoring():
    problem = bs.Problem(LIFETIMES + "censored at T")
    assert problem.check("(3 + r)/(2 + sum(x) + (n - r)*T)").status == "correct"
    assert problem.check("(3 + r)/(2 + sum(x))").mistake == "scheme-ignored"


@pytest.mark.parametrize(
    ("clause", "keywords"),
    [
        ("censored after 2 or at 3", {"censored_after": 2, "censored_at": 3}),
        ("progressively censored by R[i]", {"progressively_censored_by": sp.IndexedBase("R")[bs.i]}),
        ("censored where c[i] = 0", {"censored_where": sp.Eq(sp.IndexedBase("c")[bs.i], 0)}),
        ("lower records", {"records": "lower"}),
        ("rounded to 0.5", {"rounded_to": 0.5}),
    ],
)
def test_keywords_state_the_same_scheme(clause, keywords):
    theta, x, n = sp.symbols("theta x n")
    model = bs.Model(
        prior=bs.Gamma(3, rate=2), parameter=theta, likelihood=bs.Exponential(rate=theta), data=x, size=n, **keywords
    )
    assert model.engine.data[0].scheme == bs.Model(LIFETIMES + clause).engine.data[0].scheme


@pytest.mark.parametrize(
    "clause", ["censored at T", "censored after r or at T", "censored where c[i] = 0", "rounded to 1"]
)
def test_risk_without_known_distribution_is_refused(clause):
    with pytest.raises(bs.NotDerived, match="sampling distribution"):
        bs.Model(LIFETIMES + clause).find("bayes_risk", rule="1")


@pytest.mark.parametrize(
    ("clause", "message"),
    [
        ("upper records; observe x = [1, 3, 2]", r"x\[2\] < x\[3\]"),
        ("lower records; observe x = [2, 2]", r"x\[1\] > x\[2\]"),
        ("progressively censored by R[i]; observe x = [1, 2]; observe R = [1, 0.5]", "is a count"),
        ("censored where c[i] = 0; observe x = [1, 2]; observe c = [1, 2]", "must satisfy"),
        ("censored at 2; observe x = [1, 3]", "outside its support"),
        ("censored at -1", "censoring time"),
        ("censored after 2 or at 5; observe x = [1, 2, 3]", "stopping count"),
        ("rounded to 1; observe x = [1.5]", "not a multiple"),
        ("upper records rounded to 1", "cannot be combined"),
        ("censored before 2", "not known"),
    ],
)
def test_invalid_input_is_rejected(clause, message):
    with pytest.raises(bs.InvalidInput, match=message):
        bs.Model(LIFETIMES + clause).estimator()


def test_evaluate_rejects_unordered_records():
    rule = bs.Model(LIFETIMES + "upper records").estimator()
    for records in ([2, 1], [[1, 2], [2, 1]]):
        with pytest.raises(bs.InvalidInput, match="order in which they occurred"):
            rule.evaluate(x=records)
