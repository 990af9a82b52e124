"""Array arithmetic with running error bounds, in any NumPy float type and without overflow in products.

An entry that could not be computed has an infinite or NaN error. The functions expect NumPy's warnings to be off.
"""

from __future__ import annotations

from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from bayes_sym.numeric.evaluation.log_scale import Array, get_minimum

EXACT = np.float64(0.0)
"""The error of an array of integers that were never rounded. It is compared by identity."""
MAX_EXACT_INTEGER = 2.0**53
MIN_MAGNITUDE = 1e-290
"""A smaller number may have lost digits to underflow."""
MAX_SEQUENTIAL_TERMS = 64


class Estimate(NamedTuple):
    """The numbers (`value` ± `error`) · exp(`scale`). The rounding error of `scale` is included in `error`."""

    value: Array
    error: Array
    scale: Array | None = None


class Truth(NamedTuple):
    """The entries at which a condition is certainly true, and those at which it is certainly false."""

    is_true: Array
    is_false: Array


@cache
def get_roundoff(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) / 2


def _bound_rounding(values: Array) -> Array:
    return get_roundoff(values.dtype) * abs(values)


def _fits_exactly(values: Array) -> bool:
    return bool(abs(values).max(initial=0) < MAX_EXACT_INTEGER)


def from_input(values: Array) -> Estimate:
    """Return `values`, each of which denotes its shortest decimal representation."""
    is_integer = values.flat[0] % 1 == 0 and (np.rint(values) == values).all() and _fits_exactly(values)
    return Estimate(values, EXACT if is_integer else _bound_rounding(values))


def is_zero(number: Estimate) -> Array:
    return (number.value == 0) & (number.error == 0)


def apply_scale(number: Estimate) -> Estimate:
    """Return `number` without a scale. What underflows becomes 0, with no error."""
    if number.scale is None:
        return number
    root = np.exp(number.scale / 2)
    return Estimate(number.value * root * root, (number.error + 4 * _bound_rounding(number.value)) * root * root)


def to_linear(number: Estimate) -> Estimate:
    """Return `number` without a scale, with any underflow included in the error."""
    if number.scale is None:
        return number
    value, error, _ = apply_scale(number)
    return Estimate(value, np.where(is_zero(number), 0, error + MIN_MAGNITUDE**1.05))


def _get_scale(number: Estimate) -> Array:
    return EXACT if number.scale is None else number.scale


def _compute_log_size(number: Estimate) -> Array:
    return np.fmax(_get_scale(number) + np.log(abs(number.value) + number.error), -1e300)


def _rescale(number: Estimate, scale: Array) -> Estimate:
    """Return `number` / exp(`scale`), where `scale` is at least its log magnitude."""
    shift = np.minimum(_get_scale(number) - scale, 800)
    factor = np.where(is_zero(number), 0, np.exp(shift))
    return Estimate(number.value * factor, (number.error + _bound_rounding(number.value) * (3 + abs(shift))) * factor)


def negate(number: Estimate) -> Estimate:
    return Estimate(-number.value, number.error, number.scale)


def add(first: Estimate, second: Estimate) -> Estimate:
    if first.scale is not None or second.scale is not None:
        scale = np.maximum(_compute_log_size(first), _compute_log_size(second))
        scale = np.where(scale == -1e300, 0, scale)
        return add(_rescale(first, scale), _rescale(second, scale))._replace(scale=scale)
    value = first.value + second.value
    if first.error is EXACT and second.error is EXACT and _fits_exactly(value):
        return Estimate(value, EXACT)
    return Estimate(value, _bound_rounding(value) + (first.error + second.error))


def sum_first_axis(terms: Estimate) -> Estimate:
    """Return the sum of `terms`, whose `value` has the full shape, along the first axis."""
    if terms.scale is not None:
        scale = _compute_log_size(terms).max(axis=0)
        scale = np.where(scale == -1e300, 0, scale)
        return sum_first_axis(_rescale(terms, scale))._replace(scale=scale)
    total = sum_rounded_terms(terms.value)
    if terms.error is EXACT and (total.error < get_roundoff(total.value.dtype) * MAX_EXACT_INTEGER).all():
        return Estimate(total.value, EXACT)
    return Estimate(total.value, total.error + _sum_terms(np.broadcast_to(terms.error, terms.value.shape)))


def sum_rounded_terms(terms: Array) -> Estimate:
    """Return the sum along the first axis of `terms`, each of which has at most one rounding error."""
    total = _sum_terms(terms)
    size = total if terms.min() >= 0 else _sum_terms(abs(terms))
    return Estimate(total, size * (get_roundoff(terms.dtype) * (1 + np.log2(len(terms)))))


def _sum_terms(terms: Array) -> Array:
    if len(terms) <= MAX_SEQUENTIAL_TERMS:
        return np.einsum("i...->...", terms)
    return np.ascontiguousarray(np.moveaxis(terms, 0, -1)).sum(axis=-1)  # only a contiguous axis is summed pairwise


