"""Closed-form posteriors, Bayes estimators and Bayes risks, with the steps.

Names load on first use, so that `bayes-sym --help` does not wait for SymPy.
"""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_sym.api.exports import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # `from bayes_sym import special` calls this first, and must not import the higher layers.
    if (name.startswith("_") and name != "__all__") or (name.isidentifier() and find_spec(f"bayes_sym.{name}")):
        raise AttributeError(name)
    from bayes_sym.api import exports

    try:
        return globals().setdefault(name, getattr(exports, name))
    except AttributeError:
        raise AttributeError(f"module 'bayes_sym' has no attribute {name!r}") from None


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
