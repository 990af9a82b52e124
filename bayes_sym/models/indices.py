"""Entries other than x[i]: the earlier values x[i-1], the initial values x[0], and the entries x[i, j] of rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from operator import is_

import sympy as sp

from bayes_sym.expressions.domain import INDEX
from bayes_sym.expressions.traversal import build_unevaluated, find_nodes
from bayes_sym.models.specification import Statement
from bayes_sym.steps import map_expressions
from bayes_sym.symbolic.constructors import sort_canonically
from bayes_sym.symbolic.expression_operations import apply_function

ROW_INDEX = sp.Symbol("j")
"""The 1-based index within the row of group i."""
INITIAL_SUFFIX, PREVIOUS_SUFFIX, CURRENT_SUFFIX = "[0]", "[i-1]", "[i]"
"""SymPy has no indexed matrix, so the time index of a vector is a suffix of its name."""


def get_formulas(statement: Statement) -> sp.Tuple:
    """Return the arguments of the distribution of `statement`."""
    return sp.Tuple(*statement.distribution.law.iter_formulas())


def get_lag(entry: sp.Indexed) -> int:
    """Return the number of steps by which `entry` precedes entry i, or 0 if it is not an earlier entry."""
    lag = INDEX - entry.indices[0] if entry.indices[0].is_Add else sp.S.Zero
    return int(lag) if lag.is_Integer and lag > 0 else 0


def find_earlier_values(formulas: sp.Basic) -> list[sp.Basic]:
    """Return the earlier values, such as x[i-1], in `formulas`."""
    vectors = (each for each in find_nodes(formulas, sp.MatrixSymbol) if each.name.endswith(PREVIOUS_SUFFIX))
    return sort_canonically((*filter(get_lag, find_nodes(formulas, sp.Indexed)), *vectors))


def find_lagged_entries(statements: Iterable[Statement]) -> list[sp.Basic]:
    """Return the earlier values on which the samples among `statements` depend."""
    return find_earlier_values(sp.Tuple(*(get_formulas(s) for s in statements if s.size is not None)))


def is_initial_entry(variable: sp.Basic) -> bool:
    """Return whether `variable`, the left side of a statement, is an initial value such as x[0]."""
    if variable.is_Indexed:
        return bool(variable.indices[0].is_Integer and variable.indices[0] < 1)
    return variable.is_Matrix and variable.name.endswith(INITIAL_SUFFIX)


def is_initial(statement: Statement) -> bool:
    """Return whether `statement` gives an initial value or its distribution."""
    return any(map(is_initial_entry, statement.variables))


def get_series_name(entry: sp.Basic) -> str:
    """Return the name of `entry` without its time index."""
    return entry.base.name if entry.is_Indexed else entry.name.partition("[")[0]


def find_row_bases(statements: Iterable[Statement]) -> list[sp.IndexedBase]:
    """Return the data and covariates of `statements` that have two indices."""
    formulas = sp.Tuple(*(sp.Tuple(*s.variables, get_formulas(s)) for s in statements if s.row_size is not None))
    return sort_canonically({entry.base for entry in find_nodes(formulas, sp.Indexed) if entry.indices[1:]})


def rewrite_nodes(expr: sp.Basic, rewrite: Callable[[sp.Basic], sp.Basic | None]) -> sp.Basic:
    """Return `expr` with each outermost node replaced for which `rewrite` returns an expression.

    Unlike `substitute`, this also visits bound indices and the entries that contain them.
    """
    if (replacement := rewrite(expr)) is not None:
        return replacement
    if isinstance(expr, sp.IndexedBase):
        return expr
    arguments = [rewrite_nodes(argument, rewrite) for argument in expr.args]
    if all(map(is_, arguments, expr.args)):
        return expr
    if isinstance(expr, sp.Sum | sp.Product | sp.Integral):
        return build_unevaluated(expr.func, *arguments)
    return apply_function(expr.func, *arguments)


def add_row_index(statement: Statement, row_names: Collection[str], row_size: sp.Expr) -> Statement:
    """Return `statement` with rows of `row_size` entries, and x[i, j] for x[i] for each name in `row_names`."""

    def add_index(node: sp.Basic) -> sp.Basic | None:
        return node.base[INDEX, ROW_INDEX] if node.is_Indexed and node.base.name in row_names else None

    return replace(map_expressions(statement, lambda expr: rewrite_nodes(expr, add_index)), row_size=row_size)


def create_unused_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with as many suffixes as it needs to differ from `used_names`."""
    while name in used_names:
        name += "_0"
    return name


def reserve_primed_name(stem: str, used_names: set[str]) -> str:
    """Add to `used_names`, and return, `stem` with the fewest primes that make it new."""
    while stem in used_names:
        stem += "'"
    used_names.add(stem)
    return stem
