"""`evaluate` on arrays agrees with arbitrary precision entry by entry, and with SciPy."""

import functools
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import bayes_sym as bs
from bayes_sym.derivation import evaluate as evaluation
from bayes_sym.numeric.evaluation.batch import Batch
from bayes_sym.numeric.evaluation.batch_evaluator import BatchEvaluator
from bayes_sym.numeric.evaluation.curves import evaluate_curve_points
from bayes_sym.numeric.evaluation.evaluate import evaluate_float
from bayes_sym.numeric.special.estimates import FUNCTIONS

EXPONENTIAL = "t ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=t)"
BINOMIAL = "p ~ Beta(a, b); x ~ Binomial(n, p)"
NORMAL = "m ~ Flat; v ~ density(1/v, 0, oo); x[1..n] ~ N(m, v)"
SAMPLES = np.random.default_rng(1).exponential(2.0, (40, 6))


@functools.cache
def solve(model, find=None, **options):
    return bs.Problem(model, find, **options).solve()


@pytest.fixture
def forbid_arbitrary_precision(monkeypatch):
    monkeypatch.setattr(evaluation, "_evaluate_at_point", lambda *_: pytest.fail("evaluated entry by entry"))


@pytest.mark.usefixtures("forbid_arbitrary_precision")
class TestInFloats:
    def test_leading_axes_of_samples_and_constants_broadcast(self):
        c = np.array([[1e-13], [0.5]])
        actual = solve(EXPONENTIAL, loss="linex(c)").evaluate(a=2, b=1, c=c, x=SAMPLES)
        np.testing.assert_allclose(actual, 8 / c * np.log1p(c / (1 + SAMPLES.sum(axis=1))), rtol=1e-13)

    def test_density_of_a_large_sample_is_zero_outside_its_support(self):
        p = np.linspace(-0.05, 0.1, 61)
        actual = solve(BINOMIAL, "posterior").evaluate(a=0.5, b=0.5, n=30000, x=1500, p=p)
        np.testing.assert_allclose(actual, stats.beta(1500.5, 28500.5).pdf(p), rtol=1e-10, atol=1e-300)

    def test_interval_has_its_ends_on_the_last_axis(self):
        actual = solve(NORMAL, "interval(0.9)", target="m").evaluate(x=SAMPLES)
        expected = stats.t(5, SAMPLES.mean(axis=1), stats.sem(SAMPLES, axis=1)).interval(0.9)
        np.testing.assert_allclose(actual, np.transpose(expected), rtol=1e-10)

    def test_branch_applies_where_a_risk_is_infinite(self):
        n = np.arange(2, 9)
        actual = solve(EXPONENTIAL, "risk", rule="ml").evaluate(n=n, t=2)
        np.testing.assert_allclose(actual, [np.inf, *(4 * (n[1:] + 2) / ((n[1:] - 1) * (n[1:] - 2)))])

    def test_integrals_over_a_batch_of_samples(self):
        def compute_moment(order, sample):
            return integrate.quad(
                lambda t: t**order * np.exp(-t * t / 50) / np.prod(1 + (sample - t) ** 2), -40, 40, epsabs=0
            )[0]

        actual = solve("t ~ N(0, 25); x[1..n] ~ Cauchy(t, 1)").evaluate(x=SAMPLES[:6])
        np.testing.assert_allclose(
            actual, [compute_moment(1, x) / compute_moment(0, x) for x in SAMPLES[:6]], rtol=1e-7
        )

    def test_failed_entries_are_marked(self):
        x = SAMPLES * np.where(np.arange(40) == 7, -1, 1)[:, None]
        solution = solve(EXPONENTIAL, loss="linex(c)").solution
        values, is_failed = evaluation.evaluate_entries(solution, dict(a=2, b=1, c=-9, x=x))
        assert is_failed.tolist() == (x.sum(axis=1) <= 8).tolist() == np.isnan(values).tolist()
        assert 1 < is_failed.sum() < 40

    def test_groups_follow_the_leading_axes(self):
        counts = np.floor(SAMPLES)
        rule = solve("theta[1..k] ~ Gamma(a, rate=b); x[1..k] ~ Poisson(t[i]*theta[i])")
        actual = rule.evaluate(a=np.arange(1, 41), b=2, x=counts, t=SAMPLES[0])
        np.testing.assert_allclose(actual, (counts + np.arange(1, 41)[:, None]) / (2 + SAMPLES[0]))


