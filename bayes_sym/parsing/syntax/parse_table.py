"""The LALR table of `grammar.lark`, stored as JSON because Lark takes a tenth of a command's time to compute it.

After a change to the grammar, `python -m bayes_sym.parsing.syntax.parse_table` rewrites the file.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, TypedDict

TABLE_PATH = Path(__file__).with_name("parse_table.json")


class ParseTable(TypedDict):
    final_state: int
    productions: list[tuple[str, int, str, bool]]
    """The nonterminal, the number of symbols, the node kind, and whether a single child replaces the node."""
    states: list[dict[str, int]]
    """Maps each symbol to the next state k or, for a reduction by production k, to ~k. State 0 is the initial one."""


@cache
def load_parse_table() -> ParseTable:
    return json.loads(TABLE_PATH.read_text(encoding="utf-8"))


def generate_table_text() -> str:
    """Return the contents of `TABLE_PATH` for the present grammar. This needs Lark, which the `test` extra installs."""
    from lark import Lark

    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    table = Lark(grammar, parser="lalr", lexer="basic").parse_interactive("").parser_state.parse_conf.parse_table
    # Lark's numbering differs between runs, so states and rules are numbered in breadth-first order.
    order: list[Any] = [table.start_states["start"]]
    rules: list[Any] = []
    states = []
    for state in order:
        actions = {}
        for symbol, (_, target) in sorted(table.states[state].items()):
            targets = order if isinstance(target, int) else rules
            if target not in targets:
                targets.append(target)
            actions[symbol] = order.index(target) if targets is order else ~rules.index(target)
        states.append(actions)
    productions = [
        (rule.origin.name, len(rule.expansion), rule.alias or rule.origin.name, rule.options.expand1 and not rule.alias)
        for rule in rules
    ]
    production_lines, state_lines = (",\n".join(map(json.dumps, rows)) for rows in (productions, states))
    final_state = order.index(table.end_states["start"])
    return f'{{"final_state": {final_state},\n"productions": [\n{production_lines}],\n"states": [\n{state_lines}]}}\n'


if __name__ == "__main__":
    TABLE_PATH.write_text(generate_table_text(), encoding="utf-8")
