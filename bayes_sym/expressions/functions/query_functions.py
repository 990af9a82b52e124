"""Functions that occur only in a query. The solver replaces them before any derivation."""

from __future__ import annotations

import sympy as sp

from bayes_sym.expressions.functions.unevaluated import Indicator, LightFunction

FUTURE_SUFFIX = "_new"
"""Turns the name of a data variable into that of its next observation."""


class QueryFunction(LightFunction):
    is_number = False

    @classmethod
    def eval(cls, *args: sp.Basic) -> None:
        return None


class SamplingFunctional(QueryFunction):
    """A function of the parameters that is defined by the distribution of fresh, uncensored observations."""


class FreshMean(SamplingFunctional):
    """`FreshMean(f)`: the mean, given the parameters, of a function f of fresh observations such as x_new."""


class Reliability(SamplingFunctional):
    """`Reliability(t)`: the probability, given the parameters, that a fresh observation exceeds t."""


class Hazard(SamplingFunctional):
    """`Hazard(t)`: the density of a fresh observation at t, divided by `Reliability(t)`."""


class RestrictedRule(QueryFunction):
    """`RestrictedRule(rule, condition)`: an estimator that is valid only where `condition` holds."""


FUNCTIONALS_OF_TIME = {"reliability": Reliability, "hazard": Hazard}
FUNCTIONALS_OF_OBSERVATIONS = {
    "E": FreshMean,
    "Var": lambda value: FreshMean((value - FreshMean(value)) ** 2),
    "P": lambda event: FreshMean(Indicator(event)),
}
"""The constructors by the name that a target uses. The argument of P is a condition."""


def create_future_symbol(name: str) -> sp.Symbol:
    """Return the symbol for the next observation of the data variable `name`."""
    return sp.Symbol(name + FUTURE_SUFFIX)