def test_matrices_broadcast():
    rule, design = solve("beta ~ MVN(0, V); y ~ MVN(X*beta, I)"), SAMPLES[:6, :2]
    actual = rule.evaluate(V=np.eye(2), X=design, y=SAMPLES[:3])
    np.testing.assert_allclose(actual, np.linalg.solve(np.eye(2) + design.T @ design, design.T @ SAMPLES[:3].T).T)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (
            dict(c=1, x=SAMPLES * np.where(np.arange(40) == 7, -1, 1)[:, None]),
            bs.InvalidInput,
            r"index 7: .*0 < x\[i\]",
        ),
        (dict(c=[[1], [-99]], x=SAMPLES), bs.DoesNotExist, r"index \(1, 0\): .*exists only where"),
        (dict(c=1, n=[6] * 39 + [5], x=SAMPLES), bs.InvalidInput, "index 39: x has 6 entries, but n is 5"),
        (dict(c=0, x=SAMPLES), bs.InvalidInput, "^The value of c"),
        (dict(c=1, x=[[1, 2], [3, np.nan]]), bs.InvalidInput, r"x at index \(1, 1\)"),
        (dict(c=[1, 2], x=SAMPLES), bs.InvalidInput, "incompatible shapes"),
        (dict(c=1, x=SAMPLES, T=SAMPLES.sum(axis=1) + 1), bs.InvalidInput, "defines another T"),
        (dict(c=1, n=3, T=[1, 2, 3, 4, -5]), bs.InvalidInput, "index 4: The value of T"),
    ],
)
def test_invalid_entry_is_named(values, error, message):
    with pytest.raises(error, match=message):
        solve(f"{EXPONENTIAL}; let T = sum(x)", loss="linex(c)").evaluate(a=2, b=1, **values)


def test_pandas_columns_are_read_by_position():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(dict(n=[10, 20, 30, 40, 50], x=[1, 2, 3, 4, 5]), index=[9, 7, 5, 3, 1], dtype="Int64")
    np.testing.assert_allclose(
        solve(BINOMIAL).evaluate(a=1, b=1, **frame), [(k + 1) / (10 * k + 2) for k in range(1, 6)]
    )
    assert solve(EXPONENTIAL).evaluate(a=1, b=1, x=frame["x"]) == 6 / 16


STATISTICS = {
    "let T = sum(x)": lambda x: dict(T=x.sum(axis=-1)),
    "let M = mean(x)": lambda x: dict(M=x.mean(axis=-1)),
    "let M = mean(x); let S = sqrt(sum((x - mean(x))^2)/(n - 1))": lambda x: dict(
        M=x.mean(axis=-1), S=x.std(axis=-1, ddof=1)
    ),
    "let Q = sum(x^2); let T = sum(x)": lambda x: dict(Q=(x**2).sum(axis=-1), T=x.sum(axis=-1)),
    "let S = sum((x - mean(x))^2)": lambda x: dict(S=6 * x.var(axis=-1)),
    "let M = max(x)": lambda x: dict(M=x.max(axis=-1)),
    "let L = sum(log(1 + x))": lambda x: dict(L=np.log1p(x).sum(axis=-1)),
    "let T = sum(x) + (n - r)*x[r]": lambda x: dict(T=x.sum(axis=-1) + 3 * x.max(axis=-1), n=9, r=6),
}


@pytest.mark.parametrize(
    ("model", "options", "statement"),
    list(
        zip(
            [
                *(EXPONENTIAL, EXPONENTIAL, NORMAL, NORMAL, NORMAL),
                "t ~ Pareto(shape=a, scale=b); x[1..n] ~ Uniform(0, t)",
                "t ~ Gamma(a, rate=b); x[1..n] ~ density(t*(1 + x)^(-t - 1), 0, oo)",
                f"{EXPONENTIAL} censored after r",
            ],
            [
                {},
                dict(find="quantile(0.9)"),
                *[dict(find="interval(0.9)", target="m")] * 2,
                dict(target="v"),
                {},
                {},
                {},
            ],
            STATISTICS,
            strict=True,
        )
    ),
)
def test_named_statistics_replace_the_sample(model, options, statement):
    result, statistics = solve(f"{model}; {statement}", **options), dict(n=6) | STATISTICS[statement](SAMPLES)
    expected = result.evaluate(a=2, b=1, n=statistics["n"], x=SAMPLES)
    np.testing.assert_allclose(result.evaluate(a=2, b=1, **statistics), expected, rtol=1e-10)


def test_named_statistics_keep_their_ranges():
    rule = solve("p ~ Beta(a, b); x[1..n] ~ Bernoulli(p); let T = sum(x)")
    assert rule.evaluate(a=1, b=1, n=8, T=6) == 0.7
    for total in (9, -1, 2.5):
        with pytest.raises(bs.InvalidInput, match="outside its range"):
            rule.evaluate(a=1, b=1, n=8, T=total)
    with pytest.raises(bs.InvalidInput, match="needs a value for x"):
        solve(f"{NORMAL}; let T = sum(x)", target="v").evaluate(n=8, T=3)


