"""A cache of numerical results across calls: conditions, both ends of an interval and the steps repeat searches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import sympy as sp

from bayes_sym.numeric.evaluation.bound_variables import CompilerProtocol
from bayes_sym.numeric.evaluation.environment import Frame

Result = TypeVar("Result")


def create_result_cache(capacity: int) -> Callable[[Hashable], list[Any]]:
    """Return a function from a key to the list that holds its result, for the `capacity` keys that were used last."""
    return lru_cache(capacity)(lambda key: [])


def get_or_compute(entry: list[Result], compute: Callable[[], Result]) -> Result:
    """Return the result in the cache `entry`, after calling `compute` if it is empty."""
    if not entry:
        entry.append(compute())
    return entry[0]


def build_expression_key(compiler: CompilerProtocol, expr: sp.Basic, frame: Frame, *bound: sp.Basic) -> Hashable:
    """Return a key for the values and the precomputed constants that `expr` uses, apart from the `bound` variables."""
    constants = frozenset(item for item in compiler.constants if expr.has(item[0]))
    return constants, build_input_key(compiler.structure.get_symbols(expr).difference(bound), frame)


def build_input_key(symbols: Iterable[sp.Basic], frame: Frame) -> Hashable:
    """Return a key that is equal for frames in which `symbols` have the same values."""
    inputs = ((s, np.asarray(frame.values[s] if s in frame.values else frame.samples[s.name])) for s in symbols)
    return frozenset((symbol, array.shape, array.tobytes()) for symbol, array in inputs)
