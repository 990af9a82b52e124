"""Custom SymPy functions: sample extrema, indicators, quantile functions, roots and optima."""

from bayes_sym.expressions.functions.distribution_functions import (
    BetaQuantile,
    GammaQuantile,
    ParabolicCylinderD,
    Phi,
    PhiInverse,
    StudentCDF,
    StudentQuantile,
    TricomiU,
)
from bayes_sym.expressions.functions.implicit import (
    ArgMax,
    ArgMin,
    Implicit,
    IntegerArgMax,
    IntegerArgMin,
    MaxValue,
    Root,
    ShortestEnd,
    ShortestFrom,
    ShortestTo,
)
from bayes_sym.expressions.functions.sympy_printing import register_printers
from bayes_sym.expressions.functions.unevaluated import (
    Expectation,
    Held,
    Indicator,
    PosteriorMode,
    PosteriorQuantile,
    Probability,
    SampleMax,
    SampleMin,
)

register_printers()

__all__ = [
    "ArgMax",
    "ArgMin",
    "BetaQuantile",
    "Expectation",
    "GammaQuantile",
    "Held",
    "Implicit",
    "Indicator",
    "IntegerArgMax",
    "IntegerArgMin",
    "MaxValue",
    "ParabolicCylinderD",
    "Phi",
    "PhiInverse",
    "PosteriorMode",
    "PosteriorQuantile",
    "Probability",
    "Root",
    "SampleMax",
    "SampleMin",
    "ShortestEnd",
    "ShortestFrom",
    "ShortestTo",
    "StudentCDF",
    "StudentQuantile",
    "TricomiU",
]
