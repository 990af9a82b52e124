"""Distribution functions outside their support, names that are also functions, and the text after `|`."""

import pytest
from scipy import special, stats

import bayes_sym as bs
from bayes_sym.numeric.evaluation.evaluate import evaluate_float
from bayes_sym.parsing.expressions.builder import ExpressionBuilder
from bayes_sym.parsing.scope import Scope
from bayes_sym.parsing.syntax.syntax_tree import build_syntax_tree

POINTS = (-2.5, -1, -0.5, 0, 0.25, 1, 2.5, 3, 7)
COUNTS = bs.Model("l ~ Gamma(2, rate=1); x ~ Poisson(l)")


def read_formula(text):
    reader = ExpressionBuilder(text, Scope())
    return reader.build_formula(build_syntax_tree(reader.tokenize_text(), text, lambda name: False))


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("pexp({}, 2)", stats.expon(scale=0.5)),
        ("pgamma({}, 2)", stats.gamma(2)),
        ("pgamma({}, 1/2, 3)", stats.gamma(0.5, scale=1 / 3)),
        ("pchisq({}, 3)", stats.chi2(3)),
        ("pbeta({}, 2, 3)", stats.beta(2, 3)),
        ("ppois({}, 2)", stats.poisson(2)),
        ("pbinom({}, 3, 1/4)", stats.binom(3, 0.25)),
        ("pt({}, 3)", stats.t(3)),
        ("pnorm({}, 1, 2)", stats.norm(1, 2)),
    ],
)
def test_cdf_matches_scipy_on_real_line(template, expected):
    symbolic = read_formula(template.format("z"))
    assert [evaluate_float(symbolic, {"z": z}) for z in POINTS] == pytest.approx(expected.cdf(POINTS))
    assert [evaluate_float(read_formula(template.format(z)), {}) for z in POINTS] == pytest.approx(expected.cdf(POINTS))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("pexp(2 - l, 1)", 0.14313711),
        ("ppois(l - 3, 2)", sum(stats.poisson(2).pmf(k) * stats.gamma(5, scale=0.5).sf(k + 3) for k in range(40))),
        ("l + ppois(-1, l)", 2.5),
        ("phi(l - 1)", stats.gamma(5, scale=0.5).expect(lambda rate: stats.norm.pdf(rate - 1))),
        ("psi(l)", stats.gamma(5, scale=0.5).expect(special.digamma)),
    ],
)
def test_target_calls_a_function(target, expected):
    assert COUNTS.estimator(target=target).evaluate(x=3) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("plnorm(-x)", 0),
        ("pinvgamma(-x - 1, 2)", 0),
        ("pnbinom(-x - 1, 2, 0.5)", 0),
        ("pnbinom(1.5, 2, 0.5)", 0.5),
        ("stats.beta.sf(x + 2, 2, 3)", 0),
        ("stats.poisson.cdf(x, 2, loc=x + 1)", 0),
        ("stats.binom.cdf(x + 4, 3, 0.5)", 1),
        ("dpois(x + 1/2, 2)", 0),
        ("dgamma(-x - 1, 2, rate=1)", 0),
    ],
)
def test_homework_library_call_respects_the_support(call, expected):
    verdict = bs.Problem("l ~ Gamma(2, rate=1); x ~ Poisson(l)").check(f"(x + 2)/2 + {call} - {expected}")
    assert verdict.status == "correct"


def test_phi_is_a_symbol_if_it_also_occurs_without_arguments():
    assert COUNTS.estimator(target="phi(l + 1) + phi").evaluate(x=3, phi=2) == pytest.approx(9)


def test_function_letter_is_a_symbol_in_algebra():
    assert bs.check_algebra("sqrt(B^2) = B", assume="B > 0").status == "correct"
    assert bs.check_algebra("sqrt(B^2) = B").status == "incorrect"
    assert bs.check_algebra("B*B(2, 1) = B/2").status == "correct"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("h ~ N(0, 1); x | h, h > 0 ~ N(h, 1)", "Only an equation after"),
        ("h ~ N(0, 1); x | z ~ N(h, 1)", "in no distribution"),
        ("h | x ~ N(0, 1); x ~ N(h, 1)", "x depends on h"),
        ("h | y ~ N(0, 1); x ~ N(h, 1); y ~ N(k, 1); let k = 2*x", "y depends on h"),
    ],
)
def test_inconsistent_conditioning_is_rejected(model, message):
    with pytest.raises(bs.NotationError, match=message):
        bs.Model(model)


def test_consistent_conditioning_is_accepted():
    model = bs.Model("h | mu_0, tau^2 ~ N(mu_0, tau^2); x_1, …, x_n | h, n, mu_0 ~ N(h, 1)")
    assert model.estimator().evaluate(mu_0=0, tau=1, x=[3, 6]) == pytest.approx(3)
