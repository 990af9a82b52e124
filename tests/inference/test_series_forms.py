"""Results in finite sums, series and special functions, compared with SciPy's quadrature."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats

import bayes_sym as bs

EXPONENTIATED = "theta ~ Gamma(a, rate=b); x[1..n] ~ density(theta*exp(-x)*(1 - exp(-x))^(theta - 1), 0, oo)"
CENSORED = f"{EXPONENTIATED} censored after r"
SAMPLE = [0.2, 0.5, 0.9, 1.3]
PRIOR = {"a": 2.5, "b": 1.5}
TWO_ARMS = "p ~ Beta(1, 1); q ~ Beta(1, 1); x ~ Binomial(n, p); y ~ Binomial(m, q)"


def compute_posterior_mean(function, sample=SAMPLE, size=None):
    """Return E[function(θ) | sample] for the exponentiated exponential, by the trapezoid rule in log θ."""
    theta, logs = np.exp(np.linspace(-12, 4, 20_001)), np.log1p(-np.exp(-np.array(sample)))
    log_weights = (PRIOR["a"] + len(sample)) * np.log(theta) - theta * (PRIOR["b"] - logs.sum())
    log_weights += ((size or len(sample)) - len(sample)) * np.log(-np.expm1(theta * logs[-1]))
    weights = np.exp(log_weights - log_weights.max())
    return weights @ function(theta) / weights.sum()


def substitute_values(expr, sample=(), **values):
    """Return `expr` at `values` and the entries `sample`, using SymPy alone."""
    expanded = expr.xreplace({s: sp.Rational(str(values[s.name])) for s in expr.atoms(sp.Symbol) if s.name in values})
    expanded = expanded.doit()
    entries = {entry: sp.Rational(str(sample[entry.indices[0] - 1])) for entry in expanded.atoms(sp.Indexed)}
    return float(expanded.xreplace(entries).evalf(20, maxn=1000))


def compute_survival(theta):
    return -np.expm1(theta * np.log1p(-np.exp(-0.7)))


@pytest.fixture(scope="module")
def censored_mean():
    return bs.Model(CENSORED).estimator()


def test_censored_tail_is_a_finite_sum(censored_mean):
    assert not censored_mean.expr.has(sp.Integral) and censored_mean.verification.status == "verified"
    actual = substitute_values(censored_mean.expr, SAMPLE, n=9, r=4, **PRIOR)
    assert actual == pytest.approx(compute_posterior_mean(lambda theta: theta, size=9), rel=1e-9)
    text = censored_mean.steps.text()
    assert "term by term" in text and "No closed form" not in text


def test_alternating_sum_is_evaluated_accurately_for_a_large_sample(censored_mean):
    sample = list(stats.expon.ppf(np.arange(1, 101) / 501))
    expected = [compute_posterior_mean(lambda theta: theta, sample, size) for size in range(500, 506)]
    assert censored_mean.evaluate(x=sample, n=500, **PRIOR) == pytest.approx(expected[0], rel=1e-8)
    assert censored_mean.evaluate(x=sample, n=np.arange(500, 506), **PRIOR) == pytest.approx(expected, rel=1e-6)


def test_index_does_not_capture_a_constant():
    result = bs.Model("theta ~ Gamma(k, rate=j); x ~ Binomial(n, 1 - exp(-theta))").estimator()
    moments = [
        integrate.quad(lambda t, power=power: t**power * np.exp(-6 * t) * (-np.expm1(-t)) ** 4, 0, np.inf)[0]
        for power in (2, 1)
    ]
    assert substitute_values(result.expr, k=2, j=3, n=7, x=4) == pytest.approx(moments[0] / moments[1], rel=1e-7)


def test_integral_is_evaluated_where_the_terms_diverge():
    result = bs.Model(CENSORED).estimator("entropy(q)")
    expected = compute_posterior_mean(lambda theta: theta**-7.0, size=9) ** (-1 / 7)
    assert result.evaluate(x=SAMPLE, n=9, q=7, **PRIOR) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("loss", "head", "transform", "inverse"),
    [
        ("stein", sp.zeta, np.reciprocal, np.reciprocal),
        ("linex(2)", sp.factorial, lambda s: np.exp(-2 * s), lambda mean: -np.log(mean) / 2),
    ],
)
def test_reliability_is_a_series(loss, head, transform, inverse):
    result = bs.Model(f"{EXPONENTIATED}; assume t > 0").estimator(loss, target="1 - (1 - exp(-t))^theta")
    expected = inverse(compute_posterior_mean(lambda theta: transform(compute_survival(theta))))
    assert result.expr.has(head) and not result.expr.has(sp.Integral)
    assert substitute_values(result.expr, SAMPLE, n=4, t=0.7, **PRIOR) == pytest.approx(expected, rel=1e-9)


def test_probability_to_beat_is_a_finite_sum():
    result = bs.Problem(TWO_ARMS, find="probability", event="q > p").solve()
    assert not result.expr.has(sp.Integral)
    for n, x, m, y in [(20, 5, 25, 11), (8, 8, 3, 0), (20_000, 2400, 20_000, 2500)]:
        first, second = stats.beta(x + 1, n - x + 1), stats.beta(y + 1, m - y + 1)
        expected = integrate.quad(lambda t, f=first, g=second: f.pdf(t) * g.sf(t), *first.interval(1 - 1e-14))[0]
        assert result.evaluate(n=n, x=x, m=m, y=y) == pytest.approx(expected, rel=1e-7)


def test_stress_strength_is_a_gauss_series():
    model = bs.Model("u ~ Gamma(a, rate=b); v ~ Gamma(c, rate=g); x ~ Poisson(u); y ~ Poisson(v)")
    result = model.estimator(target="u/(u + v)")
    expected = stats.beta(5, 4).expect(lambda w: (w / 2) / (w / 2 + (1 - w) / 7))
    assert result.expr.has(sp.hyper) and not result.expr.has(sp.Integral)
    assert result.evaluate(a=2, b=1, c=3, g=6, x=3, y=1) == pytest.approx(expected, rel=1e-8)


def test_gaussian_integral_of_phi():
    result = bs.Model("theta ~ density(Phi(-theta), 0, oo); x ~ Poisson(theta); observe x = 0").estimator()
    moments = [integrate.quad(lambda t, k=k: t**k * np.exp(-t) * special.ndtr(-t), 0, np.inf)[0] for k in (1, 0)]
    assert not result.expr.has(sp.Integral)
    assert result.evaluate() == pytest.approx(moments[0] / moments[1], rel=1e-8)


def test_weibull_rate_is_integrated_out():
    model = "k ~ Gamma(2, rate=1); l ~ Gamma(2, rate=1); x[1..n] ~ density(k*l*x^(k - 1)*exp(-l*x^k), 0, oo)"
    result, x = bs.Model(model).estimator(target="k"), np.array(SAMPLE)
    moments = [
        integrate.quad(lambda k, j=j: k ** (5 + j) * np.exp(-k) * x.prod() ** k / (1 + (x**k).sum()) ** 6, 0, 60)[0]
        for j in (1, 0)
    ]
    assert {str(integral.variables) for integral in result.expr.atoms(sp.Integral)} == {"[k]"}
    assert result.evaluate(x=SAMPLE) == pytest.approx(moments[0] / moments[1], rel=1e-7)


def test_product_over_a_small_sample_is_expanded():
    result = bs.Model("theta ~ Uniform(-1, 1); x[1..3] ~ density((1 + theta*x)/2, -1, 1)").estimator()
    likelihood = np.polynomial.Polynomial.fromroots([-10, -2, 2.5])
    first, total = ((likelihood * np.polynomial.Polynomial.basis(k)).integ(lbnd=-1)(1) for k in (1, 0))
    assert not result.expr.has(sp.Integral)
    assert result.evaluate(x=[0.1, 0.5, -0.4]) == pytest.approx(first / total)


def test_generated_code_sums_the_terms_unless_they_alternate(censored_mean):
    names, result = {}, bs.Problem(TWO_ARMS, find="probability", event="q > p").solve()
    exec(result.code("python"), names)
    values = {"n": 1000, "x": 120, "m": 1000, "y": 145}
    assert names["estimate"](**values) == pytest.approx(result.evaluate(**values), rel=1e-9)
    with pytest.raises(bs.NotDerived, match="in floats"):
        censored_mean.code("python")


def test_quadratic_distribution_function_is_substituted():
    model = bs.Model("v ~ Jeffreys; x[1..n] ~ density(2*v*(1 - x)*(2*x - x^2)^(v - 1), 0, 1)")
    n, v = sp.symbols("n v")
    assert sp.simplify(model.risk().expr - v**2 * (n + 2) / ((n - 1) * (n - 2))) == 0
