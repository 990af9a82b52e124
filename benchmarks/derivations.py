"""The derivations of the comparison benchmark. Baseline tools receive the reduced kernel in t, with all symbols
positive.
"""

from typing import NamedTuple

VALUES = {"a": 3.5, "b": 2.5, "c": 0.75, "h": 1.5, "k": 1.25, "m": 0.5, "n": 5, "s": 2, "x": 3, "u": 0.5, "w": 0.25}
SAMPLE = [1, 4, 2, 3, 2]
STATISTICS = {"S": 12, "Q": 34, "M": 4, "y": 2}
"""The sample's sum, its sum of squares and its largest entry; and n - x, so that x < n needs no assumption."""


class Derivation(NamedTuple):
    name: str
    model: str
    query: dict[str, str]
    kernel: str
    bounds: tuple[str, str]
    formula: str
    """The result in terms of E(g), the mean of g under the kernel; Z, its integral; and `mode`, where its derivative
    is 0.
    """
    variables: tuple[str, str, str] | None = None
    """For sympy.stats: the parameter T, the sufficient statistic, and its observed value. None if it has none."""


_UNIT, _POSITIVE, _REAL = ("0", "1"), ("0", "oo"), ("-oo", "oo")


def _make_derivation_factory(model, kernel, bounds, variables=None):
    return lambda name, formula, **query: Derivation(name, model, query, kernel, bounds, formula, variables)


_binomial = _make_derivation_factory(
    "t ~ Beta(a, b); x ~ Binomial(n, t)",
    "t^(a+x-1)*(1-t)^(b+y-1)",
    _UNIT,
    ("Beta('T', a, b)", "Binomial('X', n, T)", "x"),
)
_poisson = _make_derivation_factory(
    "t ~ Gamma(a, rate=b); x[1..n] ~ Poisson(t)",
    "t^(a+S-1)*exp(-(b+n)*t)",
    _POSITIVE,
    ("Gamma('T', a, 1/b)", "Poisson('X', n*T)", "S"),
)
_exponential = _make_derivation_factory(
    "t ~ Gamma(a, rate=b); x[1..n] ~ Exponential(rate=t)",
    "t^(a+n-1)*exp(-(b+S)*t)",
    _POSITIVE,
    ("Gamma('T', a, 1/b)", "Gamma('X', n, 1/T)", "S"),
)
_normal = _make_derivation_factory(
    "t ~ N(m, h^2); x ~ N(t, s^2)",
    "exp(-(t-m)^2/(2*h^2)-(x-t)^2/(2*s^2))",
    _REAL,
    ("Normal('T', m, h)", "Normal('X', T, s)", "x"),
)
_normal_sample = _make_derivation_factory(
    "t ~ N(m, h^2); x[1..n] ~ N(t, s^2)",
    "exp(-(t-m)^2/(2*h^2)-(n*t^2-2*S*t)/(2*s^2))",
    _REAL,
    ("Normal('T', m, h)", "Normal('X', n*T, sqrt(n)*s)", "S"),
)
_variance = _make_derivation_factory(
    "t ~ InverseGamma(a, scale=b); x[1..n] ~ N(0, t)",
    "t^(-a-n/2-1)*exp(-(b+Q/2)/t)",
    _POSITIVE,
    ("GammaInverse('T', a, b)", "Gamma('X', n/2, 2*T)", "Q"),
)
_uniform = _make_derivation_factory("t ~ Pareto(shape=a, scale=m); x[1..n] ~ Uniform(0, t)", "t^(-a-n-1)", ("M", "oo"))
_geometric = _make_derivation_factory(
    "t ~ Beta(a, b); x ~ Geometric(t, start=0)",
    "t^a*(1-t)^(b+x-1)",
    _UNIT,
    ("Beta('T', a, b)", "Geometric('X', T)", "x+1"),
)
_gamma = _make_derivation_factory(
    "t ~ Gamma(a, rate=b); x[1..n] ~ Gamma(k, rate=t)",
    "t^(a+n*k-1)*exp(-(b+S)*t)",
    _POSITIVE,
    ("Gamma('T', a, 1/b)", "Gamma('X', n*k, 1/T)", "S"),
)
_rayleigh = _make_derivation_factory(
    "t ~ density(1/t, 0, oo); x[1..n] ~ Rayleigh(t)", "t^(-2*n-1)*exp(-Q/(2*t^2))", _POSITIVE
)
_jeffreys = _make_derivation_factory("t ~ Jeffreys; x[1..n] ~ Poisson(t)", "t^(S-1/2)*exp(-n*t)", _POSITIVE)
_half_line = _make_derivation_factory("t ~ Flat(0, oo); x ~ N(t, s^2)", "exp(-(x-t)^2/(2*s^2))", _POSITIVE)
_mixture = _make_derivation_factory(
    "t ~ Mixture({Exponential(rate=a): w, Exponential(rate=b): 1-w}); x ~ Poisson(t)",
    "t^x*(w*a*exp(-(a+1)*t)+(1-w)*b*exp(-(b+1)*t))",
    _POSITIVE,
)
_bessel = _make_derivation_factory(
    "t ~ Gamma(a, rate=b); x ~ Exponential(scale=t)",
    "t^(a-2)*exp(-b*t-x/t)",
    _POSITIVE,
    ("Gamma('T', a, 1/b)", "Exponential('X', 1/T)", "x"),
)
_scale_marginal = _make_derivation_factory(
    "t ~ Gamma(a, rate=b); x ~ Exponential(rate=t)", "t^a*exp(-(b+x)*t)", _POSITIVE
)
# In a risk the kernel is the density of the statistic, and the parameter is called u.
_exponential_risk = _make_derivation_factory(
    "u ~ InverseGamma(a, scale=b); x[1..n] ~ Exponential(scale=u)",
    "t^(n-1)*exp(-t/u)",
    _POSITIVE,
    ("Gamma('T', n, u)", "", ""),
)
_normal_risk = _make_derivation_factory(
    "u ~ N(0, h^2); x ~ N(u, s^2)", "exp(-(t-u)^2/(2*s^2))", _REAL, ("Normal('T', u, s)", "", "")
)
_uniform_risk = _make_derivation_factory("u ~ Pareto(shape=a, scale=w); x[1..n] ~ Uniform(0, u)", "t^(n-1)", ("0", "u"))

