"""Composable distributions: each evaluates numerically, and describes the constructor call that states it."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from benchmarks.fresh import families
from benchmarks.fresh.families import Family
from benchmarks.fresh.measures import evaluate_number
from benchmarks.fresh.quadrature import Real, compile_function

Values = dict[sp.Symbol, Any]
VARIABLE = sp.Symbol("_variable")
"""The argument of a density formula."""


class Call(NamedTuple):
    """A constructor call whose arguments are calls, SymPy expressions, or dictionaries of them."""

    name: str
    arguments: tuple[Any, ...] | None = ()
    """None for a name that is not called, such as Jeffreys."""
    keywords: tuple[tuple[str, Any], ...] = ()


class Distribution:
    """`values` may map the parameter to an array, over which the numerical methods broadcast."""

    is_discrete = False

    def get_components(self) -> list["Distribution"]:
        """Return the direct children in the expression tree."""
        return []

    def get_atoms(self, values: Values) -> list[tuple[Real, Real]]:
        """Return the location and the log mass of each point mass."""
        return []

    def get_breakpoints(self, values: Values) -> list[Real]:
        """Return the ends of the support and each point at which the density is not smooth."""
        return [point for component in self.get_components() for point in component.get_breakpoints(values)]

    def get_support(self, values: Values) -> tuple[Real, Real]:
        breakpoints = self.get_breakpoints(values)
        return min(breakpoints), max(breakpoints)


def _evaluate_log_density(density: sp.Expr, support: tuple[sp.Expr, ...], points: Any, values: Values) -> np.ndarray:
    points = np.asarray(points, Real)
    lower, upper = (evaluate_number(bound, values) for bound in support)
    logs = compile_function(density, VARIABLE, values, in_logs=True)(points, 1 - points)
    return np.where((lower <= points) & (points <= upper), logs, -np.inf)


@dataclass(frozen=True)
class Named(Distribution):
    family: Family
    arguments: tuple[sp.Expr, ...]

    @property
    def is_discrete(self) -> bool:
        return self.family.is_discrete

    @property
    def support(self) -> tuple[sp.Expr, ...]:
        return tuple(map(sp.S, self.family.support(*self.arguments)))

    @property
    def density(self) -> sp.Expr:
        return self.family.density(VARIABLE, *self.arguments)

    def _freeze(self, values: Values) -> Any:
        return self.family.scipy(*(evaluate_number(argument, values).astype(float) for argument in self.arguments))

    def compute_log_density(self, points: Any, values: Values) -> np.ndarray:
        return _evaluate_log_density(self.density, self.support, points, values)

    def compute_log_mass(self, lower: Real, upper: Real, values: Values) -> np.ndarray:
        """Return log P(lower <= V <= upper), from the tail in which the subtraction does not cancel."""
        frozen, lower, upper = self._freeze(values), float(lower) - self.is_discrete, float(upper)
        if upper == np.inf:
            return frozen.logsf(lower)
        if lower == -np.inf:
            return frozen.logcdf(upper)
        below, above = frozen.logcdf(upper), frozen.logsf(lower)
        excluded = np.where(below < above, frozen.logcdf(lower) - below, frozen.logsf(upper) - above)
        return np.minimum(below, above) + np.log(-np.expm1(np.nan_to_num(excluded, nan=-np.inf)))

    def get_breakpoints(self, values: Values) -> list[Real]:
        return [evaluate_number(point, values) for point in (*self.support, *self.arguments[: self.family.has_cusp])]

    def draw_sample(self, count: int, values: Values, rng: np.random.Generator) -> np.ndarray:
        return self._freeze(values).rvs(count, random_state=rng)

    def reflect(self) -> Distribution:
        """Return the distribution of -V."""
        if self.family in (families.Normal, families.NormalBySd, families.Laplace, families.Cauchy):
            return replace(self, arguments=(-self.arguments[0], *self.arguments[1:]))
        return Typed(self.density, self.support).reflect()

    def to_call(self) -> Call:
        name, signature = re.fullmatch(r"(\w+)\((.*)\)", self.family.text).groups()
        fields, remaining = [field.rpartition("=") for field in signature.split(", ")], iter(self.arguments)
        pairs = [(keyword, next(remaining) if text == "{}" else sp.Integer(text)) for keyword, _, text in fields]
        return Call(name, tuple(value for key, value in pairs if not key), tuple(pair for pair in pairs if pair[0]))


@dataclass(frozen=True)
class Typed(Distribution):
    """A density formula in `VARIABLE`, which need not be normalised."""

    density: sp.Expr
    support: tuple[sp.Expr, ...]
    call: Call | None = None
    """An equivalent statement, such as Flat or Jeffreys."""

    def compute_log_density(self, points: Any, values: Values) -> np.ndarray:
        return _evaluate_log_density(self.density, self.support, points, values)

    def get_breakpoints(self, values: Values) -> list[Real]:
        return [evaluate_number(bound, values) for bound in self.support]

    def reflect(self) -> Distribution:
        call = self.call if self.call in (Call("Flat"), Call("Jeffreys", None)) else None
        return Typed(self.density.xreplace({VARIABLE: -VARIABLE}), (-self.support[1], -self.support[0]), call)

    def to_call(self) -> Call:
        return self.call or Call("Density", (self.density, VARIABLE, *self.support))


@dataclass(frozen=True)
class Point(Distribution):
    location: sp.Expr

    def compute_log_density(self, points: Any, values: Values) -> np.ndarray:
        return np.full(np.shape(points), -np.inf)

    def compute_log_mass(self, lower: Real, upper: Real, values: Values) -> float:
        return 0.0 if lower <= evaluate_number(self.location, values) <= upper else -np.inf

    def get_atoms(self, values: Values) -> list[tuple[Real, Real]]:
        return [(evaluate_number(self.location, values), Real(0))]

    def get_breakpoints(self, values: Values) -> list[Real]:
        return [evaluate_number(self.location, values)]

    def reflect(self) -> Distribution:
        return Point(-self.location)

    def to_call(self) -> Call:
        return Call("Point", (self.location,))


@dataclass(frozen=True)
class Mixture(Distribution):
    first: Distribution
    second: Distribution
    weight: sp.Expr
    """The probability of `first`."""

    @property
    def is_discrete(self) -> bool:
        return self.first.is_discrete

    def get_components(self) -> list[Distribution]:
        return [self.first, self.second]

    def _get_log_weights(self, values: Values) -> list[tuple[Distribution, Real]]:
        weight = evaluate_number(self.weight, values)
        return [(self.first, np.log(weight)), (self.second, np.log1p(-weight))]

    def compute_log_density(self, points: Any, values: Values) -> np.ndarray:
        pairs = self._get_log_weights(values)
        return np.logaddexp(*(weight + part.compute_log_density(points, values) for part, weight in pairs))

    def compute_log_mass(self, lower: Real, upper: Real, values: Values) -> np.ndarray:
        pairs = self._get_log_weights(values)
        return np.logaddexp(*(weight + part.compute_log_mass(lower, upper, values) for part, weight in pairs))

    def get_atoms(self, values: Values) -> list[tuple[Real, Real]]:
        pairs = self._get_log_weights(values)
        return [(location, weight + mass) for part, weight in pairs for location, mass in part.get_atoms(values)]

    def draw_sample(self, count: int, values: Values, rng: np.random.Generator) -> np.ndarray:
        samples = (part.draw_sample(count, values, rng) for part in self.get_components())
        return np.where(rng.random(count) < evaluate_number(self.weight, values), *samples)

    def reflect(self) -> Distribution:
        return Mixture(self.first.reflect(), self.second.reflect(), self.weight)

    def to_call(self) -> Call:
        return Call("Mixture", ({self.first.to_call(): self.weight, self.second.to_call(): 1 - self.weight},))


@dataclass(frozen=True)
class Truncated(Distribution):
    base: Distribution
    bounds: tuple[sp.Expr, ...]

    @property
    def is_discrete(self) -> bool:
        return self.base.is_discrete

    def get_components(self) -> list[Distribution]:
        return [self.base]

    def _get_bounds(self, values: Values) -> list[Real]:
        return [evaluate_number(bound, values) for bound in self.bounds]

    def _compute_log_total(self, values: Values) -> np.ndarray:
        return self.base.compute_log_mass(*self._get_bounds(values), values)

    def compute_log_density(self, points: Any, values: Values) -> np.ndarray:
        lower, upper = self._get_bounds(values)
        logs = self.base.compute_log_density(points, values) - self._compute_log_total(values)
        return np.where((lower <= points) & (points <= upper), logs, -np.inf)

    def compute_log_mass(self, lower: Real, upper: Real, values: Values) -> np.ndarray:
        bounds = np.clip([lower, upper], *self._get_bounds(values))
        return self.base.compute_log_mass(*bounds, values) - self._compute_log_total(values)

    def get_atoms(self, values: Values) -> list[tuple[Real, Real]]:
        (lower, upper), total = self._get_bounds(values), self._compute_log_total(values)
        return [(point, mass - total) for point, mass in self.base.get_atoms(values) if lower <= point <= upper]

    def get_breakpoints(self, values: Values) -> list[Real]:
        return list(np.clip(self.base.get_breakpoints(values), *self._get_bounds(values)))

    def draw_sample(self, count: int, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Return draws of `base`; the caller rejects those outside the support."""
        return self.base.draw_sample(count, values, rng)

    def reflect(self) -> Distribution:
        return Truncated(self.base.reflect(), (-self.bounds[1], -self.bounds[0]))

    def to_call(self) -> Call:
        return Call("Truncated", (self.base.to_call(), *self.bounds))


class Hierarchy(NamedTuple):
    """Two statements, `latent ~ parent` and `variable ~ child`. The oracle uses their textbook marginal instead."""

    parent: Distribution
    child: Distribution


def build_named(family: Family, *arguments: Any) -> Named:
    return Named(family, tuple(map(sp.S, arguments)))


def build_typed(density: Any, lower: Any, upper: Any, call: Call | None = None) -> Typed:
    return Typed(sp.S(density), (sp.S(lower), sp.S(upper)), call)
