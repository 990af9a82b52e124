"""State a problem to bayes_sym, as text or as SymPy objects, and print Python source that reproduces the call."""

from typing import Any, NamedTuple

import sympy as sp
from sympy.printing.str import StrPrinter

import bayes_sym
from benchmarks.fresh.combined import catalog
from benchmarks.fresh.combined.catalog import CONSTANTS, latent
from benchmarks.fresh.combined.distributions import VARIABLE, Call, Values
from benchmarks.fresh.combined.generator import Problem, bound
from benchmarks.fresh.combined.losses import JumpLoss
from benchmarks.fresh.problems import t, theta, x, x_new

y, second_latent, index = sp.symbols("y v i")
UNIT_COUNT = 2
"""The length of a list of parameters."""
_POSITIVE_CONSTANTS = [s for s, each in CONSTANTS.items() if min(each.ordinary_values + each.extreme_values) > 0]
_ASSUMED_POSITIVE = {catalog.cost, catalog.width, catalog.lo, catalog.hi, catalog.x_min, catalog.x_max, catalog.atom}


class Statement(NamedTuple):
    variable: sp.Symbol
    call: Call
    size: int | None = None


class _NotationPrinter(StrPrinter):
    def _print_Relational(self, relation: sp.Rel) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"


def _map_formulas(node: Any, transform: Any) -> Any:
    if isinstance(node, sp.Basic):
        return transform(node)
    if isinstance(node, dict):
        return dict(_map_formulas(item, transform) for item in node.items())
    if isinstance(node, tuple | list):
        children = [_map_formulas(child, transform) for child in node]
        return type(node)(*children) if isinstance(node, Call | Statement) else type(node)(children)
    return node


def _substitute(node: Any, replacements: dict[sp.Basic, sp.Basic]) -> Any:
    return _map_formulas(node, lambda formula: formula.xreplace(replacements))


def _format_node(node: Any, as_python: bool) -> str:
    """Return a call or one of its arguments in the model notation, or as Python source."""
    if isinstance(node, Call):
        if node.arguments is None or (node == Call("Flat") and not as_python):
            return node.name
        if node.name == "Density" and not as_python:
            return _format_node(Call("density", (node.arguments[0], *node.arguments[2:])), as_python)
        keywords = [f"{name}={_format_node(value, as_python)}" for name, value in node.keywords]
        return f"{node.name}({', '.join([*(_format_node(each, as_python) for each in node.arguments), *keywords])})"
    if isinstance(node, dict):
        return "{" + ", ".join(": ".join(_format_node(each, as_python) for each in item) for item in node.items()) + "}"
    if isinstance(node, list | tuple):
        return ("[{}]" if isinstance(node, list) else "({})").format(
            ", ".join(_format_node(each, as_python) for each in node)
        )
    if isinstance(node, sp.Basic):
        return sp.sstr(node, sympy_integers=True) if as_python else _NotationPrinter().doprint(node)
    return repr(node)


def _build_object(node: Any) -> Any:
    if isinstance(node, Call):
        constructor = getattr(bayes_sym, node.name)
        if node.arguments is None:
            return constructor
        return constructor(*map(_build_object, node.arguments), **_build_object(dict(node.keywords)))
    if isinstance(node, dict):
        return {_build_object(key): _build_object(value) for key, value in node.items()}
    return node


def _to_exact(value: Any) -> Any:
    return [_to_exact(each) for each in value] if isinstance(value, list) else sp.Rational(str(value))


def _build_statements(problem: Problem) -> tuple[list[Statement], list[Statement]]:
    """Return the statements of the parameters and those of the data."""
    size = UNIT_COUNT if problem.is_parameter_list else problem.sample_size
    parameters = [Statement(theta, problem.prior.to_call(), size if problem.is_parameter_list else None)]
    if problem.hyperprior is not None:
        parent, child = problem.hyperprior
        parameters = [Statement(latent, parent.to_call()), Statement(theta, child.to_call())]
    data, hierarchy = [], problem.likelihood.hierarchy
    variables = [(x, latent, size)] * (size != 0) + [(y, second_latent, None)] * abs(problem.censored_side)
    for variable, parent_variable, count in variables:
        call = problem.likelihood.distribution.to_call()
        if hierarchy is not None:
            parameters.append(Statement(parent_variable, hierarchy.parent.to_call(), count))
            call = _substitute(hierarchy.child.to_call(), {latent: parent_variable})
        data.append(Statement(variable, call, count))
    if problem.is_likelihood_reflected:
        parameters[1:], data = _substitute((parameters[1:], data), {theta: -theta})
    entries = {each.variable: sp.IndexedBase(each.variable.name)[index] for each in parameters if each.size}
    return tuple(
        [
            each._replace(call=_substitute(each.call, entries | {VARIABLE: entries.get(each.variable, each.variable)}))
            for each in group
        ]
        for group in (parameters, data)
    )


def _build_query(problem: Problem) -> dict[str, Any]:
    query: dict[str, Any] = {"find": problem.quantity}
    if problem.quantity in ("cdf", "quantile"):
        query["find"] = Call(problem.quantity, (t if problem.quantity == "cdf" else catalog.q,))
    if isinstance(problem.loss, JumpLoss) or (problem.loss and problem.is_loss_typed):
        query["loss"] = problem.build_loss_formula(
            (lambda condition: sp.Piecewise((1, condition), (0, True)))
            if problem.uses_piecewise
            else bayes_sym.Indicator
        )
    elif problem.loss is not None:
        arguments = {"quantile(q)": (catalog.q,), "linex(c)": (catalog.asymmetry,)}.get(problem.loss)
        query["loss"] = Call(problem.loss.partition("(")[0], arguments)
    has_latent = problem.hyperprior or problem.likelihood.hierarchy
    if problem.quantity == "probability":
        query["event"] = problem.target > t
    elif problem.target != theta or (has_latent and problem.quantity != "marginal"):
        query["target"] = problem.target
    return _substitute(query, {theta: sp.IndexedBase("theta")[index]}) if problem.is_parameter_list else query


