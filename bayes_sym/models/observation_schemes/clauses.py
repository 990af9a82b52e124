"""Selects the observation scheme that the clauses after a distribution state."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from itertools import chain, count

import sympy as sp

from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.domain import INDEX
from bayes_sym.models.observation_schemes.base import FullObservation, ObservationScheme
from bayes_sym.symbolic.expression_operations import depends_on

CLAUSES = (
    "censored after",
    "progressively censored by",
    "censored where",
    "upper records",
    "lower records",
    "rounded to",
    "censored at",
)


def _parse_censoring_indicator(condition: sp.Basic) -> sp.Expr:
    """Return the expression that is 0 for a unit that satisfies the censoring `condition`, and otherwise 1."""
    flag, value = condition.args if isinstance(condition, sp.Eq) else (condition, None)
    if not (flag.is_Indexed and flag.indices == (INDEX,) and value in (0, 1)):
        raise InvalidInput("`censored where` takes an indicator and 0 or 1; write `censored where delta[i] = 0`.")
    return flag if value == 0 else 1 - flag


def build_scheme(clauses: Mapping[str, tuple[sp.Basic, ...]], used_names: Container[str]) -> ObservationScheme:
    """Return the scheme for `clauses`, which maps members of `CLAUSES` to their arguments.

    A random number of observed values takes the first of r, r_obs, r_obs_2, … that is not in `used_names`.
    """
    if not clauses:
        return FullObservation()
    from bayes_sym.models.observation_schemes import censoring, records, rounding

    if len(clauses) > 1 and clauses.keys() != {"censored after", "censored at"}:
        raise InvalidInput(f"`{'` and `'.join(clauses)}` cannot be combined; keep one of them.")
    for clause in ("censored after", "censored at"):
        if depends_on(sp.Tuple(*clauses.get(clause, ())), INDEX):
            raise InvalidInput(
                f"`{clause}` takes one value for all units; otherwise use `censored where delta[i] = 0`."
            )
    if "censored at" not in clauses:
        constructors: dict[str, Callable[..., ObservationScheme]] = {
            "censored after": censoring.TypeIICensoring,
            "progressively censored by": censoring.ProgressiveCensoring,
            "censored where": lambda condition: censoring.RandomCensoring(_parse_censoring_indicator(condition)),
            "upper records": records.UpperRecords,
            "lower records": records.LowerRecords,
            "rounded to": rounding.Rounding,
        }
        ((clause, arguments),) = clauses.items()
        return constructors[clause](*arguments)
    names = chain(["r"] * (len(clauses) == 1), ["r_obs"], (f"r_obs_{k}" for k in count(2)))
    observed_count = sp.Symbol(next(name for name in names if name not in used_names))
    if "censored after" in clauses:
        return censoring.HybridCensoring(clauses["censored at"][0], observed_count, clauses["censored after"][0])
    return censoring.TypeICensoring(clauses["censored at"][0], observed_count)
