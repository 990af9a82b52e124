"""Answers and solution steps in many input forms; the expected verdicts are in answers.txt."""

from pathlib import Path

import pytest

from bayes_sym import Problem

ANSWERS = Path(__file__).with_name("answers.txt")


def load_cases(path=ANSWERS):
    problem, entries = {}, []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if line.startswith("@"):
            model, *options = line[1:].split("||")
            problem = {"model": model, **dict(option.strip().split("=", 1) for option in options)}
        elif line.startswith("  "):
            entries[-1][2] += "\n" + line[2:]
        elif line and not line.startswith("#"):
            expected, _, text = line.partition(" :: ")
            entries.append([problem, expected.split(), text, f"line {number}"])
    return [pytest.param(*case[:3], id=case[3]) for case in entries]


@pytest.mark.parametrize(("problem", "expected", "text"), load_cases())
def test_verdict(problem, expected, text):
    verdict = Problem(**problem).check(text)
    assert verdict.status == expected[0], verdict
    for detail in expected[1:]:
        assert detail == (str(verdict.line) if detail.isdigit() else verdict.mistake), verdict
    assert verdict.feedback in str(verdict)
    assert verdict.rows or verdict.status == "unreadable"
