from pathlib import Path

import pytest

import bayes_sym as bs
from bayes_sym.parsing.problem_sheets import read_sheet

SHEET = Path(__file__).with_name("stored-sheet.toml")


def test_stored_sheet_results_are_unchanged():
    results = [bs.Problem(**problem.table).solve() for problem in read_sheet(SHEET).problems]
    assert [result.evaluate(a=2, b=5, n=10, x=10) for result in results] == pytest.approx(
        [13 / 18, 12 * 13 / (17 * 18), 1 / 60 - 1 / 72, 2**-11, 3 / 4]
    )


def test_stored_sheet_loads_completely():
    document = bs.notes(SHEET)
    assert not document.failures
    for part in ("Bayes estimation", "Week 3", "A coin shows", r"\alpha_0", "tikzpicture", "Stein"):
        assert part in document.latex()
