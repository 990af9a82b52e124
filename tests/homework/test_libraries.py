"""SciPy and R calls in answers, compared with the values that SciPy computes."""

import math

import pytest

from bayes_sym import Problem, check_algebra
from bayes_sym.numeric.evaluation.evaluate import evaluate_to_digits

stats = pytest.importorskip("scipy.stats")

# A family, its arguments in SciPy, and the same distribution in R
DISTRIBUTIONS = [
    ("norm", (1, 2), "norm(_, 1, 2)"),
    ("lognorm", (2, 0, 1), "lnorm(_, sdlog = 2)"),
    ("gamma", (3, 0, 2), "gamma(_, 3, 1/2)"),
    ("gamma", (3, 1), None),
    ("invgamma", (5, 0, 8), "invgamma(_, 5, 8)"),
    ("expon", (0, 4), "exp(_, rate = 1/4)"),
    ("chi2", (3,), "chisq(_, 3)"),
    ("beta", (2, 3, 1.5), None),
    ("t", (5, 1, 2), None),
    ("binom", (5, 0.25), "binom(_, 5, 0.25)"),
    ("poisson", (3,), "pois(_, lambda = 3)"),
    ("nbinom", (3, 0.25), "nbinom(_, 3, mu = 9)"),
    ("weibull_min", (1.5, 0, 3), "weibull(_, 1.5, 3)"),
    ("logistic", (1, 2), "logis(_, 1, 2)"),
    ("rayleigh", (0, 3), None),
    ("t", (4,), "t(_, 4)"),
    ("hypergeom", (20, 7, 6), "hyper(_, 7, 13, 6)"),
    ("uniform", (1, 4), "unif(_, 1, 5)"),
    ("pareto", (3, 0, 1.5), None),
    ("lomax", (3, 0, 2), None),
    ("laplace", (1, 2), None),
    ("cauchy", (1, 3), "cauchy(_, 1, 3)"),
    ("geom", (0.25,), "geom(_ - 1, 0.25)"),
    ("betabinom", (5, 2, 3), "betabinom(_, 5, 2, 3)"),
]


def assert_call_equals(call, value):
    statuses = [check_algebra(f"{call} = {number:.6e}").status for number in (value, value * 1.001)]
    assert statuses == ["correct", "incorrect"], call


@pytest.mark.parametrize(("name", "arguments", "in_r"), DISTRIBUTIONS)
def test_densities(name, arguments, in_r):
    distribution = getattr(stats, name)(*arguments)
    method = "pdf" if hasattr(distribution, "pdf") else "pmf"
    value = getattr(distribution, method)(2)
    assert_call_equals(f"stats.{name}({', '.join(map(str, arguments))}).{method}(2)", value)
    if in_r:
        assert_call_equals("d" + in_r.replace("_", "2"), value)


@pytest.mark.parametrize(("name", "arguments", "in_r"), DISTRIBUTIONS)
def test_tails_and_quantiles(name, arguments, in_r):
    distribution, listed = getattr(stats, name)(*arguments), ", ".join(map(str, arguments))
    calls = [("cdf", "p", 2), ("sf", None, 2)]
    calls += [("ppf", "q", 0.7), ("isf", None, 0.3)] if hasattr(distribution, "pdf") else []
    for method, prefix, at in calls:
        value = getattr(distribution, method)(at)
        assert_call_equals(f"stats.{name}.{method}({at}, {listed})", value)
        if in_r and prefix:
            assert_call_equals(prefix + in_r.replace("_", str(at)), value)


@pytest.mark.parametrize("method", ["mean", "median", "var", "std"])
def test_summaries(method):
    assert_call_equals(f"stats.gamma(3, 1, 2).{method}()", getattr(stats.gamma(3, 1, 2), method)())


@pytest.mark.parametrize(
    ("call", "value"),
    [
        ("pnorm(0, 1, 2, FALSE)", stats.norm.sf(0, 1, 2)),
        ("pgamma(2, 5, r=2)", stats.gamma.cdf(2, 5, scale=0.5)),
        ("pgamma(2, 5, rate=2, scale=0.5)", stats.gamma.cdf(2, 5, scale=0.5)),
        ("pt(0.3, 4, lower=FALSE)", stats.t.sf(0.3, 4)),
        ("pbeta(0.3, 2, 3, 0, FALSE, TRUE)", stats.beta.logsf(0.3, 2, 3)),
        ("dnorm(1, 3)", stats.norm.pdf(1, 3)),
        ("dinvgamma(2, 3, rate=4)", stats.invgamma.pdf(2, 3, scale=4)),
        ("stats.binom.cdf(k=4, n=29, p=0.2)", stats.binom.cdf(4, 29, 0.2)),
        ("norm.logpdf(1, scale=2)", stats.norm.logpdf(1, scale=2)),
        ("qbinom(0.5, 3, 0.5)", 1),
        ("qpois(0.7, 3)", stats.poisson.ppf(0.7, 3)),
        ("lchoose(5, 2) / log2(8)", math.log(10) / 3),
    ],
)
def test_targets_and_answers_bind_arguments_alike(call, value):
    assert_call_equals(call, value)
    target = Problem("p ~ Beta(1, 1); x ~ Bernoulli(p)", target=f"p * {call}").query.target
    assert evaluate_to_digits(target, {"p": 1}, 15) == pytest.approx(value, rel=1e-7)


@pytest.mark.parametrize("call", ["pgamma(2, 5, rate=99, scale=0.5)", "pgamma(2, s=5)", "pt(1, 4, 2)", "dnbinom(1, 2)"])
def test_conflicting_arguments_are_refused(call):
    assert check_algebra(f"{call} = 0.5").status == "unreadable"


def test_r_defaults_and_bugs_notation():
    problem = Problem("m ~ Flat; x ~ N(m, 1)", find="posterior")
    assert [problem.check(text).status for text in ("dnorm(m, x)", "m | x ~ dnorm(x, 1)")] == ["correct"] * 2
    problem = Problem("l ~ Flat(0, oo); x ~ Poisson(l)", find="posterior")
    assert [problem.check(text).status for text in ("dgamma(l, x + 1)", "dgamma(l, x)")] == ["correct", "incorrect"]


def test_numpy_variance_divides_by_the_sample_size():
    problem = Problem("m ~ Flat; v ~ Flat(0, oo); x[1..n] ~ N(m, v)", find="ml", target="v")
    answers = ("numpy.var(x)", "numpy.std(x)**2", "numpy.var(x, ddof=1)")
    assert [problem.check(text).status for text in answers] == ["correct", "correct", "incorrect"]


def test_intervals():
    problem = Problem("p ~ Beta(1, 1); x ~ Binomial(5, p); observe x = 1", find="interval(0.9)")
    correct = ["qbeta(c(0.05, 0.95), 2, 5)", "beta.ppf([0.05, 0.95], 2, 5)", "stats.beta(2, 5).interval(0.9)"]
    assert [problem.check(text).status for text in correct] == ["correct"] * 3
    assert problem.check("stats.beta.interval(0.95, 2, 5)").status == "incorrect"
    assert problem.check(tuple(round(float(end), 4) for end in stats.beta(2, 5).interval(0.9))).status == "correct"