def _format_model(problem: Problem, statements: list[Statement], observations: list, assumptions: list) -> str:
    lines = []
    for variable, call, size in statements:
        lines.append(f"{variable}{f'[1..{size}]' if size else ''} ~ {_format_node(call, as_python=False)}")
        if variable == x and problem.observed_count:
            lines[-1] += f" censored after {problem.observed_count}"
        if variable == x and problem.withdrawal_count:
            lines[-1] += f" progressively censored by {problem.withdrawal_count}"
        if variable == x and problem.records:
            lines[-1] += f" {problem.records} records"
    if problem.is_observed:
        lines.append(f"observe x = {_format_node(_to_exact(problem.fixed[x]), as_python=False)}")
    return "; ".join(
        [*lines, *(f"observe {each}" for each in observations), *(f"assume {each}" for each in assumptions)]
    )


def _build_model_call(problem: Problem, statements: tuple, observations: list, assumptions: list) -> Call:
    def get_key(statement: Statement) -> sp.Basic:
        return sp.IndexedBase(statement.variable.name) if statement.size else statement.variable

    parameters, data = statements
    keywords: dict[str, Any] = {
        "prior": {get_key(each): each.call for each in parameters},
        "likelihood": {get_key(each): each.call for each in data},
        "size": data[0].size,
        "censored_after": problem.observed_count,
        "progressively_censored_by": problem.withdrawal_count,
        "records": problem.records,
        "assume": assumptions,
        "observe": observations,
    }
    if problem.is_observed:
        keywords["observe"] = [*observations, (get_key(data[0]), _to_exact(problem.fixed[x]))]
    if len(data) > 1:
        keywords["size"] = {get_key(each): each.size for each in data if each.size}
    elif problem.observed_count or problem.seed % 2:
        keywords |= {"likelihood": data[0].call, "data": get_key(data[0])}
    return Call("Model", (), tuple((name, value) for name, value in keywords.items() if value))


def build_problem_call(problem: Problem) -> Call:
    """Return the call of `bayes_sym.Problem` that states `problem`."""
    numbers = {symbol: _to_exact(value) for symbol, value in problem.fixed.items() if symbol in CONSTANTS}
    statements, query = _substitute((_build_statements(problem), _build_query(problem)), numbers)
    symbolic = [symbol for symbol in problem.get_constants() if symbol not in problem.fixed]
    assumptions = [symbol > 0 for symbol in symbolic if symbol in _ASSUMED_POSITIVE]
    observations = []
    if problem.censored_side:
        observations.append((sp.Ge if problem.censored_side > 0 else sp.Le)(y, _to_exact(problem.fixed[bound])))
    texts = {name: value if isinstance(value, str) else _format_node(value, False) for name, value in query.items()}
    if not problem.uses_sympy:
        model = _format_model(problem, [*statements[0], *statements[1]], observations, assumptions)
        return Call("Problem", (model,), tuple(texts.items()))
    declared = {}
    if problem.uses_assumptions:
        declared = {
            symbol: sp.Symbol(symbol.name, positive=True) for symbol in symbolic if symbol in _POSITIVE_CONSTANTS
        }
        declared[theta] = sp.Symbol("theta", real=True)
        assumptions = []
    query = {name: value if isinstance(value, sp.Basic) else texts[name] for name, value in query.items()}
    model_call = _build_model_call(problem, statements, observations, assumptions)
    return _substitute(Call("Problem", (model_call,), tuple(query.items())), declared)


def solve_problem(problem: Problem) -> bayes_sym.Result:
    return _build_object(build_problem_call(problem)).solve()


def get_arguments(problem: Problem, values: Values) -> dict[str, Any]:
    """Return the keyword arguments of `Result.evaluate`."""
    free = {"posterior": [theta], "predictive": [x_new], "cdf": [t], "probability": [t]}.get(problem.quantity, [])
    symbols = [symbol for symbol in problem.get_constants() if symbol not in problem.fixed] + free
    arguments = {symbol.name: values[symbol] for symbol in symbols}
    if problem.sample_size != 0 and not problem.is_observed:
        arguments["x"] = values[x]
    return arguments


def format_reproduction(problem: Problem, values: Values) -> str:
    """Return Python source whose last statement is an expression for the value that bayes_sym gives."""
    call, leaves = build_problem_call(problem), set()
    _map_formulas(call, lambda formula: leaves.update(formula.atoms(sp.Symbol, sp.IndexedBase)) or formula)
    lists = {leaf.name for leaf in leaves if isinstance(leaf, sp.IndexedBase)}
    lines = ["from sympy import *"] * problem.uses_sympy + ["from bayes_sym import *"]
    lines += [f"{name} = IndexedBase({name!r})" for name in sorted(lists)]
    lines += sorted(f"{leaf.name} = {sp.srepr(leaf)}" for leaf in leaves if leaf.name not in lists)
    arguments = ", ".join(f"{name}={value}" for name, value in get_arguments(problem, values).items())
    return "; ".join([*lines, f"{_format_node(call, as_python=True)}.solve().evaluate({arguments})"])
