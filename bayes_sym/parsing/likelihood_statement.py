"""Parses `likelihood formula`, the likelihood of all the data, as a `~` statement of one data variable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bayes_sym.models.dependencies import generate_data_names
from bayes_sym.parsing.syntax.lexer import Token


def expand_likelihood_rows(rows: Sequence[list[Token]]) -> Iterator[list[Token]]:
    """Yield `rows`, with each `likelihood f` rewritten as `data ~ likelihood(f)`."""
    names = generate_data_names({token.text for row in rows for token in row})
    for row in rows:
        keyword, *formula = row
        if keyword.text.lower() != "likelihood" or not formula or any(token.type == "_TILDE" for token in formula):
            yield row
            continue
        opening = [("WORD", next(names)), ("_TILDE", "~"), ("WORD", "likelihood"), ("OPEN", "(")]
        formula = formula[formula[0].text in ("=", "∝", ":") :]
        yield [
            *(Token(*pair, keyword.start, keyword.end) for pair in opening),
            *formula,
            row[-1]._replace(type="CLOSE", text=")"),
        ]
