"""Detects final formulas that differ from the solution but may belong to a correct answer."""

from __future__ import annotations

import re

import sympy as sp

from bayes_sym.distributions.families import lookup_family
from bayes_sym.homework.answer_key import AnswerKey
from bayes_sym.homework.checking.check_chain import OperandResult
from bayes_sym.homework.quantity_traits import QuantityKind
from bayes_sym.symbolic.expression_operations import depends_on


def describe_ambiguity(key: AnswerKey, final: OperandResult, text: str) -> str:
    """Return a note on why the mismatching `final` formula of `text` may still be correct, or "" if there is none."""
    rule, mismatch = key.query.rule, final.comparison
    is_interval = key.definition.result_kind == "interval"
    if mismatch and mismatch.has_tuple and not mismatch.split_entries():
        if is_interval and any(
            mismatch.with_expected(bound).compare_formulas().agrees for bound in mismatch.expected.expr
        ):
            return "give both ends together, as (…, …)"
        if not is_interval and not key.requests(QuantityKind.BAYES_ESTIMATOR, QuantityKind.POSTERIOR):
            return "give the constants together and in order, as (…, …)"
    if is_interval and final.note.quantity_kind is QuantityKind.POSTERIOR_PROBABILITY:
        return "give the interval itself, as (…, …)"
    submitted, variables = final.interpretation, key.target.variables
    is_posterior = final.note.quantity_kind is key.target.kind is QuantityKind.POSTERIOR and key.query.target is None
    if is_posterior and submitted and all(depends_on(submitted.expr, variable) for variable in variables):
        return "it is the posterior in another parametrisation; give it for the parameters of the model"
    if submitted and variables and isinstance(submitted.expr, sp.Expr) and not depends_on(submitted.expr, *variables):
        if any(map(lookup_family, re.findall("[A-Za-z]{4,}", text))) and " with " in text:
            return "name the law by its usual parameters, as in Gamma(shape, rate = …)"
        if key.atoms and re.search(r"\d ?:", text):
            return f"give each value as P({variables[0]} = … | data) = …"
    is_threshold = rule is not None and key.traits.selects_rule_constants and rule.has(sp.Rel)
    return "many thresholds give the same rule for counts" if is_threshold and key.model.data_integers else ""
