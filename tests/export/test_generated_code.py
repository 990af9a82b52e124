"""Generated Python and R compute what `evaluate` computes, and raise where it raises."""

import functools
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner

import bayes_sym as bs
from bayes_sym.cli import cli
from bayes_sym.derivation.evaluate import evaluate_solution
from bayes_sym.derivation.solution import Solution
from bayes_sym.export.code.generate import generate_code
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import Held
from bayes_sym.steps import Quantity

BINOMIAL = "p ~ Beta(a, b); x ~ Binomial(n, p)"
EXPONENTIAL = "lambda ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=lambda); let T = sum(x)"
NORMAL = "m ~ Flat; v ~ density(1/v, 0, oo); x[1..n] ~ N(m, v)"
GROUPS = "theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(t[i]*theta[i])"
REGRESSION = "v ~ InverseGamma(a, scale=b); beta ~ MVN(0, v*V); y ~ MVN(X*beta, v*I)"
TIMES = [0.7, 1.9, 0.3, 1.2, 2.4]
DESIGN = dict(V=[[2, 0.5], [0.5, 1]], X=[[1, 0], [1, 1], [1, 2]], y=[1, 2, 2.5])

# name: (model, options, points)
PROBLEMS = {
    "large beta density": (
        BINOMIAL,
        dict(find="posterior"),
        [dict(a=0.5, b=2, n=30000, x=1500, p=p) for p in (0.051, 1.5)]
        + [dict(a=1, b=1, n=3, x=x, p=0.5) for x in (4, 1.5)],
    ),
    "cases whose masses underflow": (
        "t ~ Discrete({0.2, 0.5, 0.7}); x ~ Binomial(n, t)",
        dict(find="median"),
        [dict(n=n, x=x) for n, x in ((5, 0), (5, 3), (3000, 1500), (3000, 2100))],
    ),
    "tied masses": ("t ~ Discrete({0.2, 0.8}); x ~ Binomial(n, t)", dict(loss="map"), [dict(n=14, x=7)]),
    "a constant case for all groups": (
        "t[1..k] ~ N(0, v); x[1..k] ~ N(t[i], 1)",
        dict(find="empirical_bayes"),
        [dict(x=[1, 5, -3]), dict(x=[0.1, 0.2, 0.3])],
    ),
    "hybrid censoring": (
        "t ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=t) censored after r or at T",
        {},
        [dict(a=2, b=1, n=9, r=r, T=3, x=TIMES) for r in (4, 5, 6)],
    ),
    "beta-binomial": (BINOMIAL, dict(find="marginal"), [dict(a=2, b=3, n=5000, x=x) for x in (0, 2000, 5001, 2.5)]),
    "interval": (BINOMIAL, dict(find="interval(0.9)"), [dict(a=2, b=3, n=20, x=4)]),
    "linex of a proportion": (BINOMIAL, dict(loss="linex(c)"), [dict(a=2, b=3, n=20, x=4, c=c) for c in (-3, 40)]),
    "mode": (BINOMIAL, dict(loss="map"), [dict(a=a, b=3, n=20, x=0) for a in (1, 4)]),
    "linex": (EXPONENTIAL, dict(loss="linex(c)"), [dict(a=2, b=1, c=c, x=TIMES) for c in (0.5, 1e-12, -9, 0)]),
    "sample marginal": (
        EXPONENTIAL,
        dict(find="marginal"),
        [dict(a=2, b=1, x=[0.3, 0.4] * 200), dict(a=2, b=1, x=[-1])],
    ),
    "infinite risk": (EXPONENTIAL, dict(find="risk", rule="ml"), [{"n": n, "lambda": 2} for n in (2, 7)]),
    "bernoulli marginal": (
        "p ~ Beta(a, b); x[1..n] ~ Bernoulli(p)",
        dict(find="marginal"),
        [dict(a=900, b=800, x=[1, 0, 1])],
    ),
    "poisson marginal": (
        "t ~ Gamma(a, rate=b); x[1..n] ~ Poisson(t)",
        dict(find="marginal"),
        [dict(a=2, b=1, x=[180, 190])],
    ),
    "maximum": ("t ~ Pareto(shape=a, scale=b); x[1..n] ~ Uniform(0, t)", {}, [dict(a=2, b=b, x=TIMES) for b in (1, 3)]),
    "student interval": (NORMAL, dict(find="interval(0.9)", target="m"), [dict(x=TIMES), dict(x=[1.0])]),
    "truncated normal": ("m ~ Flat(0, oo); x ~ N(m, 1)", {}, [dict(x=1), dict(x=-45)]),
    "censored": (
        "t ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=t) censored after r",
        {},
        [dict(a=2, b=1, n=9, x=[2.4, 0.3, 1.1]), dict(a=2, b=1, n=2, x=[2.4, 0.3, 1.1])],
    ),
    "mixture": (
        "p ~ Mixture({Beta(2, 8): 0.3, Beta(8, 2): 0.7}); x ~ Binomial(n, p)",
        {},
        [dict(n=10, x=3), dict(n=9000, x=4000)],
    ),
    "observed": ("p ~ Beta(1, 1); x ~ Binomial(900, p); observe x = 400", dict(find="posterior"), [dict(p=0.45)]),
    "groups": (GROUPS, {}, [dict(a=1, b=2, x=[3, 0], t=t) for t in ([2, 8], [2, -8], [1, 2, 3])]),
    "group intervals": (GROUPS, dict(find="interval(0.9)"), [dict(a=1, b=2, x=[3, 0, 1], t=[2, 8, 1])]),
    "two groups": (GROUPS, dict(target="theta[1] - theta[2]"), [dict(a=1, b=2, x=[3, 0], t=[2, 8])]),
    "regression": (REGRESSION, {}, [DESIGN, DESIGN | dict(V=[[1, 2], [2, 1]]), DESIGN | dict(y=[1])]),
    "regression marginal": (REGRESSION, dict(find="marginal"), [DESIGN | dict(a=2, b=3)]),
    "regression quantile": (REGRESSION, dict(find="quantile(0.9)", target="beta[2]"), [DESIGN | dict(a=2, b=3)]),
    "covariance": (
        "Sigma ~ InverseWishart(nu, Psi); x[1..n] ~ MVN(0, Sigma)",
        dict(find="posterior"),
        [dict(nu=5, Psi=[[2, 0.5], [0.5, 1]], Sigma=[[1, 0.2], [0.2, 1]], x=[[1, 2], [0, 1], [3, -1]])],
    ),
}

