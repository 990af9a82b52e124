"""The verdicts that every suite of random problems reports, and the classification of a failed call."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

import bayes_sym
from benchmarks.timing import Timeout, call_with_timeout

VERDICTS = ("WRONG", "crash", "hang", "refused", "right", "beyond the oracle")
"""A problem gets the first of these that any of its points has."""
FAILURE_VERDICTS = VERDICTS[:3]


@dataclass
class Outcome:
    seed: int
    group: str
    """The row of the report in which the problem is counted."""
    features: frozenset[str] = frozenset()
    points: list[tuple[str, str]] = field(default_factory=list)
    """The verdict at each point, and its reason with a reproduction."""
    is_closed_form: bool = False
    cpu_seconds: float = 0.0

    @property
    def verdict(self) -> str:
        return min((verdict for verdict, _ in self.points), key=VERDICTS.index)

    def __str__(self) -> str:
        reason = next(reason for verdict, reason in self.points if verdict == self.verdict)
        return f"{self.verdict}: seed {self.seed} [{', '.join([self.group, *sorted(self.features)])}]\n    {reason}"


def is_closed_form(result: bayes_sym.Result | None) -> bool:
    if result is None:
        return True
    has_series = any(not total.has(sp.Indexed) for total in result.expr.atoms(sp.Sum))
    return not has_series and not result.expr.has(sp.Integral, bayes_sym.Root, bayes_sym.ArgMin, bayes_sym.ArgMax)


def call_product(call: Callable[[], Any], timeout: float | None) -> tuple[Any, tuple[str, str] | None]:
    """Return (value, None), or (None, (verdict, reason)) if the call fails. The value None means DoesNotExist."""
    try:
        return call() if timeout is None else call_with_timeout(timeout, call), None
    except bayes_sym.DoesNotExist:
        return None, None
    except bayes_sym.BayesSymError as rejection:
        return None, ("refused", f"{type(rejection).__name__}: {rejection}"[:250])
    except (Exception, Timeout) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "bayes_sym/" in frame.filename][-3:]
        location = " > ".join(f"{frame.filename.partition('bayes_sym/')[2]}:{frame.lineno}" for frame in frames)
        return None, ("hang" if isinstance(error, Timeout) else "crash", f"{error!r}"[:200] + f" in {location}")


def format_value(value: Any) -> str:
    return "DoesNotExist" if value is None else str(value)