def multiply(first: Estimate, second: Estimate) -> Estimate:
    value = first.value * second.value
    scale = second.scale if first.scale is None else first.scale
    if first.error is EXACT and second.error is EXACT and scale is None and _fits_exactly(value):
        return Estimate(value, EXACT)
    size, rounding_count = abs(value), 1
    if first.scale is not None and second.scale is not None:
        scale = first.scale + second.scale
        rounding_count = 1 + abs(scale)
    relative_error, is_scaling = get_roundoff(value.dtype) * rounding_count, not first.value.ndim and first.value != 0
    error = size * (relative_error + first.error / abs(first.value) if is_scaling else relative_error)
    if first.error is not EXACT and not is_scaling:
        error = error + first.error * abs(second.value)
    if second.error is not EXACT:
        error = error + second.error * (abs(first.value) + first.error)
    if not get_minimum(size) > MIN_MAGNITUDE:
        error = error + np.where((size > MIN_MAGNITUDE) | is_zero(first) | is_zero(second), 0, MIN_MAGNITUDE)
    return Estimate(value, error, scale)


def multiply_first_axis(factors: Estimate) -> Estimate:
    """Return the product of `factors`, whose `value` has the full shape, along the first axis."""
    size = exp(sum_first_axis(log(factors._replace(value=abs(factors.value)))))
    product = size._replace(value=np.sign(factors.value).prod(axis=0))
    return replace_where(is_zero(factors).any(axis=0) & np.isfinite(factors.value).all(axis=0), 0, product)


def _bound_relative_error(number: Estimate) -> Array:
    """Return a bound on the error of `number` relative to its true value."""
    if number.error is EXACT:
        return EXACT
    lower_bound = number.value - number.error
    if not get_minimum(lower_bound) > 0:
        lower_bound = np.maximum(abs(number.value) - number.error, 0)
    return number.error / lower_bound


def invert(number: Estimate) -> Estimate:
    value = 1 / number.value
    error = abs(value) * (_bound_relative_error(number) + get_roundoff(value.dtype))
    return Estimate(value, error, None if number.scale is None else -number.scale)


def sqrt(number: Estimate) -> Estimate:
    value = np.sqrt(number.value)
    error = value * (_bound_relative_error(number) / 2 + get_roundoff(value.dtype))
    return Estimate(value, np.where(is_zero(number), 0, error), None if number.scale is None else number.scale / 2)


def exp(number: Estimate) -> Estimate:
    value, error, _ = to_linear(number)
    return Estimate(value.dtype.type(1), np.expm1(error + 0 * value), value)  # an infinite exponent gives NaN


def log(number: Estimate) -> Estimate:
    value = np.log(number.value)
    result = Estimate(value, _bound_relative_error(number) + 2 * _bound_rounding(value))
    return result if number.scale is None else add(result, Estimate(number.scale, 0.0))


def log1p(number: Estimate) -> Estimate:
    """Return log(1 + `number`), for a `number` without a scale."""
    value = np.log1p(number.value)
    return Estimate(value, _bound_relative_error(Estimate(1 + number.value, number.error)) + 2 * _bound_rounding(value))


def raise_to_integer(base: Estimate, exponent: int) -> Estimate:
    """Return `base` to a small nonzero power, by repeated multiplication."""
    result = reduce(multiply, [base] * abs(exponent))
    return result if exponent > 0 else invert(result)


def power(base: Estimate, exponent: Estimate) -> Estimate:
    """Return `base` to the power `exponent`, with 0⁰ = 1; a negative base needs an exact integer exponent."""
    exponent = to_linear(exponent)
    if get_minimum(base.value) > 0:
        return exp(multiply(exponent, log(base)))
    result = exp(multiply(exponent, log(base._replace(value=abs(base.value)))))
    parity = np.where(exponent.error == 0, exponent.value % 2, np.nan)
    sign = np.where((base.value >= 0) | (parity == 0), result.value, np.where(parity == 1, -result.value, np.nan))
    result = replace_where(is_zero(base) & (exponent.value > exponent.error), 0, result._replace(value=sign))
    return replace_where(is_zero(exponent), 1, result)


def select_where(condition: Array, chosen: Estimate, otherwise: Estimate) -> Estimate:
    is_exact = chosen.error is EXACT and otherwise.error is EXACT
    is_linear = chosen.scale is None and otherwise.scale is None
    return Estimate(
        np.where(condition, chosen.value, otherwise.value),
        EXACT if is_exact else np.where(condition, chosen.error, otherwise.error),
        None if is_linear else np.where(condition, _get_scale(chosen), _get_scale(otherwise)),
    )


def replace_where(condition: Array, integer: int, number: Estimate) -> Estimate:
    """Return exactly `integer` where `condition` holds, and `number` elsewhere."""
    replacement = Estimate(number.value.dtype.type(integer), EXACT)
    return select_where(condition, replacement, number) if condition.any() else number


def require_where(is_valid: Array, number: Estimate) -> Estimate:
    """Return `number`, with an infinite error where `is_valid` is false."""
    if is_valid.all():
        return number
    value, error = np.broadcast_arrays(number.value, np.where(is_valid, number.error, np.inf))
    return Estimate(value, error, number.scale)


def compare_to_zero(number: Estimate, is_strict: bool) -> Truth:
    """Decide `number` > 0 if `is_strict`, and else `number` ≥ 0."""
    margin = 2 * number.error
    if (is_positive := number.value > margin).all():
        return Truth(np.True_, np.False_)
    is_negative, is_exact_zero = number.value < -margin, is_zero(number)
    if is_strict:
        return Truth(is_positive, is_negative | is_exact_zero)
    return Truth(is_positive | is_exact_zero, is_negative)
