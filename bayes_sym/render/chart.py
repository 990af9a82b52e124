"""Backend-independent description of a figure: coordinates, labels and line styles."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayes_sym.runtime.records import Frozen


class Caption(NamedTuple):
    text: str
    latex: str
    """LaTeX text with formulas between dollar signs."""


NO_CAPTION = Caption("", "")
"""As the label of a series, it omits that series from the legend."""


class LineStyle(NamedTuple):
    """Color, dash pattern and marker of a series. Styles differ in all three, so they are distinct in grayscale."""

    color: str
    dashes: tuple[float, ...]
    marker: str


LINE_STYLES = (
    LineStyle("1B3A6B", (), "circle"),
    LineStyle("B5482A", (5, 2.5), "square"),
    LineStyle("3D7A4A", (1, 1.8), "triangle"),
    LineStyle("6B4C9A", (6, 2, 1, 2), "diamond"),
    LineStyle("8A6D1B", (10, 3), "pentagon"),
    LineStyle("444444", (5, 2, 1, 2, 1, 2), "cross"),
)


class Series(Frozen):
    """A curve, interrupted at NaN values, or else a stem plot, a scatter plot or a filled polygon."""

    label: Caption
    xs: np.ndarray
    ys: np.ndarray
    line_style: LineStyle
    has_stems: bool = False
    is_shaded: bool = False
    """Whether the area under a curve, or each marker, is filled."""
    is_scatter: bool = False
    is_region: bool = False
    point_labels: tuple[Caption, ...] = ()
    """For a scatter plot, the text beside each point, if any."""


class MarkedPoint(Frozen):
    """A highlighted point with a thin vertical line to the x-axis."""

    label: Caption
    x: float
    y: float
    line_style: LineStyle


class Chart(Frozen):
    title: str
    x_label: Caption
    y_label: Caption
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    series: tuple[Series, ...]
    marks: tuple[MarkedPoint, ...] = ()
    has_integer_ticks: bool = False
    has_y_axis: bool = True


def count_significant_digits(magnitude: float, resolution: float, minimum: int) -> int:
    """Return the number of digits, from `minimum` to 17, that resolves `resolution` in a number of `magnitude`."""
    if not (magnitude > 0 and resolution > 0):
        return minimum
    return min(17, max(minimum, math.floor(math.log10(magnitude)) - math.floor(math.log10(resolution) + 1e-9) + 1))