a, b, z, k = sp.symbols("a b z k")
FUNCTIONS = [
    *(f(z) for f in (sp.sin, sp.cos, sp.tan, sp.cot, sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.asin, sp.acos, sp.atan)),
    *(
        f(z)
        for f in (sp.asinh, sp.atanh, sp.erf, sp.erfc, sp.erfi, sp.erfinv, sp.erfcinv, bs.Phi, bs.PhiInverse, sp.Ei)
    ),
    *(f(a) for f in (sp.acosh, sp.gamma, sp.loggamma, sp.factorial, sp.floor, sp.ceiling, sp.zeta, sp.harmonic)),
    *(f(z - b) for f in (sp.Abs, sp.sign, sp.erf, sp.Ei, sp.Heaviside, sp.gamma)),
    *(f(a, z) for f in (sp.atan2, sp.beta, sp.binomial, sp.besseli, sp.besselj, sp.besselk, sp.zeta, sp.polylog)),
    *(f(a, z) for f in (sp.lowergamma, sp.uppergamma, sp.expint, sp.rf, sp.ff, sp.Mod, sp.Max, sp.Min)),
    *(f(z, a) for f in (bs.StudentCDF, bs.StudentQuantile, bs.GammaQuantile)),
    *(f(a, b, lo, hi) for f in (sp.betainc, sp.betainc_regularized) for lo, hi in ((0, z), (z, 1), (z / 2, z))),
    *(sp.hyper(upper, [b], x) for upper in ([], [a], [a, 1]) for x in (z, -9 * z)),
    sp.hyper([a, 1, 1], [b, 2], z),
    sp.betainc(a, -b, 0, z),
    sp.uppergamma(-a, z),
    sp.uppergamma(a + 1, 2000 * b) / sp.uppergamma(a, 2000 * b),
    sp.besselk(a + 1, 2000 * b) / sp.besselk(a, 2000 * b),
    sp.polygamma(0, a) - sp.polygamma(2, b) + sp.EulerGamma * sp.pi * sp.E,
    sp.lerchphi(z, 2, a) + sp.lerchphi(-z, a, b),
    bs.BetaQuantile(z, a, b),
    bs.TricomiU(a, b, z) + bs.TricomiU(300 * a + 1, b, z) / bs.TricomiU(300 * a, b, z),
    bs.ParabolicCylinderD(-a, z) + bs.ParabolicCylinderD(-a - 1, -90 * z) / bs.ParabolicCylinderD(-a, -90 * z),
    bs.Indicator(a > b) * sp.sqrt(a - b) + bs.Indicator(sp.Or(a < b, sp.Eq(a, z))),
    sp.Piecewise((a, sp.And(a > 1, sp.Ne(b, 1), z > 1)), (-(b ** (-z)), True)),
    Held(3) ** 5000 * (z + sp.Rational(1, 30)) ** 5000,
    sp.Sum((-1) ** k * sp.binomial(7, k) / (a + k), (k, 0, 2 * b)) - (-a) ** 3 / (b * z) ** 2,
    sp.Product(a + k, (k, 1, 400)) / sp.gamma(b + 400),
    (1 - sp.exp(-z / 10**12)) / (a - b) ** 3,
]
POINT = dict(a=2.3, b=3.4, z=0.3)


def evaluate_or_none(evaluate, point):
    try:
        return np.ravel(evaluate(point)).astype(float)
    except (bs.BayesSymError, ValueError):
        return None


