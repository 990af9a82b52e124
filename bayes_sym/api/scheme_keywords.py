"""Converts the keywords of `Model` that state an observation scheme."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sympy as sp

from bayes_sym.api.sympy_input import is_scalar_formula, to_expression
from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.domain import INDEX
from bayes_sym.models.observation_schemes import CLAUSES, build_scheme
from bayes_sym.models.specification import Statement

_CLAUSES_BY_KEYWORD = {clause.replace(" ", "_"): clause for clause in CLAUSES if not clause.endswith("records")}
SCHEME_KEYWORDS = (*_CLAUSES_BY_KEYWORD, "records")


def apply_scheme(statements: list[Statement], keywords: Mapping[str, Any], used_names: set[str]) -> list[Statement]:
    """Return the data `statements` with the scheme that `keywords` state, if they state one."""
    given = {name: keywords[name] for name in SCHEME_KEYWORDS if keywords[name] is not None}
    if not given:
        return statements
    if statements[1:]:
        raise InvalidInput(f"`{min(given)}` applies to a single likelihood; omit it, or add that one with update.")
    if statements[0].size is None:
        raise InvalidInput(f"`{min(given)}` applies to a sample; give `size` too.")
    clauses: dict[str, tuple[sp.Basic, ...]] = {}
    if "records" in given:
        if (clause := f"{given.pop('records')} records") not in CLAUSES:
            raise InvalidInput(f'`records` is "upper" or "lower", not {keywords["records"]!r}; correct it.')
        clauses[clause] = ()
    for name, value in given.items():
        argument = to_expression(value[INDEX] if isinstance(value, sp.IndexedBase) else value)
        if name != "censored_where" and not is_scalar_formula(argument):
            raise InvalidInput(f"`{name}` takes a number or a formula, not {argument}; give a list with `observe`.")
        clauses[_CLAUSES_BY_KEYWORD[name]] = (argument,)
    return [replace(statements[0], scheme=build_scheme(clauses, used_names))]
