"""Equivalent input forms of one problem."""

import re
from typing import Any

import sympy as sp

import bayes_sym
from benchmarks.fresh.problems import Case, n, theta, x


def _rewrite_density(density: sp.Expr, input_form: str) -> sp.Expr:
    if input_form == "exp-log":
        powers = [p for p in sp.Mul.make_args(density) if p.is_Pow and p.has(theta) and not p.exp.is_number]
        rest = sp.Mul(*(factor for factor in sp.Mul.make_args(density) if factor not in powers))
        return rest * sp.exp(sp.Add(*(power.exp * sp.log(power.base) for power in powers)))
    if input_form == "expanded":
        density = density.replace(sp.exp, lambda exponent: sp.exp(sp.expand(exponent)))
        return sp.expand(density) if density.is_polynomial(theta) else density
    return density


def _get_exact_constants(case: Case) -> dict[sp.Symbol, sp.Rational]:
    return {symbol: sp.Rational(str(value)) for symbol, value in case.fixed.items()}


def _substitute_constants(case: Case, text: str) -> str:
    numbers = {symbol.name: str(value) if value.is_Integer and value >= 0 else f"({value})"
               for symbol, value in _get_exact_constants(case).items()}  # fmt: skip
    return re.sub(r"\b\w+\b(?!=)", lambda word: numbers.get(word[0], word[0]), text)


def _has_single_density_prior(case: Case) -> bool:
    return len(case.prior.parts) == 1 and not case.prior.text.startswith(("Truncated", "Jeffreys"))


def _format_model(case: Case) -> str:
    part, observed = case.prior.parts[0], case.likelihood.distribution
    prior, data = case.prior.text, observed.text
    if case.input_form != "named":
        kind = "mass" if observed.family.is_discrete else "density"
        data = "{}({}, {}, {})".format(kind, _rewrite_density(observed.density(x), case.input_form), *observed.support)
        if _has_single_density_prior(case):
            prior = f"density({_rewrite_density(part.density, case.input_form)}, {part.lo}, {part.hi})"
    return f"theta ~ {prior}; {'x[1..n]' if case.is_sample else 'x'} ~ {data}"


def to_sheet_entry(case: Case) -> dict[str, str]:
    """Return the problem as an entry of a problem sheet."""
    entries = {"model": _format_model(case), "find": case.find}
    if case.is_loss_formula:
        entries["loss"] = str(case.loss_formula)
    elif case.loss != "squared":
        entries["loss"] = f"weighted({case.weight})" if case.loss == "weighted" else case.loss
    if case.target != theta:
        entries["target"] = str(case.target)
    if case.rule is not None:
        entries["rule"] = str(case.rule.xreplace({x: sp.Symbol("sum(x)")} if case.is_sample else {}))
    if case.find == "probability":
        entries["event"] = "theta > t"
    return {key: _substitute_constants(case, text) for key, text in entries.items()}


def build_problem(case: Case) -> Any:
    entries = to_sheet_entry(case)
    if case.input_form == "sympy" and _has_single_density_prior(case):
        part, observed, numbers = case.prior.parts[0], case.likelihood.distribution, _get_exact_constants(case)
        density = observed.density(x).xreplace(numbers)
        bounds = [bound.xreplace(numbers) for bound in observed.support]
        entries["model"] = bayes_sym.Model(
            prior=part.density.xreplace(numbers),
            parameter=(theta, part.lo.xreplace(numbers), part.hi.xreplace(numbers)),
            likelihood=(bayes_sym.Mass if observed.family.is_discrete else bayes_sym.Density)(density, x, *bounds),
            data=x,
            size=n if case.is_sample else None,
        )
    return bayes_sym.Problem(**entries)
