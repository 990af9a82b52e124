"""Expected values of a problem at given inputs, computed numerically."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import optimize

from benchmarks.fresh import families, measures
from benchmarks.fresh.measures import Measure, evaluate_number
from benchmarks.fresh.problems import Case, c, d, q, t, theta, x, x_new
from benchmarks.fresh.quadrature import OracleError, Real, compile_function, find_maximum, split_interval

TOLERANCE = 2e-6


class Expected(NamedTuple):
    value: Any
    """None where the quantity does not exist."""
    accepts: Callable[[Any], bool] = lambda _: False
    """Predicate for other acceptable values, such as a tied optimum."""
    scale: float = 1e-300
    """The magnitude of terms that cancel, which sets the absolute tolerance."""

    def matches_value(self, actual: Any) -> bool:
        if actual is None or self.value is None:
            return actual is self.value or (actual is not None and self.accepts(actual))
        return np.allclose(actual, np.array(self.value, float), TOLERANCE, 1e-9 * self.scale) or self.accepts(actual)


def _evaluate_at(expr: sp.Expr, variable: sp.Symbol, value: float, values: dict) -> Real:
    return compile_function(expr, variable, values)(Real(value), 1 - Real(value))[()]


def _invert_target(case: Case, decision: float, values: dict) -> Real:
    return np.nan_to_num(_evaluate_at(case.inverse, t, decision, values), posinf=np.inf, neginf=-np.inf)


def _get_support_bounds(posterior: Measure) -> tuple[Real, Real]:
    bounds = [*posterior.atoms, *(bound for s in posterior.segments if s.lo < s.hi for bound in (s.lo, s.hi))]
    return min(bounds), max(bounds)


def _build_quantile_oracle(case: Case, posterior: Measure, level: float) -> Expected:
    if _evaluate_at(case.target.diff(theta), theta, 0.5, posterior.values) < 0:
        level = 1 - level
    lo, _ = _get_support_bounds(posterior)

    def is_quantile(actual):
        tolerance = TOLERANCE * abs(actual) + 1e-12 * (lo < 0) + 1e-300
        below, above = sorted(
            _invert_target(case, Real(actual) + side * tolerance, posterior.values) for side in (-1, 1)
        )
        center = _invert_target(case, actual, posterior.values)
        below, above = min(below, center), max(above, center)
        return (
            posterior.compute_abs_mean(1, hi=below * (1 - Real(1e-18))) <= level + 1e-9
            and posterior.compute_abs_mean(1, hi=above) >= level - 1e-9
        )

    return Expected(np.nan, is_quantile)


def _compute_quantile(case: Case, posterior: Measure, level: float) -> Real:
    if _evaluate_at(case.target.diff(theta), theta, 0.5, posterior.values) < 0:
        level = 1 - level
    transform = np.exp if _get_support_bounds(posterior)[0] >= 0 else np.sinh
    try:
        root = optimize.brentq(
            lambda u: float(posterior.compute_abs_mean(1, hi=transform(u))) - level, -30, 30, xtol=1e-9
        )
    except ValueError:
        raise OracleError("a quantile is too far out") from None
    return _evaluate_at(case.target, theta, transform(root), posterior.values)


def _build_mode_oracle(case: Case, posterior: Measure, *, prefers_atoms: bool = True) -> Expected:
    log_jacobian = compile_function(case.target.diff(theta), theta, posterior.values, in_logs=True)

    def compute_log_density(v, rest):
        return posterior.compute_log_density(v, rest) - log_jacobian(v, rest)

    if posterior.atoms.size and (prefers_atoms or not posterior.segments):
        maxima = list(zip(posterior.log_masses, posterior.atoms, strict=True))
    else:
        cuts = [end for s in posterior.segments for end in (s.lo, s.hi, *s.breakpoints)]
        maxima = [
            find_maximum(compute_log_density, *bounds)
            for bounds in split_interval(*_get_support_bounds(posterior), cuts)
        ]
    maximum = max(maxima)[0]
    best = [
        float(_evaluate_at(case.target, theta, at, posterior.values)) for level, at in maxima if level >= maximum - 1e-9
    ]

    def is_tied_mode(actual):
        at = _invert_target(case, actual, posterior.values) * np.array(
            [1, 1 - 1e-14, 1 + 1e-14]
        )  # an end may round outside
        return (
            np.isclose(actual, best, TOLERANCE, 1e-8).any()
            or (compute_log_density(at, 1 - at) >= maximum - 1e-11).any()
        )

    return Expected(best[0] if np.isfinite(best[0]) else None, is_tied_mode)


def compute_expected_loss(case: Case, posterior: Measure, decision: float) -> Real:
    cusp = _invert_target(case, decision, posterior.values)
    if case.loss == "linex(c)":
        log_growth = (
            posterior.integrate_log_abs(sp.exp(-c * case.target)) - posterior.log_total + posterior.values[c] * decision
        )
        if log_growth > 700 or not np.isfinite(posterior.compute_abs_mean(case.target)):
            if np.isfinite(log_growth) and log_growth > 700:
                raise OracleError("too large for a float")
            return Real(np.inf)
        return np.expm1(log_growth) - posterior.values[c] * (
            decision - posterior.compute_mean(case.target, _get_target_root(case, posterior))
        )
    return posterior.compute_abs_mean(case.loss_formula, cuts=[cusp], d=decision)


def _get_target_root(case: Case, posterior: Measure) -> float:
    return {sp.log(theta): 1, 2 * theta + 1: -0.5}.get(case.target, 0)


def _compute_weighted_mean(case: Case, posterior: Measure) -> Expected:
    g = case.target
    weight = g**-2 if case.loss == "relative" else case.weight
    total, moment = (
        posterior.compute_abs_mean(weight),
        posterior.compute_mean(weight * g, _get_target_root(case, posterior)),
    )
    if np.isfinite(total):
        return Expected(
            moment / total if np.isfinite(moment) else None, scale=posterior.compute_abs_mean(weight * g) / total
        )
    for end in _get_support_bounds(posterior):  # only the value at a singular end can cancel the divergence
        at = _evaluate_at(g, theta, end, posterior.values)
        if 0 < abs(at) < 1e-20:
            raise OracleError("the decision is lost beside 0")
        if np.isfinite(at) and np.isfinite(
            posterior.compute_abs_mean(weight * sp.factor(g - sp.nsimplify(float(at))) ** 2)
        ):
            return Expected(at)
    return Expected(None)


def compute_estimator(case: Case, posterior: Measure) -> Expected:
    g, values = case.target, posterior.values
    if case.loss in ("squared", "weighted", "relative"):
        return _compute_weighted_mean(case, posterior)
    if case.loss in ("absolute", "quantile(q)"):
        return _build_quantile_oracle(case, posterior, values[q] if case.loss == "quantile(q)" else 0.5)
    if case.loss == "zero_one":
        return _build_mode_oracle(case, posterior)
    if case.loss == "squared_log":
        one = _invert_target(case, 1, values)
        logarithm = sp.expand_log(sp.log(g), force=True)
        mean = posterior.compute_mean(logarithm, one if np.isfinite(one) else 0)
        return Expected(np.exp(mean) if np.isfinite(mean) else None)
    power = {"stein": 1, "precautionary": -2}.get(case.loss) or values[c]
    expr = {"stein": 1 / g, "precautionary": g**2, "linex(c)": sp.exp(-c * g)}.get(case.loss, g**-c)
    if abs(power) < 1e-3:
        raise OracleError("the logarithm of a mean so close to 1 is lost")
    best = -(posterior.integrate_log_abs(expr) - posterior.log_total) / power
    if not np.isfinite(best):
        return Expected(None)
    return Expected(best, scale=1) if case.loss == "linex(c)" else Expected(np.exp(best))


def _compute_decision(case: Case, posterior: Measure) -> Real | None:
    if case.loss in ("absolute", "quantile(q)"):
        return _compute_quantile(case, posterior, posterior.values[q] if case.loss == "quantile(q)" else 0.5)
    return compute_estimator(case, posterior).value


def _compute_posterior_risk(case: Case, posterior: Measure) -> Expected:
    decision = _compute_decision(case, posterior)
    if decision is None:
        return Expected(None, lambda actual: actual == np.inf)
    if decision and not 1e-300 < abs(decision) < 1e300:
        raise OracleError("the decision does not fit a float")
    risk = compute_expected_loss(case, posterior, decision)
    if risk < 0:
        raise OracleError("the terms of the expected loss cancel")
    tolerance = float(abs(decision)) if case.loss in ("absolute", "quantile(q)") else 1e-15
    return Expected(risk, scale=1 if case.loss == "linex(c)" else tolerance)


def _build_interval_oracle(case: Case, posterior: Measure) -> Expected:
    tails = [_build_quantile_oracle(case, posterior, level) for level in (0.05, 0.95)]
    return Expected(
        np.nan, lambda actual: all(tail.matches_value(end) for tail, end in zip(tails, actual, strict=True))
    )


def _build_shortest_interval_oracle(case: Case, posterior: Measure) -> Expected:
    if posterior.atoms.size:
        raise OracleError("the posterior has atoms")

    def is_shortest(actual):
        lo, hi = actual
        tolerance = 1e-7 * max(abs(lo), abs(hi))
        if (
            not posterior.compute_abs_mean(1, lo + tolerance, hi - tolerance) - 1e-6
            < 0.9
            < posterior.compute_abs_mean(1, lo - tolerance, hi + tolerance) + 1e-6
        ):
            return False
        step = 1e-3 * (hi - lo)
        return all(posterior.compute_abs_mean(1, lo + shift, hi + shift) < 0.9 + 1e-6 for shift in (-step, step))

    return Expected(np.nan, is_shortest)


def _compute_density(case: Case, posterior: Measure) -> Expected:
    at = np.array([posterior.values[theta]], Real)
    if at[0] in posterior.atoms:
        return Expected(np.exp(posterior.log_masses[posterior.atoms == at[0]][0] - posterior.log_total))
    return Expected(np.exp(posterior.compute_log_density(at, 1 - at)[0]))


def _compute_variance(case: Case, posterior: Measure) -> Expected:
    expected = _compute_posterior_risk(case, posterior)
    return Expected(None, lambda actual: actual == np.inf) if expected.value in (None, np.inf) else expected


def _compute_predictive(case: Case, posterior: Measure) -> Expected:
    data = [*np.atleast_1d(posterior.values[x]), posterior.values[x_new]]
    return Expected(np.exp(measures.build_posterior(case, posterior.values, data).log_total - posterior.log_total))


POSTERIOR_ORACLES = {
    "estimator": compute_estimator,
    "posterior": _compute_density,
    "marginal": lambda _, post: Expected(np.exp(post.log_total)),
    "predictive": _compute_predictive,
    "probability": lambda _, post: Expected(post.compute_abs_mean(1, lo=np.nextafter(Real(post.values[t]), np.inf))),
    "posterior_variance": _compute_variance,
    "posterior_risk": _compute_posterior_risk,
    "interval(9/10)": _build_interval_oracle,
    "hdi(9/10)": _build_shortest_interval_oracle,
}


def _compute_by_enumeration(case: Case, values: dict, observed: families.Distribution) -> Expected:
    """Return the risk, bias or Bayes risk by enumerating the possible data, with one posterior for each."""
    outcomes = measures.build_sampling_measure(observed, values)
    if len(outcomes.atoms) > 20:
        raise OracleError("too many outcomes to list")
    total, size = Real(0), Real(0)
    for outcome, log_probability in zip(outcomes.atoms, outcomes.log_masses, strict=True):
        posterior = measures.build_posterior(case, values, [outcome], observed)
        if case.rule is not None:
            decision = _evaluate_at(case.rule, x, outcome, values)
        elif not np.isfinite(posterior.log_total) or (decision := _compute_decision(case, posterior)) is None:
            return Expected(None, lambda actual: actual == np.inf)
        if case.find == "bayes_risk":
            term = np.exp(posterior.log_total) * compute_expected_loss(case, posterior, decision)
        else:
            error = d - case.target if case.find == "bias" else case.loss_formula
            term = np.exp(log_probability) * _evaluate_at(error, d, decision, values)
        total, size = total + term, size + abs(term)
    return Expected(np.inf if np.isnan(total) else total, scale=10 * min(size, 1) + (case.loss == "linex(c)"))


def _compute_risk(case: Case, values: dict, observed: families.Distribution) -> Expected:
    outcomes, target_value = measures.build_sampling_measure(observed, values), evaluate_number(case.target, values)
    crossings = [
        evaluate_number(root, values | {t: target_value}) for root in sp.solve(case.rule - t, x) if not root.has(sp.I)
    ]
    if case.find == "bias":
        mean = outcomes.compute_mean(
            case.rule, evaluate_number(sp.solve(case.rule, x)[0], values) if case.rule.diff(x, 2) == 0 else 0
        )
        return (
            Expected(mean - target_value, scale=abs(target_value) + outcomes.compute_abs_mean(case.rule))
            if np.isfinite(mean)
            else _DIVERGES
        )
    if case.loss == "linex(c)":
        if observed.family.is_discrete and observed.support[1] == sp.oo and values[c] > 0:
            raise OracleError("the tail of a sum is not followed")
        if outcomes.integrate_log_abs(sp.exp(c * case.rule)) == np.inf:
            return Expected(np.inf)
        if outcomes.integrate_log_abs(sp.exp(c * case.rule)) - values[c] * target_value > 600:
            raise OracleError("too large for a float")
        error = c * (case.rule - case.target)
        excess = outcomes.compute_abs_mean(sp.exp(error)) - 1
        shift = sum(
            side * outcomes.compute_abs_mean(sp.Piecewise((error, side * error > 0), (0, True)), cuts=crossings)
            for side in (-1, 1)
        )
        return Expected(np.inf if np.isnan(shift) else excess - shift, scale=10)
    loss = case.loss_formula.xreplace({d: case.rule})
    if case.rule.has(sp.exp):  # or it underflows inside a logarithm
        loss = sp.expand_log(loss, force=True)
    return Expected(outcomes.compute_abs_mean(loss, cuts=crossings))


_DIVERGES = Expected(None, np.isinf)


def _compute_linear_bayes_risk(case: Case, values: dict, observed: families.Distribution) -> Expected:
    exact = {symbol: sp.Rational(str(values[symbol])) for symbol in case.constants}
    mean, variance = families.MOMENTS[observed.family](*observed.arguments)
    weight = theta**-2 if case.loss == "relative" else case.weight
    bias = sp.expand((case.rule.xreplace({x: mean}) - theta).xreplace(exact))
    prior = measures.build_posterior(case, values)
    return Expected(
        prior.compute_abs_mean(weight * bias**2) + prior.compute_abs_mean(weight * case.rule.diff(x) ** 2 * variance)
    )


@np.errstate(all="ignore")
def compute_expected(case: Case, values: dict) -> Expected:
    if case.find in POSTERIOR_ORACLES or case.find == "ml":
        posterior = measures.build_posterior(case, values, values[x], flat=case.find == "ml")
        if posterior.log_total == -np.inf:
            raise OracleError("the data are impossible")
        if case.find == "ml":
            posterior.log_total = 0
            return _build_mode_oracle(case, posterior, prefers_atoms=False)
        if posterior.log_total == np.inf:
            if case.loss == "zero_one":
                raise OracleError("a mode needs no normaliser")
            return Expected(None)
        return POSTERIOR_ORACLES[case.find](case, posterior)
    observed = case.likelihood.total if case.is_sample else case.likelihood.distribution
    if observed.family in (families.Binomial, families.Bernoulli):
        return _compute_by_enumeration(case, values, observed)
    return (_compute_linear_bayes_risk if case.find == "bayes_risk" else _compute_risk)(case, values, observed)


@np.errstate(all="ignore")
def find_better_decision(case: Case, values: dict, decision: float) -> float | None:
    """Return a nearby decision with a smaller posterior loss, or None. Uses the loss itself, not a formula for its
    minimizer.
    """
    posterior = measures.build_posterior(case, values, values[x])
    current_loss = compute_expected_loss(case, posterior, decision)
    for step in (-0.1, -0.003, 0.003, 0.1):
        other = decision * (1 + step)
        if compute_expected_loss(case, posterior, other) < current_loss * (1 - 1e-7) - 1e-9 * (case.loss == "linex(c)"):
            return other
    return None
