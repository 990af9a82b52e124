"""Interprets answers that are objects: a SymPy expression or equation, a number, or a distribution."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real

import sympy as sp
from sympy.core.function import AppliedUndef

from bayes_sym.distributions.base import Distribution, to_exact_expression
from bayes_sym.distributions.densities import build_density
from bayes_sym.errors import InvalidInput, NotationError
from bayes_sym.homework.answer_key import AnswerKey
from bayes_sym.homework.equivalence import rounding
from bayes_sym.homework.interpretation import Interpretation
from bayes_sym.symbolic.constructors import sort_canonically
from bayes_sym.symbolic.expression_operations import get_free_symbols


def parse_answer_object(key: AnswerKey, answer: object) -> Interpretation:
    """Return the interpretation of `answer`.

    Symbols match by name, and a float counts as rounded to its printed digits.
    """
    if isinstance(answer, Distribution):
        if len(answer.coordinates) != len(key.target.coordinates):
            raise NotationError("The answer to this problem is no such distribution; give a formula.")
        return Interpretation(_to_problem_symbols(key, build_density(answer, key.target.coordinates)))
    value = answer.rhs if isinstance(answer, sp.Eq) else answer
    if not isinstance(value, (sp.Expr, sp.Tuple, Real, tuple)) or getattr(value, "is_Matrix", False):
        raise InvalidInput(f"An answer is text, a SymPy expression or a distribution, not {type(answer).__name__}.")
    return Interpretation(
        _to_problem_symbols(key, to_exact_expression(value)),
        perturbed=tuple(_to_problem_symbols(key, n) for n in _iter_perturbed(value)),
    )


def _iter_perturbed(value: object) -> Iterator[sp.Basic]:
    """Yield one copy of `value` for each rounded float, with that float increased by half a unit in the last place."""
    expr = sp.sympify(value, strict=True)
    literals = {number: repr(float(number)) for number in sort_canonically(expr.atoms(sp.Float))}
    rounded = [number for number, text in literals.items() if rounding.is_rounded(text)]
    for number in rounded[: rounding.MAX_ROUNDED_DECIMALS]:
        yield to_exact_expression(
            expr.xreplace({number: to_exact_expression(number) + rounding.get_ulp(literals[number]) / 2})
        )


def _to_problem_symbols(key: AnswerKey, expr: sp.Basic) -> sp.Basic:
    """Return `expr` in the symbols of the problem; raise `NotationError` for a name that the problem lacks."""
    replacements = {base: key.scope.samples.get(base.name) for base in expr.atoms(sp.IndexedBase)}
    replacements |= {
        symbol: key.scope.lookup_name(symbol.name) for symbol in get_free_symbols(expr) if symbol.is_Symbol
    }
    replacements |= dict.fromkeys(expr.atoms(AppliedUndef))
    if unknown := sorted(part.name for part, value in replacements.items() if value is None):
        raise NotationError(f"{unknown[0]} is not a name in this problem; use the problem's own symbols.")
    return key.substitute_observations(expr.xreplace(replacements))