@functools.cache
def build_case(name):
    """Return the source in each language, and (point, expected value or None for an error) pairs."""
    if name in PROBLEMS:
        model, options, points = PROBLEMS[name]
        result = bs.Problem(model, **options).solve()
        solution, generate = result.solution, result.code
    else:
        formula = FUNCTIONS[name]
        points = [{key: value for key, value in POINT.items() if formula.has(sp.Symbol(key))}]
        solution = Solution(Quantity("value"), formula, domain=Domain((a > 0, b > 0, z > 0, z < 1)))
        generate = functools.partial(generate_code, solution)
    expected = [evaluate_or_none(functools.partial(evaluate_solution, solution), point) for point in points]
    assert any(value is not None for value in expected)
    return {language: generate(language) for language in ("python", "r")}, list(zip(points, expected, strict=True))


def run_python(source, point):
    namespace = {}
    exec(source, namespace)
    return namespace["estimate"](**{key + "_" * (key == "lambda"): value for key, value in point.items()})


def assert_agrees(actual, expected, source):
    assert (actual is None) == (expected is None), source
    if expected is not None:
        assert actual.shape == expected.shape, source
        np.testing.assert_allclose(actual, expected, rtol=1e-9, err_msg=source)


CASE_NAMES = [*PROBLEMS, *range(len(FUNCTIONS))]


@pytest.mark.parametrize("name", CASE_NAMES)
def test_python_agrees_with_evaluate(name):
    sources, points = build_case(name)
    for point, expected in points:
        actual = evaluate_or_none(functools.partial(run_python, sources["python"]), point)
        assert_agrees(actual, expected, sources["python"])


def format_r_value(value):
    if np.ndim(value) == 0:
        return repr(value)
    return f"{'rbind' if np.ndim(value) == 2 else 'c'}({', '.join(map(format_r_value, value))})"


@pytest.fixture(scope="module")
def r_outputs(tmp_path_factory):
    """Run every case in one R process, each in an environment of its own."""
    if not shutil.which("Rscript") and not os.environ.get("BAYES_SYM_NO_SKIPS"):
        pytest.skip("Rscript is not installed")
    statements, keys = ["compiler::enableJIT(0) -> level"], []
    for name in CASE_NAMES:
        sources, points = build_case(name)
        for position, (point, _) in enumerate(points):
            call = f"estimate({', '.join(f'{key} = {format_r_value(value)}' for key, value in point.items())})"
            program = json.dumps(f"{sources['r']}\nsprintf('%.17g', t(unlist({call})))")
            statements.append(
                f"cat(tryCatch(eval(parse(text = {program}), new.env()), error = function(e) 'error'), '\\n')"
            )
            keys.append((name, position))
    path = tmp_path_factory.mktemp("r") / "cases.R"
    path.write_text("\n".join(statements))
    output = subprocess.run(["Rscript", "--vanilla", path], capture_output=True, text=True, check=True).stdout
    return dict(zip(keys, map(str.split, output.splitlines()), strict=True))


@pytest.mark.parametrize("name", CASE_NAMES)
def test_r_agrees_with_evaluate(name, r_outputs):
    sources, points = build_case(name)
    for position, (_, expected) in enumerate(points):
        words = r_outputs[name, position]
        assert_agrees(None if words == ["error"] else np.array(words, float), expected, sources["r"])


def test_names_stay_names():
    source = build_case("linex")[0]["python"]
    assert "def estimate(a, b, c, x):" in source
    assert "T = np.sum(x)" in source
    assert "def estimate(lambda_, n):" in build_case("infinite risk")[0]["python"]


def test_symbol_names_never_become_code():
    names = ["np", "np_", "a'", 'x); import os #"\n', "2 b", "θ", "log_integral"]
    formula = sp.Add(*(weight * sp.Symbol(name) for weight, name in enumerate(names, 1)))
    namespace = {}
    exec(generate_code(Solution(Quantity("value"), formula), "python"), namespace)
    assert namespace["estimate"](*[1] * len(names)) == 28
    assert "os" not in namespace


@pytest.mark.parametrize(
    ("formula", "language", "cause"),
    [
        (sp.LambertW(z), "r", "LambertW"),
        (sp.Integral(k**k * z, (k, 0, z)), "python", "Integral"),
        (bs.Root(k + sp.exp(k) - z, k), "r", "Root"),
        (sp.Sum(z**k / k**k, (k, 1, sp.oo)), "python", "infinite series"),
        (z, "julia", "'python' or 'r'"),
    ],
)
def test_refusal_names_the_cause(formula, language, cause):
    with pytest.raises(bs.BayesSymError, match=cause):
        generate_code(Solution(Quantity("value"), formula), language)


def test_command_prints_code(tmp_path):
    output = CliRunner().invoke(cli, ["derive", BINOMIAL, "--format", "python"]).output
    assert run_python(output, dict(a=1, b=1, n=8, x=6)) == pytest.approx(0.7)
    CliRunner().invoke(cli, ["derive", BINOMIAL, "-o", str(tmp_path / "rule.R")])
    assert "estimate <- function(a, b, n, x)" in (tmp_path / "rule.R").read_text()
