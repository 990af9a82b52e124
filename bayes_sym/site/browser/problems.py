"""Builds the problem of a request, once, so that its solution serves the later requests."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from bayes_sym.api.problem import Problem


@lru_cache(maxsize=32)
def _build_problem(options: tuple[tuple[str, str], ...]) -> Problem:
    return Problem(**dict(options))


def get_problem(query: Mapping[str, str]) -> Problem:
    """Return the problem whose model, quantity and options are the texts in `query`."""
    return _build_problem(tuple(sorted(query.items())))
