"""Special forms: functions that receive syntax nodes, since their arguments may be conditions, samples or variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sympy as sp

from bayes_sym.expressions import functions
from bayes_sym.parsing.expressions import binding_operators, conditions
from bayes_sym.parsing.expressions.protocols import BuilderProtocol
from bayes_sym.parsing.syntax.syntax_tree import FactorStack, Node, ScriptedNode
from bayes_sym.parsing.syntax.token_aliases import make_word_set

SpecialForm = Callable[["BuilderProtocol", Node, Sequence[Node]], sp.Expr]
SEARCH_OPERATORS = {
    "root": functions.Root,
    "argmin": functions.ArgMin,
    "argmax": functions.ArgMax,
    "sup": functions.MaxValue,
}


def consume_search_operator(builder: BuilderProtocol, head: ScriptedNode, stack: FactorStack) -> sp.Expr:
    """Pop and build a root or optimum over a range, such as `argmax_{0 ≤ θ ≤ 1} f` or `root_{θ ≥ 0} {f = 0}`."""
    subscript = (head.subscript or head.base).unbraced
    parts = subscript.parts if subscript.kind == "chain" else (subscript,)
    name = parts[2 if len(parts) == 5 else 0].name
    directions = "".join(sign.text[0] for sign in parts[1::2])
    if not name or directions not in ("", "<", ">", "<<", ">>"):
        raise builder.make_error("This range is not read; write it as in 0 <= theta <= 1.", subscript)
    stack.pop()
    with binding_operators.bind_variable(builder, head.base, name) as variable:
        sides = stack[-1].parts[0].equation_sides if head.base.text == "root" and stack[-1].kind == "group" else None
        if sides:
            stack.pop()
        formula = (
            builder.build_expr(sides[0]) - builder.build_expr(sides[1]) if sides else builder.consume_product(stack)
        )
    match directions:
        case "<<":
            bounds = builder.build_expr(parts[0]), builder.build_expr(parts[4])
        case ">>":
            bounds = builder.build_expr(parts[4]), builder.build_expr(parts[0])
        case "<":
            bounds = -sp.oo, builder.build_expr(parts[2])
        case ">":
            bounds = builder.build_expr(parts[2]), sp.oo
        case _:
            bounds = builder.scope.ranges.get(variable, (-sp.oo, sp.oo))
    return SEARCH_OPERATORS[head.base.text](formula, variable, *bounds)


def _build_piecewise(builder: BuilderProtocol, head: Node, arguments: Sequence[Node]) -> sp.Expr:
    pairs = [argument.parts[0].items if argument.kind == "group" else () for argument in arguments]
    if any(len(pair) != 2 for pair in pairs):
        raise builder.make_error("Piecewise takes pairs; write Piecewise((value, condition), (value, True)).", head)
    return conditions.make_unevaluated_piecewise(
        [(builder.build_expr(value), builder.build_condition(condition)) for value, condition in pairs]
    )


def _build_if_else(builder: BuilderProtocol, head: Node, arguments: Sequence[Node]) -> sp.Expr:
    if len(arguments) != 3:
        raise builder.make_error(f"Write {head.text}(condition, value, other value).", head)
    condition, value, other = arguments
    return conditions.make_unevaluated_piecewise(
        [(builder.build_expr(value), builder.build_condition(condition)), (builder.build_expr(other), sp.true)]
    )


def _make_sample_form(constructor: Callable[[sp.IndexedBase, sp.Expr], sp.Expr]) -> SpecialForm:
    """Return a special form that calls `constructor(sample, size)`; the size is an optional second argument."""

    def build_call(builder: BuilderProtocol, head: Node, arguments: Sequence[Node]) -> sp.Expr:
        sample = builder.scope.samples.get(arguments[0].name or "")
        if sample is None or len(arguments) > 2:
            raise builder.make_error(
                f"{head.text} takes a sample; give it one, such as x after x[1..n] ~ ….", arguments[0]
            )
        return constructor(sample, builder.build_expr(arguments[1]) if arguments[1:] else builder.scope.sizes[sample])

    return build_call


def _build_implicit_function(builder: BuilderProtocol, head: Node, arguments: Sequence[Node]) -> sp.Expr:
    """Build `Root`, `ArgMin` or a similar function from the arguments (formula, variable, lo, hi)."""
    if len(arguments) != 4 or not (name := arguments[1].name):
        raise builder.make_error(f"Write {head.text}(formula, variable, lo, hi).", head)
    with binding_operators.bind_variable(builder, head, name) as variable:
        formula = builder.build_expr(arguments[0])
    return getattr(functions, head.text)(formula, variable, *map(builder.build_expr, arguments[2:]))


def build_semicolon_hypergeometric(builder: BuilderProtocol, inside: Node) -> sp.Expr:
    """Build the hypergeometric function whose arguments `a, b; c; z` are in `inside`."""
    if inside.parts[0].kind != "given":
        raise builder.make_error("Write the hypergeometric function as 2F1(a, b; c; z).", inside)
    upper, lower = ([builder.build_expr(item) for item in side.items] for side in inside.parts[0].parts)
    return sp.hyper(upper, lower, builder.build_expr(inside.parts[1]))


def _build_hypergeometric(builder: BuilderProtocol, head: Node, arguments: Sequence[Node]) -> sp.Expr:
    if len(arguments) != 3 or any(argument.kind != "group" for argument in arguments[:2]):
        raise builder.make_error("Write hyper((a, b), (c), z).", head)
    upper, lower = ([builder.build_expr(item) for item in argument.parts[0].items] for argument in arguments[:2])
    return sp.hyper(upper, lower, builder.build_expr(arguments[2]))


SPECIAL_FORMS: dict[str, SpecialForm] = {
    **dict.fromkeys(make_word_set("max min Max Min pmax pmin maximum minimum"), binding_operators.build_extremum),
    **dict.fromkeys(
        make_word_set("sum Sum prod Product product mean average Integral integrate"),
        binding_operators.build_operator_call,
    ),
    **dict.fromkeys(("Root", "ArgMin", "ArgMax", "IntegerArgMin", "IntegerArgMax"), _build_implicit_function),
    **dict.fromkeys(("ShortestFrom", "ShortestTo"), _build_implicit_function),
    **dict.fromkeys(("len", "length"), _make_sample_form(lambda _, size: size)),
    **dict.fromkeys(("ifelse", "where"), _build_if_else),
    "Piecewise": _build_piecewise,
    "SampleMax": _make_sample_form(functions.SampleMax),
    "SampleMin": _make_sample_form(functions.SampleMin),
    "hyper": _build_hypergeometric,
}
