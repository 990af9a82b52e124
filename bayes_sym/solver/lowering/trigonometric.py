"""The distribution of the sine, cosine or tangent of an angle, as a sum over the branches of the inverse function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from bayes_sym.expressions.domain import Support
from bayes_sym.inference.measure.component import Component
from bayes_sym.symbolic.constructors import multiply
from bayes_sym.symbolic.expression_operations import depends_on, differentiate, substitute

MAX_BRANCH_COUNT = 8


class _Inverse(NamedTuple):
    start: sp.Expr
    """Branch k is the interval of length π from `start` + kπ."""
    angle: Callable[[sp.Expr, int], sp.Expr]
    """The angle in branch k at which the function has a given value."""
    jacobian: Callable[[sp.Expr], sp.Expr]


_INVERSES = {
    sp.cos: _Inverse(sp.S.Zero, lambda u, k: k * sp.pi + sp.acos((-1) ** abs(k) * u), lambda u: 1 / sp.sqrt(1 - u**2)),
    sp.sin: _Inverse(-sp.pi / 2, lambda u, k: k * sp.pi + (-1) ** abs(k) * sp.asin(u), lambda u: 1 / sp.sqrt(1 - u**2)),
    sp.tan: _Inverse(-sp.pi / 2, lambda u, k: k * sp.pi + sp.atan(u), lambda u: 1 / (1 + u**2)),
}


def replace_angle(component: Component, function: sp.Expr) -> tuple[list[Component], sp.Expr] | None:
    """Return `component` and `function` with one angle replaced by the trigonometric function in which it occurs.

    Return None if there is no such angle with numerical bounds.
    """
    for call in sorted(function.atoms(*_INVERSES), key=sp.default_sort_key):
        (argument,), new = call.args, sp.Dummy("u")
        if len(argument.free_symbols) != 1 or (variable := min(argument.free_symbols)) not in component.supports:
            continue
        lo, hi, kind = component.supports[variable]
        slope, rewritten = differentiate(argument, variable), substitute(function, {call: new})
        others = {v: support for v, support in component.supports.items() if v != variable}
        bounds = (bound for support in others.values() for bound in support[:2])
        is_bounded = kind == "interval" and all(end.is_number and end.is_finite for end in (lo, hi, slope))
        if not is_bounded or depends_on(sp.Tuple(rewritten, *bounds, *component.bounds), variable):
            continue
        inverse, offset = _INVERSES[call.func], substitute(argument, {variable: sp.S.Zero})
        lo, hi = sorted((offset + slope * lo, offset + slope * hi))
        branches = range(sp.floor((lo - inverse.start) / sp.pi), sp.ceiling((hi - inverse.start) / sp.pi))
        if len(branches) > MAX_BRANCH_COUNT:
            continue
        parts = []
        for index in branches:
            start = inverse.start + index * sp.pi
            ends = (call.func(max(lo, start)), call.func(min(hi, start + sp.pi)))
            image = sorted(pole if end is sp.zoo else end for end, pole in zip(ends, (-sp.oo, sp.oo), strict=True))
            density = substitute(component.density, {variable: (inverse.angle(new, index) - offset) / slope})
            density = multiply(density, inverse.jacobian(new), 1 / abs(slope))
            parts.append(replace(component, density=density, supports={new: Support(*image), **others}))
        return parts, rewritten
    return None
