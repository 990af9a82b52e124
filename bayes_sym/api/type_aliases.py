"""The argument and result types of the public API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray
from sympy.logic.boolalg import Boolean

from bayes_sym.decision.losses.registry import Loss
from bayes_sym.distributions.base import Distribution, ExprLike

FormulaLike: TypeAlias = str | ExprLike
ConditionLike: TypeAlias = str | Boolean
LossLike: TypeAlias = FormulaLike | Loss
FormulasLike: TypeAlias = FormulaLike | Sequence[ExprLike]
"""A target or a rule, which may have several components, or a set of actions."""

VariableLike: TypeAlias = sp.Expr | tuple[sp.Expr, ExprLike, ExprLike]
"""A symbol, or (symbol, lower bound, upper bound)."""
DistributionLike: TypeAlias = Distribution | ExprLike
"""A `sympy.stats` variable is an `Expr`."""
DistributionsLike: TypeAlias = DistributionLike | Mapping[sp.Expr | tuple[sp.Expr, ...], DistributionLike]
QueryOption: TypeAlias = FormulasLike | ConditionLike | Loss | DistributionsLike | None
SizeLike: TypeAlias = ExprLike | tuple[ExprLike, ExprLike] | Mapping[sp.Expr, ExprLike]
ObservationsLike: TypeAlias = Mapping[sp.Expr, ArrayLike | sp.Expr] | Sequence[sp.Basic]


class LikelihoodKeywords(TypedDict, total=False):
    """The keywords of `Model` except `prior`."""

    likelihood: DistributionsLike | None
    parameter: VariableLike | None
    data: VariableLike | None
    size: SizeLike | None
    censored_after: ExprLike | None
    censored_at: ExprLike | None
    progressively_censored_by: ExprLike | None
    censored_where: sp.Basic | None
    records: Literal["upper", "lower"] | None
    rounded_to: ExprLike | None
    assume: Iterable[sp.Basic] | sp.Basic
    observe: ObservationsLike
    let: Mapping[sp.Symbol, sp.Expr] | None


class ModelKeywords(LikelihoodKeywords, total=False):
    """The keywords of `Model`."""

    prior: DistributionsLike | None


NumericValue: TypeAlias = float | NDArray[np.float64] | tuple["NumericValue", ...]
DetailLevel: TypeAlias = Literal["answer", "key", "all"]
