"""The observation scheme of a statement, and its effect on constraints and on the posterior."""

import pytest
import sympy as sp

from bayes_sym import InvalidInput, Model
from bayes_sym.models.observation_schemes import FullObservation
from bayes_sym.models.observation_schemes.censoring import TypeIICensoring
from bayes_sym.models.observations import substitute_in_statement
from bayes_sym.parsing.parse_model import parse_model

LIFETIMES = "theta ~ Gamma(2, rate=3); x[1..{size}] ~ Exponential(rate=theta) {clause}"


def test_parser_selects_scheme():
    prior, sample = parse_model(LIFETIMES.format(size="n", clause="censored after r")).statements
    assert prior.scheme == FullObservation()
    assert sample.scheme == TypeIICensoring(sp.Symbol("r"))


def test_substitution_reaches_scheme_parameters():
    _, sample = parse_model(LIFETIMES.format(size="n", clause="censored after r")).statements
    assert substitute_in_statement(sample, {sp.Symbol("r"): sp.Integer(4)}).scheme == TypeIICensoring(sp.Integer(4))


@pytest.mark.parametrize("observed_count", ["0", "6", "5/2"])
def test_invalid_observed_count_is_rejected(observed_count):
    with pytest.raises(InvalidInput):
        Model(LIFETIMES.format(size=5, clause=f"censored after {observed_count}"))


@pytest.mark.parametrize(
    ("size", "clause", "total_time"), [(3, "", 7), (3, "censored after 3", 7), (5, "censored after 3", 15)]
)
def test_posterior_mean_uses_total_time_on_test(size, clause, total_time):
    model = Model(LIFETIMES.format(size=size, clause=clause) + "; observe x = [4, 1, 2]")
    assert model.estimator("squared").expr == sp.Rational(2 + 3, 3 + total_time)
