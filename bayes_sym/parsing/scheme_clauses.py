"""Parses the clauses after the distribution of a sample, such as `censored at T` and `upper records`."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from bayes_sym.expressions.domain import INDEX
from bayes_sym.models.observation_schemes import CLAUSES, ObservationScheme, build_scheme
from bayes_sym.parsing.expressions.builder import ExpressionBuilder
from bayes_sym.parsing.syntax.lexer import Token
from bayes_sym.parsing.syntax.syntax_tree import Node

_PHRASES = {tuple(clause.split()): clause for clause in CLAUSES}
_PHRASES |= {("or", "at"): "censored at", ("or", "after"): "censored after"}
_FIRST_WORDS = {phrase[0] for phrase in _PHRASES}
_CLAUSE_WORDS = ("censored", "progressively", "records", "rounded")


def mark_clauses(builder: ExpressionBuilder, row: list[Token]) -> list[Token]:
    """Return `row` with the words of each clause after its `~` merged into one SCHEME token."""
    position = next((k + 1 for k, token in enumerate(row) if token.type == "_TILDE"), len(row))
    marked, words = row[:position], [token.text.lower() for token in row]
    while position < len(row):
        token = row[position]
        candidates = _PHRASES if words[position] in _FIRST_WORDS else ()
        phrase = next((each for each in candidates if tuple(words[position : position + len(each)]) == each), None)
        if phrase is None and words[position] in _CLAUSE_WORDS and marked[-1].type == "CLOSE":
            message = f"This clause is not known; write one of: {', '.join(CLAUSES)}."
            raise builder.make_error(message, Node(token.type, token.text, (), token.start, token.end))
        if phrase is not None and marked[-1].type == "_COMMA":
            marked.pop()
        length = len(phrase) if phrase else 1
        marked.append(
            Token("SCHEME", _PHRASES[phrase], token.start, row[position + length - 1].end) if phrase else token
        )
        position += length
    return marked


def parse_schemes(
    builder: ExpressionBuilder, statements: Sequence[Node], let_bindings: Sequence[Node]
) -> dict[Node, ObservationScheme]:
    """Return the scheme of each of the `statements` that has a clause. The `let` names in it are not yet expanded."""
    defined = (let.parts[0] for let in let_bindings if let.parts)
    used_names = {part.name for node in (*statements, *defined) for part in node.iter_nodes() if part.name}
    used_names |= {*builder.scope.names, *builder.scope.samples}
    return {node: _parse_scheme(builder, node.parts[2:], used_names) for node in statements if node.parts[2:]}


def _parse_scheme(builder: ExpressionBuilder, clauses: Sequence[Node], used_names: set[str]) -> ObservationScheme:
    """Return the scheme that the `clauses` nodes state, and add the names that it introduces to `used_names`."""
    arguments: dict[str, tuple[sp.Basic, ...]] = {}
    for node in clauses:
        clause, *values = node.parts
        takes_argument = not clause.text.endswith("records")
        if clause.text in arguments or takes_argument != bool(values):
            expected = "one value" if takes_argument else "no value"
            raise builder.make_error(f"`{clause.text}` is stated once, and takes {expected}; correct it.", node)
        build = builder.build_condition if clause.text == "censored where" else builder.build_formula
        with builder.bind_names({"i": INDEX}, INDEX):
            arguments[clause.text] = tuple(map(build, values))
    with builder.attach_source_position(clauses[0]):
        scheme = build_scheme(arguments, used_names)
    used_names |= {str(parameter) for parameter in scheme.parameters}
    return scheme
