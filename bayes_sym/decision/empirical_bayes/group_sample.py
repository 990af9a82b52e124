"""The sample of groups from which a prior's hyperparameters are estimated."""

from __future__ import annotations

from typing import cast

import sympy as sp

from bayes_sym.decision.empirical_bayes.pooled_model import PooledModel
from bayes_sym.decision.optimality.equations import Values
from bayes_sym.expressions.domain import Support
from bayes_sym.inference.context import DerivationContext, VerificationCheck
from bayes_sym.inference.likelihood import get_likelihood
from bayes_sym.symbolic.assumptions.context import Assumptions
from bayes_sym.symbolic.expression_operations import substitute
from bayes_sym.symbolic.sample_statistics import find_sample_entries


class GroupSample:
    """The sample of groups and the unknown hyperparameters.

    One that occurs only squared, such as τ, is solved for as its square.
    """

    def __init__(self, context: DerivationContext) -> None:
        self.context, self.model = context, cast(PooledModel, context.model)
        self.statistics = get_likelihood(self.model).statistics
        (self.entry,) = self.model.data[0].variables
        self.count: sp.Expr = self.model.data[0].size
        self.is_observed = self.statistics.is_observed(self.entry, self.count)
        self.density = substitute(self.model.marginal.expr, self.model.entries)
        self.has_covariates = len(find_sample_entries(self.density)) > 1
        self.squares = {
            u: sp.Dummy("square")
            for u in self.model.unknowns
            if context.ranges.supports[u] == Support(sp.S.Zero, sp.oo)
            and substitute(self.density, {u: -u}) == self.density
        }
        self.ranges = {self.squares.get(u, u): context.ranges.supports[u] for u in self.model.unknowns}
        self.relations = tuple(r for u, support in self.ranges.items() for r in support.to_conditions(u))
        self.moments: Values = {}
        """Placeholder symbols for the sample moments, used during simplification."""
        marginal = self.model.marginal
        context.checks.append(
            VerificationCheck(self.to_first_group(marginal.expr), self.to_first_group(marginal.reference))
        )

    def to_first_group(self, expr: sp.Basic) -> sp.Basic:
        """Return `expr`, a formula for one group, for the first group.

        Its parameter remains the integration variable.
        """
        known = {s: e.base[1] for s, e in self.model.entries.items() if s not in self.model.group_model.parameters}
        return substitute(substitute(expr, known), self.model.observed.entries)

    @property
    def assumptions(self) -> Assumptions:
        return self.context.assumptions.with_conditions(*self.relations)

    def to_squared_unknowns(self, expr: sp.Expr) -> sp.Expr:
        return substitute(expr, {u: sp.sqrt(square) for u, square in self.squares.items()})

    def restore_unknowns(self, expr: sp.Expr) -> sp.Expr:
        """Return `expr` with each placeholder for a square replaced by the square of its unknown."""
        return substitute(expr, {square: u**2 for u, square in self.squares.items()})

    def extract_estimates(self, values: Values) -> Values:
        """Return the value of each unknown, taking square roots of the `values` that were solved as squares."""
        return {u: sp.sqrt(values[self.squares[u]]) if u in self.squares else values[u] for u in self.model.unknowns}

    def sum_over_groups(self, summand: sp.Expr) -> sp.Expr:
        return self.statistics.sum_over_sample(summand, self.count)
