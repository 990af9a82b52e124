"""Rewrites `a < θ < b`, `θ ∈ [a, b]`, `P(a < θ < b | x) = 0.95` and "between a and b" as the pair `(a, b)`."""

from __future__ import annotations

from itertools import pairwise, takewhile

from bayes_sym.homework.answer_key import AnswerKey
from bayes_sym.homework.parsing.rows import (
    CHAIN_RELATIONS,
    SEPARATOR_TYPES,
    SPACING_TYPES,
    Tokens,
    has_top_level,
    is_chain_relation,
    is_list_start,
    split_segments,
)
from bayes_sym.parsing.expressions.functions import parse_number
from bayes_sym.parsing.syntax.lexer import Token

_TRAILING_TYPES = ("NEWLINE", "ROW", "STOP", "MATH", "GAP")
_STATEMENT_SEPARATORS = {*SEPARATOR_TYPES, "NEWLINE", "ROW", "ENVIRONMENT"} - {"_AND", "_COMMA", "GAP", "MATH"}


def rewrite_final_interval(tokens: Tokens, key: AnswerKey) -> Tokens:
    """Return `tokens` with the last statement of an interval rewritten as a pair.

    One that does not end the answer may be a support, so it must have decimals.
    """
    tokens = _rewrite_semicolons(tokens)
    end = len(tokens) - len(list(takewhile(lambda token: token.type in _TRAILING_TYPES, reversed(tokens))))
    levels = (k for k in range(max(end - 6, 0), end) if tokens[k].type == "PROSE" and tokens[k].text.startswith("with"))
    end = next(levels, end)  # "with probability 0.9"
    statements = split_segments(tokens[:end], lambda token: token.type in _STATEMENT_SEPARATORS)
    if rewritten := _rewrite_statement(tokens[: end - len(statements[-1])], statements[-1], key):
        return rewritten
    for statement in reversed(statements[:-1]):
        start = tokens.index(statement[0]) if sum(map(_is_decimal, statement)) > 1 else None
        if start is not None and (rewritten := _rewrite_statement(tokens[:start], statement, key)):
            return [*rewritten, *tokens[start + len(statement) :]]
    return tokens


def _is_decimal(token: Token) -> bool:
    return token.type == "NUMBER" and "." in token.text


def _rewrite_semicolons(tokens: Tokens) -> Tokens:
    """Return `tokens` with the semicolon between two numbers, as in [0.1; 0.9], as a comma."""
    result = list(tokens)
    for position, (before, token) in enumerate(pairwise(tokens), 1):
        types = [later.type for later in tokens[position + 1 : position + 4] if later.type != "SIGN"]
        if token.type == "SEMICOLON" and before.type == "NUMBER" and types[:2] == ["NUMBER", "CLOSE"]:
            result[position] = token._replace(type="_COMMA", text=",")
    return result


def _rewrite_statement(before: Tokens, statement: Tokens, key: AnswerKey) -> Tokens:
    """Return `before` and then `statement` as a pair; nothing if it is no interval, or `before` has one."""
    if _contains_interval(before):
        return []
    statement = [token for token in statement if token.type not in SPACING_TYPES]
    statement = statement[:-1] if statement and statement[-1].type == "_COMMA" else statement
    if before and before[-1].text.endswith("between"):
        bounds = split_segments(statement, lambda token: token.type == "_AND")
    else:
        bounds = _split_printed_pair(statement) or _extract_bounds(_extract_event(statement, key) or statement, key)
    if len(bounds) != 2 or not all(bounds) or any(has_top_level(item, (*CHAIN_RELATIONS, ",")) for item in bounds):
        return []
    start, middle, stop = bounds[0][0].start, bounds[0][-1].end, bounds[1][-1].end
    opening = [Token("_COLON", ":", start, start)] if before else []
    interval = [Token("OPEN", "(", start, start), *bounds[0], Token("_COMMA", ",", middle, middle), *bounds[1]]
    return [*before, *opening, *interval, Token("CLOSE", ")", stop, stop)]


def _split_printed_pair(tokens: Tokens) -> list[Tokens]:
    """Return the two numbers in `tokens` if only a space separates them, as R prints a vector; else an empty list."""
    first = next((position for position, token in enumerate(tokens, 1) if token.type == "NUMBER"), 0)
    bounds = [tokens[:first], tokens[first:]]
    shapes = ([token.text if token.type == "SIGN" else token.type for token in bound] for bound in bounds)
    is_pair = all(shape in (["NUMBER"], ["-", "NUMBER"]) for shape in shapes)
    return bounds if is_pair and bounds[0][-1].end < bounds[1][0].start >= bounds[1][-1].start - 1 else []


def _contains_interval(tokens: Tokens) -> bool:
    """Return whether `tokens` contains `m ± s`, or a pair that is neither a support nor a distribution's arguments."""
    for position, token in enumerate(tokens):
        previous = tokens[position - 1] if position else token._replace(type="", text="")
        is_support = previous.text.rpartition(" ")[2] in ("in", "on")
        is_free = previous.type not in ("WORD", "CLOSE", "_UNDER") and not is_support
        if token.text in ("(", "[") and is_free and is_list_start(tokens, position):
            return True
    return any(token.text == "±" for token in tokens)


def _extract_event(tokens: Tokens, key: AnswerKey) -> Tokens:
    """Return the event of `P(event | x) = level` if the level and the data match the problem, else an empty list.

    A 1 among the data is always accepted, since it may be the subscript of x₁.
    """
    head, *values = split_segments(tokens, is_chain_relation)
    is_probability = [token.text for token in head[:2]] in (["P", "("], ["Pr", "("]) and head[-1].type == "CLOSE"
    if not is_probability or [[token.type for token in segment] for segment in values] != [["NUMBER"]]:
        return []
    event = list(takewhile(lambda token: token.type != "BAR", head[2:-1]))
    numbers = {parse_number(token.text) for token in head[2 + len(event) :] if token.type == "NUMBER"}
    observed = key.model.observed
    observations = observed.scalars | observed.entries | observed.constants
    observed_values = set(map(abs, observations.values()))
    return (
        event
        if parse_number(values[0][0].text) in key.solution.quantity.arguments and numbers <= observed_values | {1}
        else []
    )


def _extract_bounds(tokens: Tokens, key: AnswerKey) -> list[Tokens]:
    """Return the tokens of the two bounds in `a < θ < b` or `θ ∈ [a, b]`, or an empty list."""
    parts = split_segments(tokens, lambda token: token.text in ("<", "<=", "in"))
    subject = parts[len(parts) == 3]
    if len(subject) != 1 or key.scope.lookup_name(subject[0].text) != key.solution.quantity.subject:
        return []
    if len(parts) == 2 and has_top_level(tokens, ("in",)):
        return split_segments(parts[1][1:-1], lambda token: token.type == "_COMMA")
    return parts[::2] if len(parts) == 3 else []
