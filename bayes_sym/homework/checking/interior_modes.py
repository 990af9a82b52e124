"""The textbook formula for the mode of a named posterior, which omits the cases with the mode on the boundary."""

from __future__ import annotations

from dataclasses import replace

from bayes_sym.homework.answer_key import AnswerKey
from bayes_sym.homework.interpretation import Interpretation
from bayes_sym.homework.quantity_traits import QuantityKind
from bayes_sym.homework.resolution.quantity_labels import list_branch_values


def find_interior_mode(key: AnswerKey, subject: Interpretation) -> Interpretation | None:
    """Return the formula for the mode `subject` where it is inside the support; None if `subject` has no such case.

    A truncated posterior has none, because finding its boundary case is the point of the problem.
    """
    is_mode = subject.kind is QuantityKind.POSTERIOR_MODE or (
        subject.kind is QuantityKind.BAYES_ESTIMATOR and key.summary == "mode"
    )
    formulas = {value for value in list_branch_values(subject.expr) if not value.is_number} if is_mode else set()
    if len(formulas) != 1 or subject.expr in formulas or len(key.parameters) != 1:
        return None
    posterior = key.solve_quantity("posterior")
    if not (posterior and posterior.support and posterior.distribution_spec) or posterior.distribution_spec.components:
        return None
    if posterior.support.kind != "interval":
        return None
    (formula,) = formulas
    return replace(subject, expr=formula, reference=None)
