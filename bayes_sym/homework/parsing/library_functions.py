"""Symbolic equivalents of R, NumPy and SciPy functions, with each library's parameters. No input is executed."""

from __future__ import annotations

from collections.abc import Callable

import sympy as sp
from sympy import S

from bayes_sym.parsing.expressions import binding_operators, functions
from bayes_sym.parsing.expressions.builder import ExpressionBuilder
from bayes_sym.parsing.expressions.cumulative import call_function
from bayes_sym.parsing.expressions.library_calls import (
    DistributionCall,
    bind_arguments,
    get_keyword,
    is_distribution_function,
)
from bayes_sym.parsing.syntax.syntax_tree import Node
from bayes_sym.parsing.syntax.token_aliases import make_word_set

Formula = Callable[..., sp.Expr]


_SCALAR_FUNCTIONS: dict[tuple[str, int], Formula] = {
    **{(name, 1): lambda z: z for name in make_word_set("float float64 as.numeric")},
    **{(name, 2): lambda p, q: p / q for name in make_word_set("Fraction Rational divide")},
    ("square", 1): lambda z: functions.power(z, S(2)),
    ("expm1", 1): lambda z: call_function("exp", z) - 1,
    ("ndtr", 1): lambda z: call_function("pnorm", z),
    ("ndtri", 1): lambda q: call_function("qnorm", q),
    ("betainc", 3): lambda a, b, x: call_function("pbeta", x, a, b),
    ("betaincinv", 3): lambda a, b, q: call_function("qbeta", q, a, b),
    ("gammainc", 2): lambda a, x: call_function("pgamma", x, a),
    ("gammaincc", 2): lambda a, x: 1 - call_function("pgamma", x, a),
    ("gammaincinv", 2): lambda a, q: call_function("qgamma", q, a),
}


def evaluate_library_call(builder: ExpressionBuilder, name: str, inside: Node) -> sp.Basic | None:
    """Return the value of `name(inside)`, or None if it is not a library function or is a frozen distribution."""
    items = inside.items
    if formula := _SCALAR_FUNCTIONS.get((name, len(items))):
        return formula(*map(builder.build_expr, items))
    if name in ("dot", "inner", "crossprod") and len(items) in (1, 2):
        return binding_operators.reduce_over_sample(
            builder, inside, sp.Sum, lambda: builder.build_expr(items[0]) * builder.build_expr(items[-1])
        )
    if name in ("np.var", "np.std"):
        arguments = bind_arguments(builder, name, inside, ["a", "ddof"] if get_keyword(inside.items[-1]) else ["a"])
        ddof = builder.build_expr(arguments["ddof"]) if "ddof" in arguments else S.Zero
        variance = build_sample_variance(builder, arguments.get("a", inside), ddof)
        return variance if name == "np.var" else sp.sqrt(variance)
    call = DistributionCall(builder, name, inside) if is_distribution_function(name, inside) else None
    return call.evaluate_call() if call and call.method else None


def build_sample_variance(builder: ExpressionBuilder, node: Node, ddof: sp.Expr) -> sp.Expr:
    """Return the variance of the sample `node` with the divisor n − `ddof`; R always uses n − 1."""
    sample = builder.scope.samples.get(node.name or "")
    if sample is None:
        raise builder.make_error("A sample's name is expected here; write the variance with sums.", node)
    mean = binding_operators.reduce_over_sample(builder, node, sp.Sum, lambda: builder.build_expr(node), average=True)
    squares = binding_operators.reduce_over_sample(
        builder, node, sp.Sum, lambda: (builder.build_expr(node) - mean) ** 2
    )
    return squares / (builder.scope.sizes[sample] - ddof)


def is_density_call(name: str, inside: Node) -> bool:
    """Return whether a call that satisfies `is_distribution_function` denotes the distribution or its density."""
    if name.startswith("stats."):
        return name.split(".")[2:] in ([], ["pdf"], ["pmf"])
    return name[0] == "d" and not any(get_keyword(item) == "log" or item.text in ("TRUE", "T") for item in inside.items)
