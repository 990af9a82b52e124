"""Splits text into lexemes with source positions."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from bayes_sym.distributions.families import R_CONSTRUCTORS, SCIPY_CONSTRUCTORS
from bayes_sym.errors import NotationError
from bayes_sym.parsing import input_limits
from bayes_sym.parsing.syntax.token_aliases import (
    ACCENTS,
    HOMOGLYPHS,
    SCIPY_METHODS,
    SUBSCRIPTS,
    SUPERSCRIPTS,
    TERMINALS,
)


class Token(NamedTuple):
    """A lexeme, whose `type` is lowercase, or a terminal of the grammar, whose `type` is uppercase."""

    type: str
    text: str
    start: int
    end: int


_COMBINING_MARKS = "".join(ACCENTS)
_MULTICHARACTER_OPERATORS = sorted(
    (s for s in TERMINALS if len(s) > 1 and s[0] != "\\" and not s.isalpha()), key=len, reverse=True
)
SCIPY_MODULE = r"(?:scipy\.stats|stats|st|ss|sps)\."
SCIPY_FAMILY, SCIPY_METHOD = "|".join(SCIPY_CONSTRUCTORS), "|".join(SCIPY_METHODS)
_R_FUNCTION = (
    rf"[dpq](?:{'|'.join(R_CONSTRUCTORS.keys() - {'t', 'exp'})}|(?:t|exp)(?=\((?:[^()]|\([^()]*\)){{1,200}},))"
)
"""Matches R's name for a distribution function. Without a second argument, `dt(…)` and `pexp(…)` are products."""
_LEXEME = re.compile(
    rf"""(?P<space>[^\S\n]+)
    |(?P<accented>[^\W\d_][{_COMBINING_MARKS}])
    |(?:{SCIPY_MODULE})?(?P<scipy>(?:{SCIPY_FAMILY})\.(?:{SCIPY_METHOD}))(?=\((?!\)))
    |(?P<r_name>{_R_FUNCTION}(?=\()|lower\.tail|log\.p(?=\ ?=))
    |(?:(?:np|numpy|math|sp|sympy|scipy\.special|special)\.)?(?P<word>[A-Za-z](?:[A-Za-z0-9](?![{_COMBINING_MARKS}]))*)
    |(?P<number>(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<command>\\(?:(?:operatorname|tag|[hv]space|(?:sub)?section|DeclareMathOperator|\\)\*|[A-Za-z]+|.))
    |(?P<superscript>[{"".join(SUPERSCRIPTS)}]+)
    |(?P<subscript>[{"".join(SUBSCRIPTS)}]+)
    |(?P<sign>!(?===?\s)(?<=\S!)|<(?=-\S)|{"|".join(map(re.escape, _MULTICHARACTER_OPERATORS))}|.)""",
    re.VERBOSE | re.DOTALL,
)


def scan_lexemes(text: str) -> list[Token]:
    """Return the lexemes of `text`, without spaces."""
    if len(text) > input_limits.MAX_CHARACTERS:
        raise NotationError(f"The text has {len(text):,} characters; keep it under {input_limits.MAX_CHARACTERS:,}.")
    normalized = text if text.isascii() else "".join(map(_normalize_character, text.translate(HOMOGLYPHS)))
    return [
        Token(match.lastgroup or "", match[match.lastgroup or 0], *match.span())
        for match in _LEXEME.finditer(normalized)
        if match.lastgroup != "space"
    ]


def _normalize_character(character: str) -> str:
    """Map a bold, italic or full-width `character` to one regular character, which preserves source positions."""
    if character in TERMINALS or character in SUPERSCRIPTS or character in SUBSCRIPTS:
        return character
    normalized = unicodedata.normalize("NFKC", character)
    return normalized if len(normalized) == 1 else character


def pop_tex_argument(pending: list[Token]) -> list[Token]:
    """Pop one TeX argument from the reversed list `pending`: a group with its braces, or a single character."""
    if not pending:
        return []
    first = pending.pop()
    if first.type in ("word", "number") and len(first.text) > 1:
        rest = [t._replace(start=first.start + 1, end=first.end) for t in scan_lexemes(first.text[1:])]
        pending.extend(reversed(rest))
        return [first._replace(text=first.text[0], end=first.start + 1)]
    argument, depth = [first], int(first.text == "{")
    while depth and pending:
        argument.append(pending.pop())
        depth += (argument[-1].text == "{") - (argument[-1].text == "}")
    return argument


def strip_braces(argument: list[Token]) -> list[Token]:
    return argument[1:-1] if argument and argument[0].text == "{" and argument[-1].text == "}" else argument