DERIVATIONS = [
    _binomial("Beta-Binomial mean", "E(t)"),
    _binomial("Beta-Binomial variance", "E(t^2)-E(t)^2", find="posterior_variance"),
    _binomial("Beta-Binomial, weighted loss", "E(1/(1-t))/E(1/(t*(1-t)))", loss="(t-d)^2/(t*(1-t))"),
    _binomial("Beta-Binomial odds", "E(t/(1-t))", target="t/(1-t)"),
    _binomial("Beta-Binomial mode", "mode", loss="zero_one"),
    _poisson("Gamma-Poisson mean", "E(t)"),
    _poisson("Gamma-Poisson, LINEX", "-log(E(exp(-c*t)))/c", loss="linex(c)"),
    _poisson("Gamma-Poisson, Stein", "1/E(1/t)", loss="stein"),
    _poisson("Gamma-Poisson chance of 0", "E(exp(-t))", target="exp(-t)"),
    _poisson("Gamma-Poisson, squared log", "exp(E(log(t)))", loss="squared_log"),
    _poisson("Gamma-Poisson mode", "mode", loss="zero_one"),
    _exponential("Gamma-Exponential mean life", "E(1/t)", target="1/t"),
    _exponential("Gamma-Exponential, entropy", "E(t^(-c))^(-1/c)", loss="entropy(c)"),
    _exponential("Gamma-Exponential, precautionary", "sqrt(E(t^2))", loss="precautionary"),
    _exponential("Gamma-Exponential posterior risk", "E(t^2)-E(t)^2", find="posterior_risk"),
    _normal("Normal-Normal mean", "E(t)"),
    _normal("Normal-Normal, LINEX", "-log(E(exp(-c*t)))/c", loss="linex(c)"),
    _normal_sample("Normal sample mean", "E(t)"),
    _normal_sample("Normal sample, squared target", "E(t^2)", target="t^2"),
    _variance("Normal variance", "E(t)"),
    _variance("Normal variance, relative loss", "E(1/t)/E(1/t^2)", loss="relative"),
    _variance("Normal standard deviation", "E(sqrt(t))", target="sqrt(t)"),
    _uniform("Pareto-Uniform mean", "E(t)"),
    _uniform("Pareto-Uniform, Stein", "1/E(1/t)", loss="stein"),
    _geometric("Beta-Geometric mean", "E(t)"),
    _gamma("Gamma rate, relative loss", "E(1/t)/E(1/t^2)", loss="relative"),
    _rayleigh("Rayleigh scale", "E(t)"),
    _jeffreys("Jeffreys-Poisson mean", "E(t)"),
    _half_line("Positive normal mean", "E(t)"),
    _mixture("Mixture-Poisson mean", "E(t)"),
    _bessel("Gamma prior on a scale", "E(t)"),
    _scale_marginal("Gamma-Exponential marginal", "Z*b^a/gamma(a)", find="marginal"),
    _exponential_risk("Risk of a scaled sum", "E((c*t-u)^2)", find="risk", rule="c*sum(x)"),
    _normal_risk("Risk of shrinkage", "E((c*t-u)^2)", find="risk", rule="c*x"),
    _uniform_risk("Risk of the maximum", "E((t-u)^2)", find="risk", rule="max(x)"),
]
