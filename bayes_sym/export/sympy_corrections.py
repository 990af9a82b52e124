"""Subclasses of the `sympy.stats` distributions whose methods fail or are wrong in SymPy 1.14.

Each keeps its base class's name, by which `sympy.stats` and `from_random_variable` identify the family.
"""

from __future__ import annotations

from typing import Any

import sympy as sp
from sympy import stats

from bayes_sym.expressions.sympy_compat import import_continuous_distributions

crv_types: Any = import_continuous_distributions()


class BetaDistribution(crv_types.BetaDistribution):
    def _cdf(self, x: sp.Expr) -> sp.Expr:
        """Return the distribution function at `x`; SymPy's version continues the antiderivative beyond 1."""
        a, b = self.alpha, self.beta
        inside = sp.betainc_regularized(a, b, 0, x)
        return sp.Piecewise((0, x <= 0), (inside, x < 1), (1, True))


class _IntegratedMoments:
    def _moment_generating_function(self, t: sp.Expr) -> None:
        """Return None so that `E` integrates; SymPy's version raises `NotImplementedError`, which `E` propagates."""


class LogNormalDistribution(_IntegratedMoments, crv_types.LogNormalDistribution):
    pass


class GammaInverseDistribution(_IntegratedMoments, crv_types.GammaInverseDistribution):
    pass


class CauchyDistribution(_IntegratedMoments, crv_types.CauchyDistribution):
    pass


_CORRECTED = {
    "Beta": BetaDistribution,
    "LogNormal": LogNormalDistribution,
    "GammaInverse": GammaInverseDistribution,
    "Cauchy": CauchyDistribution,
}


def create_random_variable(family: str, symbol: sp.Symbol, *arguments: sp.Expr) -> stats.rv.RandomSymbol:
    """Return a random variable named `symbol`; `family` is the name of a constructor in `sympy.stats`."""
    if family in _CORRECTED:
        return crv_types.rv(symbol, _CORRECTED[family], arguments)
    return getattr(stats, family)(symbol, *arguments)
