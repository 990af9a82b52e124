"""Express a solution in the statistics that `let` names, so that it evaluates without the sample."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import sympy as sp

from bayes_sym.derivation.inputs import count_sample_axes
from bayes_sym.derivation.solution import Solution
from bayes_sym.expressions.domain import INDEX, Domain
from bayes_sym.expressions.traversal import build_relation, contains_type
from bayes_sym.steps import map_expressions
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.expression_operations import depends_on, expand_products, get_free_symbols, substitute
from bayes_sym.symbolic.sample_statistics import Statistics, find_sample_entries

Aliases = tuple[tuple[sp.Symbol, sp.Expr], ...]


class _PowerSums(Statistics):
    """Expands every summand, so that Σ(x − m)² and Σx² have placeholders in common."""

    def sum_over_sample(self, summand: sp.Expr, count: sp.Expr) -> sp.Expr:
        return super().sum_over_sample(expand_products(summand), count)


def build_statistics(domain: Domain, kind: type[Statistics] = Statistics) -> Statistics:
    """Return an empty registry of statistics that infers their ranges from `domain`."""
    relations = [relation for relation in domain.relations if not contains_type(relation, sp.MatrixSymbol)]
    of_entries, of_constants = sp.sift(relations, lambda relation: bool(find_sample_entries(relation)), binary=True)
    statistics = kind(Assumptions(domain.integers).with_conditions(*of_constants), tuple(of_entries), {})
    statistics.ordered = {base[INDEX]: domain.sizes[base] for base in domain.ordered}
    statistics.decreasing = {base[INDEX] for base, order in domain.ordered.items() if order.is_decreasing}
    return statistics


def select_supplied_statistics(aliases: Aliases, solution: Solution, names: Container[str]) -> Aliases:
    """Return the `aliases` that are among `names` and are statistics of a sample that is not."""
    listed = {base.name for base in solution.domain.lists}
    return tuple(
        (name, definition)
        for name, definition in aliases
        if name.name in names
        and not depends_on(definition, INDEX)
        and any(sample not in names and sample not in listed for sample in count_sample_axes(definition))
    )


def substitute_statistics(solution: Solution, aliases: Aliases) -> Solution:
    """Return `solution` in terms of the names in `aliases`, with their ranges. What they do not determine remains."""
    if solution.evaluator:
        return solution
    domain = solution.domain
    statistics = build_statistics(domain, _PowerSums)
    solved: dict[sp.Basic, sp.Expr] = {}
    relations, integers = [], set(domain.integers)
    for name, definition in aliases:
        value = statistics.intern_statistics(definition)
        known = statistics.extend_assumptions(statistics.entry_assumptions)
        if known.is_nonnegative(value):
            relations.append(build_relation(sp.Gt if known.is_positive(value) else sp.Ge, name, 0))
        integers |= {name} if known.is_integer(value) else set()
        value = substitute(value, solved)
        unknowns = [symbol for symbol in statistics.definitions if depends_on(value, symbol)]
        if not unknowns:
            relations.append(build_relation(sp.Eq, name, value))
        for unknown in unknowns:
            if (root := _solve_uniquely(name, value, unknown)) is not None:
                solved = {symbol: substitute(other, {unknown: root}) for symbol, other in solved.items()} | {
                    unknown: root
                }
                break

    def cancel_placeholders(expr: sp.Basic) -> sp.Basic:
        if not depends_on(expr, *statistics.definitions) or not expr.args:
            return expr
        expr = substitute(expr, {part: cancel_placeholders(part) for part in expr.args})
        if expr.is_Add and not depends_on(cancelled := sp.expand_mul(expand_products(expr)), *statistics.definitions):
            return sp.factor_terms(cancelled)
        return expr

    def apply_roots(expr: sp.Basic) -> sp.Basic:
        return statistics.expand_placeholders(cancel_placeholders(substitute(expr, solved)))

    def rewrite_formula(expr: sp.Basic) -> sp.Basic:
        has_sample = contains_type(expr, sp.IndexedBase) and not depends_on(expr, INDEX)
        if isinstance(expr, sp.And):
            return sp.And(*map(rewrite_formula, expr.args))
        return apply_roots(statistics.intern_statistics(expr)) if has_sample else expr

    constraints = [*statistics.constraints, *statistics.list_variance_constraints(statistics.definitions)]
    relations += [*map(apply_roots, constraints), *map(rewrite_formula, domain.relations)]
    reference = None if solution.validity_conditions == sp.true else solution.reference
    formulas = replace(solution, steps=(), named_form=None, parts=(), reference=reference, domain=Domain())
    return replace(
        map_expressions(formulas, rewrite_formula),
        domain=replace(domain, relations=tuple(relations), integers=frozenset(integers)),
        parts=tuple(substitute_statistics(part, aliases) for part in solution.parts),
    )


def _solve_uniquely(name: sp.Symbol, value: sp.Expr, unknown: sp.Symbol) -> sp.Expr | None:
    """Return the only solution of `name` = `value` for `unknown`, or None if it is not found by inverting each step."""
    target = name
    while value != unknown:
        varying = [part for part in value.args if unknown in get_free_symbols(part)]
        if len(varying) != 1:
            return None
        if value.is_Add or value.is_Mul:
            rest = value.func(*(part for part in value.args if part not in varying))
            target = target - rest if value.is_Add else target / rest
        elif isinstance(value, sp.exp | sp.log):
            target = sp.log(target) if isinstance(value, sp.exp) else sp.exp(target)
        elif value.is_Pow and (isinstance(value.base, sp.exp) or (value.exp.is_Rational and abs(value.exp.p) == 1)):
            if depends_on(value.exp, unknown):
                return None
            target = target ** (1 / value.exp)
        else:
            return None
        value = varying[0]
    return target
