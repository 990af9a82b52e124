"""Values that are recorded to the nearest multiple of a width."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import sympy as sp

from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.domain import Support
from bayes_sym.models.observation_schemes.base import (
    DrawContext,
    LikelihoodTerms,
    ObservationScheme,
    ObservedDraws,
    SampleContext,
)
from bayes_sym.symbolic.conditions import Conditions, make_positive_condition
from bayes_sym.symbolic.expression_operations import substitute

MULTIPLE_TOLERANCE = 1e-6
"""The distance from an integer, in widths, that is attributed to the floating-point representation of a value."""


class Rounding(ObservationScheme):
    """Each draw is observed as the nearest multiple of `width`."""

    width: sp.Expr

    allows_covariates = True
    has_known_statistics = False
    label = "Each value is rounded to the nearest multiple of {}, which is written {}."
    likelihood_label = "Each value contributes the difference of this function between the ends of its interval."
    requirement = "there must be a value, and the rounding width must be positive"

    def get_constraints(self, size: sp.Expr) -> Conditions:
        return (*super().get_constraints(size), make_positive_condition(self.width))

    def get_entry_relations(self, entry: sp.Indexed, support: Support, relations: Conditions) -> Conditions:
        """Require the interval around `entry` to intersect the support."""
        lo, hi = (end if end.is_infinite else end - side * self.width / 2 for end, side in support.directed_bounds)
        return Support(lo, hi).to_conditions(entry)

    def validate_values(self, name: str, values: sp.Tuple, constants: Mapping[sp.Basic, sp.Basic]) -> None:
        width = substitute(self.width, constants)
        for value in dict.fromkeys(values) if width.is_number and width.is_positive else ():
            if abs((ratio := float(value / width)) - round(ratio)) > MULTIPLE_TOLERANCE:
                raise InvalidInput(
                    f"{name} is rounded to {float(width):g}, but {float(value):g} is not a multiple of that; "
                    "correct the value or the width."
                )

    def build_likelihood(self, sample: SampleContext) -> LikelihoodTerms:
        half_width = self.width / 2
        return LikelihoodTerms(
            sample.compute_interval_probability(sample.entry - half_width, sample.entry + half_width)
        )

    def draw_observations(self, context: DrawContext) -> ObservedDraws:
        width = context.evaluate_parameter(self.width)
        return ObservedDraws.from_values(np.rint(context.draw_complete_samples() / width) * width)
