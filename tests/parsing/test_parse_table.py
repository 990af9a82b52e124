"""The stored parse table is that of the grammar."""

from bayes_sym.parsing.syntax.parse_table import TABLE_PATH, generate_table_text


def test_stored_table_is_current():
    assert TABLE_PATH.read_text(encoding="utf-8") == generate_table_text()
