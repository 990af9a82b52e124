"""Pickling that preserves unevaluated expressions, which SymPy's own pickles evaluate when they are loaded."""

from __future__ import annotations

import io
import pickle
from typing import Any

import sympy as sp

from bayes_sym.expressions.sympy_compat import get_node_state, restore_node


class _ExactPickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        is_compound = isinstance(item, sp.Basic) and not item.is_Atom and item.args
        return (restore_node, (type(item), get_node_state(item))) if is_compound else NotImplemented


def pickle_exactly(item: object) -> bytes:
    """Return a pickle of `item` from which `pickle.loads` restores each expression node for node."""
    file = io.BytesIO()
    _ExactPickler(file).dump(item)
    return file.getvalue()
