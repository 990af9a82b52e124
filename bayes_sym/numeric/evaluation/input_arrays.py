"""Convert the values that users supply to arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_sym.errors import InvalidInput


def count_axes(value: Any) -> int:
    """Return the depth of the first entry of `value`, whose rows may differ in length."""
    return 1 + count_axes(value[0]) if isinstance(value, list | tuple) and value else np.ndim(value)


def to_finite_array(name: str, raw_value: Any) -> np.ndarray:
    """Return `raw_value` as a float array, or raise InvalidInput, naming `name`, unless it is finite and real."""
    is_nested = isinstance(raw_value, list | tuple) and len(raw_value) > 0 and isinstance(raw_value[0], np.ndarray)
    if any(
        isinstance(part, np.ndarray) and np.ma.is_masked(part) for part in (raw_value if is_nested else [raw_value])
    ):
        raise InvalidInput(f"The value of {name} has masked entries; remove them, as with {name}.compressed().")
    try:
        is_complex = isinstance(raw_value, np.ndarray | np.generic) and np.iscomplexobj(raw_value)
        array = None if is_complex or isinstance(raw_value, str) else np.asarray(raw_value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or not np.isfinite(array).all():
        position = [] if array is None else np.argwhere(~np.isfinite(array))[0].tolist()
        subject = f"{name} at index {position[0] if len(position) == 1 else tuple(position)}" if position else name
        raise InvalidInput(f"The value of {subject} is not a finite number or a list of them; correct it.")
    return array
