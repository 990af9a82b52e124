"""Observation schemes: which values of a sample are observed, and the effect on the likelihood and on statistics.

Other modules use the methods of `ObservationScheme` and never test the class of a scheme. A scheme is a frozen record,
so substitutions in a statement reach its fields.
"""

from bayes_sym.models.observation_schemes.base import (
    DrawContext,
    FullObservation,
    LikelihoodTerms,
    ObservationScheme,
    ObservedDraws,
    SampleContext,
    Spacings,
)
from bayes_sym.models.observation_schemes.clauses import CLAUSES, build_scheme

__all__ = [
    "CLAUSES",
    "DrawContext",
    "FullObservation",
    "LikelihoodTerms",
    "ObservationScheme",
    "ObservedDraws",
    "SampleContext",
    "Spacings",
    "build_scheme",
]
