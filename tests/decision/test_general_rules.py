"""The Bayes estimator of a loss, expressed in posterior expectations."""

import pytest
import sympy as sp
from click.testing import CliRunner

import bayes_sym as bs
from bayes_sym.cli import cli
from bayes_sym.expressions.functions import Expectation as E
from bayes_sym.expressions.functions import PosteriorQuantile

theta, a, c, g, w, k1, k2 = sp.symbols("theta a c g w k1 k2")


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        ("squared", None, E(theta)),
        ("linex(a)", None, -sp.log(E(sp.exp(-a * theta))) / a),
        ("weighted(w)", "g", E(w * g) / E(w)),
        ("relative", None, E(1 / theta) / E(theta**-2)),
        ("entropy(c)", None, E(theta**-c) ** (-1 / c)),
        ("precautionary", None, sp.sqrt(E(theta**2))),
        ("squared_log", None, sp.exp(E(sp.log(theta)))),
        ("absolute", None, PosteriorQuantile(theta, sp.S.Half)),
        (
            "Piecewise((k1*(theta - d), theta > d), (k2*(d - theta), True))",
            None,
            PosteriorQuantile(theta, k1 / (k1 + k2)),
        ),
        ("theta*log(theta/d) + (1 - theta)*log((1 - theta)/(1 - d))", None, E(theta)),
        ((sp.sqrt(theta) - sp.sqrt(bs.d)) ** 2, None, E(sp.sqrt(theta)) ** 2),
        ((bs.d - theta**2) ** 2, None, E(theta**2)),
    ],
)
def test_textbook_rules(loss, target, expected):
    rule = bs.general_rule(loss, target)
    assert rule.expr == expected
    assert rule.verification.status == "verified"


def test_range_required_by_loss_is_reported():
    assert "θ > 0" in bs.general_rule("stein").steps.text()


def test_loss_without_closed_form_stays_unevaluated():
    assert isinstance(bs.general_rule("(theta - d)^4").expr, bs.ArgMin)


@pytest.mark.parametrize(
    ("loss", "message"),
    [("-(theta - d)^2", "keeps falling"), ("(u - d)^2/v", "could be the parameter"), ("d^2", "theta")],
)
def test_unsupported_loss_is_rejected(loss, message):
    with pytest.raises(bs.BayesSymError, match=message):
        bs.general_rule(loss)


def test_command_line_needs_no_model():
    assert "θ̂ = median(θ | x)" in CliRunner().invoke(cli, ["derive", "--loss", "absolute"]).output