a, b, z, k = sp.symbols("a b z k")
ALTERNATING = sp.Sum((-1) ** k * sp.binomial(sp.floor(a), k) / (k + z), (k, 0, sp.floor(a)))
ARGUMENTS = {
    1: [(z,), (a,), (-a,)],
    2: [(a, b), (z, a)],
    3: [(z, a, b)],
    4: [(a, b, 0, z), (a, b, z, 1), (a, b, z / 2, z)],
}
ARGUMENT_COUNTS = {sp.Max: 2, sp.Min: 2, sp.zeta: 2, sp.beta: 2, sp.polygamma: 0}
FORMULAS = [
    *(
        function(*arguments, **({} if function in (sp.betainc, sp.betainc_regularized) else dict(evaluate=False)))
        for function in FUNCTIONS
        for arguments in ARGUMENTS.get(
            ARGUMENT_COUNTS.get(function, min(function.nargs) if function.nargs.is_FiniteSet else 0), ()
        )
    ),
    sp.polygamma(0, a),
    sp.atan2(a, b),
    bs.ParabolicCylinderD(-a, 20 * z - 10) / bs.ParabolicCylinderD(-a, 1),
    sp.polygamma(1, a) - 1 / a,
    sp.hyper([a], [a + b], 60 * z - 30),
    sp.hyper([a, 1], [a + b], 3 * z - 2),
    ALTERNATING,
    1 - bs.Phi(a),
    (1 - sp.exp(-z)) / z - sp.log(1 + z) / z,
    z**a * (1 - z) ** b / sp.beta(a + 1, b + 1),
    sp.Piecewise((z**-a, a > b), (sp.sqrt(b - a) * bs.Indicator(z < 0.5), True)),
    sp.Product(k - a, (k, 1, 30)) * sp.exp(-b),
]


@functools.cache
def estimate_at_random_points(formula):
    random = np.random.default_rng(2)
    scale = 60 if formula == ALTERNATING else 3000
    values = {name: np.exp(random.uniform(-3, np.log(scale), 6)) for name in "ab"}
    values["z"] = np.array([1e-9, 0.03, 0.3, 0.6, 0.97, 1 - 1e-9])
    batch = Batch((6,), {}, values)
    return batch, *BatchEvaluator(formula, batch).estimate_entries(formula)


def test_every_array_routine_accepts_some_entries():
    accepted = [formula for formula in FORMULAS if estimate_at_random_points(formula)[2].any()]
    assert [function for function in FUNCTIONS if not any(formula.has(function) for formula in accepted)] == []


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_accepted_entries_are_accurate(formula):
    batch, actual, is_accurate = estimate_at_random_points(formula)
    expected = [evaluate_float(formula, batch.get_entry(index)) for index in is_accurate.nonzero()[0]]
    np.testing.assert_allclose(actual[is_accurate], expected, rtol=1e-12, atol=1e-305)


def test_cancelling_entries_fall_back_to_arbitrary_precision():
    counts = np.arange(0.0, 90, 10)
    expected = [float(sp.beta(Fraction(1, 2), int(count) + 1).evalf(20)) for count in counts]
    solution = evaluation.Solution(solve(BINOMIAL).solution.quantity, ALTERNATING)
    np.testing.assert_allclose(evaluation.evaluate_solution(solution, dict(a=counts, z=0.5)), expected, rtol=1e-12)
    np.testing.assert_allclose(evaluate_curve_points(ALTERNATING, dict(a=counts, z=0.5), "a"), expected, rtol=1e-4)


def test_boundary_of_a_condition_is_decided_in_decimals():
    solution = evaluation.Solution(solve(BINOMIAL).solution.quantity, a + b > z)
    actual = evaluation.evaluate_solution(solution, dict(a=0.1, b=0.2, z=[0, 0.2, 0.3, 0.4, 0.5]))
    assert actual.tolist() == [True, True, False, False, False]


def test_everything_but_the_export_works_without_scipy():
    program = f"""
import sys
sys.modules["scipy"] = None
import bayes_sym as bs
with bs.time_limit(120):
    model = bs.Model({BINOMIAL!r})
    print(model.find("median").evaluate(a=1, b=1, n=4, x=[0, 1, 2, 3, 4])[2])
    print(bs.Problem({BINOMIAL!r}).check("(a + x)/(a + b + n)").status)
    controls, message, picture = bs.sliders("m ~ Flat(0, oo); x ~ N(m, 1)").children
    before = picture.value
    controls.children[0].value += 1
    print(picture.value != before, message.value)
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert output.stdout.split() == ["0.5", "correct", "True"], output.stderr
