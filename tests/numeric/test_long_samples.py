import tracemalloc

import pytest
import sympy as sp
from sympy import Eq, Integral, Product, Sum, exp, oo

import bayes_sym as bs
from bayes_sym.errors import VerificationFailed
from bayes_sym.expressions.domain import Domain
from bayes_sym.expressions.functions import Indicator, SampleMax
from bayes_sym.numeric.evaluation.evaluate import evaluate_float
from bayes_sym.numeric.sampling.domain_points import draw_seeded_points
from bayes_sym.numeric.sampling.run_length import RUN_LENGTHS, encode_long_samples
from bayes_sym.numeric.verification.verify import verify_formula

i, t = sp.symbols("i t")
x = sp.IndexedBase("x")
SIZE = 10**7
TOTAL = Sum(x[i], (i, 1, SIZE))
JOINT = t * (1 - t) ** 2 * Product(t ** x[i] * (1 - t) ** (1 - x[i]), (i, 1, SIZE))
MEAN = Integral(t * JOINT, (t, 0, 1)) / Integral(JOINT, (t, 0, 1))


def build_bernoulli_domain(*relations):
    return Domain((x[i] >= 0, x[i] <= 1, *relations), frozenset({x[i]}), {x: sp.Integer(SIZE)})


@pytest.mark.parametrize(
    ("model", "find"),
    [
        ("theta ~ Beta(2, 3); x[1..1000000] ~ Bernoulli(theta)", "estimator"),
        ("theta ~ Beta(2, 3); x[1..10000000] ~ Bernoulli(theta)", "bayes_risk"),
        ("theta ~ Gamma(a, rate=b); x[1..1000000] ~ Poisson(t[i]*theta)", "posterior"),
        ("theta ~ Gamma(2, rate=3); x[1..1000000] ~ Exponential(rate=theta) censored after 500000", "estimator"),
        ("theta ~ Beta(2, 3); x[1..1000000] ~ Bernoulli(theta); observe sum(x) = 5", "estimator"),
    ],
)
def test_memory_does_not_grow_with_sample_size(model, find):
    assert bs.Problem(model, find).solve().verification.status == "verified"
    tracemalloc.start()
    try:
        bs.Problem(model, find).solve()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6


def test_wrong_prior_count_is_withheld_for_long_sample():
    assert verify_formula((2 + TOTAL) / (5 + SIZE), MEAN, build_bernoulli_domain()).status == "verified"
    with pytest.raises(VerificationFailed):
        verify_formula((3 + TOTAL) / (5 + SIZE), MEAN, build_bernoulli_domain())


@pytest.mark.parametrize("total", [0, 5, 4_321_987, SIZE - 1])
def test_observed_total_is_met_exactly(total):
    domain = build_bernoulli_domain(Eq(TOTAL, total))
    (point,) = draw_seeded_points(domain, count=1)
    assert sum(point[RUN_LENGTHS.name]) == SIZE
    assert sum(entry * count for entry, count in zip(point["x"], point[RUN_LENGTHS.name], strict=True)) == total
    assert verify_formula(sp.Rational(2 + total, 5 + SIZE), MEAN, domain).status == "verified"


def test_encoded_expression_equals_original_on_decoded_sample():
    expr = (
        Sum((x[i] - Sum(x[i], (i, 1, 300)) / 300) ** 2, (i, 1, 300))
        + Product(exp(x[i] / 300) * Indicator(x[i] > 0), (i, 21, 250))
        + x[7] * SampleMax(x, 100)
    )
    domain, (encoded,) = encode_long_samples(Domain(sizes={x: sp.Integer(300)}), expr)
    (point,) = draw_seeded_points(domain, x[i] > 0, count=1, extra=[encoded])
    decoded = [
        entry for entry, count in zip(point["x"], point[RUN_LENGTHS.name], strict=True) for _ in range(int(count))
    ]
    assert len(point["x"]) < 60
    assert evaluate_float(encoded, point) == pytest.approx(evaluate_float(expr, {"x": decoded}), rel=1e-12)


def test_position_dependent_long_sample_is_unverified():
    joint = Product(exp(-((x[i] - t * i) ** 2) / 2), (i, 1, SIZE))
    definition = Integral(t * joint, (t, -oo, oo)) / Integral(joint, (t, -oo, oo))
    formula = Sum(i * x[i], (i, 1, SIZE)) / Sum(i**2, (i, 1, SIZE))
    assert verify_formula(formula, definition, Domain(sizes={x: sp.Integer(SIZE)})).status == "unverified"
