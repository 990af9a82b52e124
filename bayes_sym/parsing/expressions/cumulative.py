"""Builds the CDF and the quantile function of a family: in closed form if it has one, else from its density."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp
from sympy import S

from bayes_sym.distributions.base import Distribution
from bayes_sym.distributions.families import lookup_family
from bayes_sym.expressions.functions import Root
from bayes_sym.parsing.expressions.functions import FUNCTIONS, extend_count_cdf, maximum, minimum, restrict_to
from bayes_sym.symbolic.expression_operations import compute_factorwise_sqrt as root

_QUANTILE_FUZZ = 1 - sp.Rational(1, 10**12)
"""The factor on the level of a discrete quantile, which selects the least value where the CDF equals the level."""


def call_function(name: str, *arguments: sp.Expr) -> sp.Expr:
    """Return the function `name` of the formula language applied to `arguments`."""
    return FUNCTIONS[name][len(arguments)](*arguments)


def _clip(x: sp.Expr, lo: sp.Expr = S.Zero) -> sp.Expr:
    return x if (x - lo).is_nonnegative else maximum(x, lo)


# Each function takes the value or probability, followed by the family's canonical parameters.
_CDFS: dict[str, Callable[..., sp.Expr]] = {
    "Normal": lambda x, mean, var: call_function("pnorm", x, mean, root(var)),
    "LogNormal": lambda x, mean, var: restrict_to(x > 0, lambda: call_function("pnorm", sp.log(x), mean, root(var))),
    "Gamma": lambda x, shape, rate: call_function("pgamma", x, shape, rate),
    "InverseGamma": lambda x, shape, scale: restrict_to(
        x > 0, lambda: 1 - call_function("pgamma", 1 / x, shape, scale)
    ),
    "Exponential": lambda x, rate: call_function("pexp", x, rate),
    "ChiSquared": lambda x, df: call_function("pchisq", x, df),
    "Beta": lambda x, a, b: call_function("pbeta", x, a, b),
    "StudentT": lambda x, df, location, scale: call_function("pt", (x - location) / scale, df),
    "Uniform": lambda x, lo, hi: minimum(_clip((x - lo) / (hi - lo)), S.One),
    "Weibull": lambda x, shape, scale: 1 - call_function("exp", -call_function("pow", _clip(x) / scale, shape)),
    "Pareto": lambda x, shape, scale: 1 - call_function("pow", scale / _clip(x, scale), shape),
    "Lomax": lambda x, shape, scale: 1 - call_function("pow", 1 + _clip(x) / scale, -shape),
    "Cauchy": lambda x, location, scale: S.Half + sp.atan((x - location) / scale) / sp.pi,
    "Logistic": lambda x, location, scale: call_function("expit", (x - location) / scale),
    "Binomial": lambda k, n, p: call_function("pbinom", k, n, p),
    "Poisson": lambda k, mean: call_function("ppois", k, mean),
    "Geometric": lambda k, p, start: extend_count_cdf(
        k - start, lambda count: 1 - call_function("pow", 1 - p, count + 1)
    ),
    "NegativeBinomial": lambda k, r, p: extend_count_cdf(k, lambda count: call_function("pbeta", p, r, count + 1)),
}
_QUANTILES: dict[str, Callable[..., sp.Expr]] = {
    "Normal": lambda q, mean, var: call_function("qnorm", q, mean, root(var)),
    "LogNormal": lambda q, mean, var: call_function("exp", call_function("qnorm", q, mean, root(var))),
    "Gamma": lambda q, shape, rate: call_function("qgamma", q, shape, rate),
    "InverseGamma": lambda q, shape, scale: 1 / call_function("qgamma", 1 - q, shape, scale),
    "Exponential": lambda q, rate: -sp.log(1 - q) / rate,
    "ChiSquared": lambda q, df: call_function("qchisq", q, df),
    "Beta": lambda q, a, b: call_function("qbeta", q, a, b),
    "StudentT": lambda q, df, location, scale: location + scale * call_function("qt", q, df),
    "Uniform": lambda q, lo, hi: lo + q * (hi - lo),
    "Weibull": lambda q, shape, scale: scale * call_function("pow", -sp.log(1 - q), 1 / shape),
    "Pareto": lambda q, shape, scale: scale * call_function("pow", 1 - q, -1 / shape),
    "Lomax": lambda q, shape, scale: scale * (call_function("pow", 1 - q, -1 / shape) - 1),
    "Cauchy": lambda q, location, scale: location + scale * sp.tan(sp.pi * (q - S.Half)),
    "Logistic": lambda q, location, scale: location + scale * call_function("logit", q),
}


def _get_canonical_arguments(distribution: Distribution) -> tuple[sp.Expr, ...]:
    family = lookup_family(distribution.law.name)
    assert family
    return family.to_standard_arguments(distribution.law)


def build_cdf(distribution: Distribution, value: sp.Expr) -> sp.Expr:
    """Return the CDF of `distribution`, a member of a family, at any real `value`."""
    if formula := _CDFS.get(distribution.law.name):
        return formula(value, *_get_canonical_arguments(distribution))
    variable = sp.Dummy("t")
    ((density, support),) = distribution.substitute_variables(variable)
    upper = minimum(value, support.hi) if support.hi != sp.oo else value
    if support.kind == "integers":
        return restrict_to(
            value >= support.lo, lambda: sp.Sum(density, (variable, support.lo, call_function("floor", upper)))
        )
    return restrict_to(value > support.lo, lambda: sp.Integral(density, (variable, support.lo, upper)))


def build_quantile(distribution: Distribution, level: sp.Expr) -> sp.Expr:
    """Return the least value at which the CDF of `distribution`, a member of a family, reaches `level`."""
    if formula := _QUANTILES.get(distribution.law.name):
        return formula(level, *_get_canonical_arguments(distribution))
    variable, support = sp.Dummy("t", real=True), distribution.pieces[0].support
    cdf = build_cdf(distribution, variable)
    if support.kind != "integers":
        return Root(cdf - level, variable, support.lo, support.hi)
    jump = Root(cdf - level * _QUANTILE_FUZZ, variable, support.lo - 1, support.hi + 1)
    return sp.floor(jump + S.Half, evaluate=False)
