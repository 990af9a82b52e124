"""No answer is run as code, makes the checker raise, or takes unbounded time or memory."""

import contextlib
import random
import re
import tracemalloc
from pathlib import Path

import pytest

from bayes_sym import BayesSymError, DeadlineExceeded, Problem, check_algebra
from bayes_sym.homework.batch import grade
from bayes_sym.homework.batch.submissions import Student, Submission
from bayes_sym.homework.checking import check_answer
from bayes_sym.homework.mistakes import registry
from bayes_sym.parsing.expressions.parse_expression import parse_formula
from bayes_sym.parsing.problem_sheets import SheetProblem
from bayes_sym.parsing.syntax.token_aliases import TERMINALS

MODEL = "theta ~ Gamma(a, rate=b); x[1..n] ~ Poisson(theta)"
CORRECT_ANSWER = "(a + sum(x))/(b + n)"
DOUBLING = ", ".join(f"c_{k} = c_{k + 1}*(c_{k + 1} + 1)" for k in range(40))
OVERSIZED_ANSWERS = {
    "tower": ("9^9^9^9", "limit|digits"),
    "tower of symbols": ("a^a^a^a^a^a^a", "stacked"),
    "factorial": ("(10^9)!", "limit"),
    "binomial": ("choose(10^9, 10^8)", "limit"),
    "exponent": ("(a + b)^(10^9)", "limit"),
    "number": ("1e999999999", "digits"),
    "product": ("*".join(["9^4000"] * 50), "digits"),
    "recursive macro": (r"\newcommand{\m}{\m}\m", "macro"),
    "doubling macro": (r"\def\m#1{\m{#1#1}}\m a", "macro"),
    "brackets": ("(" * 10_000 + "a" + ")" * 10_000, "nested"),
    "open brackets": ("a + " + "{" * 10_000, "nested"),
    "fractions": (r"\frac{1}{" * 2_000 + "a" + "}" * 2_000, "nested"),
    "signs": ("-" * 5_000 + "a", "deep"),
    "length": ("a + " * 20_000 + "a", "characters"),
    "rows": ("a = a\n" * 400, "formulas"),
    "sum": (r"\sum_{k=1}^{10^9} k", "terms"),
    "integrals": (r"\int_0^1 " * 5 + "a da da da da da", "nested"),
    "shorthands": (f"answer = c_0, {DOUBLING}, c_40 = a", "too many"),
}


@pytest.fixture(scope="module")
def problem():
    problem = Problem(MODEL)
    assert problem.check(CORRECT_ANSWER).status == "correct"
    return problem


@pytest.mark.parametrize("name", OVERSIZED_ANSWERS)
def test_oversized_answer_is_rejected_in_bounded_memory(problem, name):
    text, limit = OVERSIZED_ANSWERS[name]
    tracemalloc.start()
    try:
        verdict = problem.check(text)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert verdict.status == "unreadable"
    assert re.search(limit, verdict.feedback.splitlines()[0])
    assert peak_bytes < 50e6


def test_text_is_never_executed(problem, tmp_path):
    path = tmp_path / "made"
    for text in (f"open('{path}', 'w')", f"__import__('os').mkdir('{path}')", f"a + exec(\"open('{path}', 'w')\")"):
        assert problem.check(text).status == "unreadable"
    assert not path.exists()


def test_answer_timeout_is_undecided(problem, monkeypatch):
    monkeypatch.setattr(check_answer, "TIMEOUT_SECONDS", -1.0)
    assert problem.check(CORRECT_ANSWER + " + 1/7").status == "undecided"


def test_mistake_diagnosis_timeout_keeps_counterexample(problem, monkeypatch):
    def diagnose_with_timeout(key, wrong):
        raise DeadlineExceeded("No result came.")

    monkeypatch.setattr(registry, "identify_mistake", diagnose_with_timeout)
    verdict = problem.check("mean(x)")
    assert (verdict.status, verdict.mistake) == ("incorrect", None)
    assert "yours gives" in verdict.feedback


def test_worker_crash_affects_only_its_answer(monkeypatch):
    def run_with_crash(function, item, tasks, hint, seconds):
        if any(task.readings == ("n",) for task in tasks):
            raise DeadlineExceeded("No result came.")
        return function(item, tasks, hint)

    monkeypatch.setattr(grade.timeout, "run_in_worker", run_with_crash)
    entries = [Submission(k, Student(f"s{k}"), "q1", answer) for k, answer in enumerate([CORRECT_ANSWER, "n", "a/b"])]
    outcomes = grade.grade_submissions({"q1": grade.solve_item(SheetProblem("q1", {"model": MODEL}))}, entries)
    assert [outcome.status for outcome in outcomes] == ["correct", "undecided", "incorrect"]


def generate_mutated_answers(rng, count):
    """Yield `count` answers from answers.txt with a few tokens deleted, moved or inserted."""
    answers = Path(__file__).with_name("answers.txt").read_text(encoding="utf-8")
    seeds = [re.findall(r"\\?[A-Za-z]+|\d+|.", line.split(" :: ")[-1]) for line in answers.splitlines()[4:] if line]
    extra = [*TERMINALS, "theta", "x", "a", "n", "0", "2.50", "sum", "Gamma", "E", "d", "with", r"\text", "\0"]
    for _ in range(count):
        tokens = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(tokens) + 1)
            tokens[index : index + rng.randint(0, 2)] = rng.choice([[], [rng.choice(extra)], rng.choice(seeds)[:6]])
        yield "".join(tokens)


def test_parser_parses_or_rejects_fuzzed_input():
    read = 0
    for text in generate_mutated_answers(random.Random(1), 1500):
        with contextlib.suppress(BayesSymError):
            read += parse_formula(text) is not None
    assert read > 30


def test_the_checker_always_gives_a_verdict(problem):
    statuses = set()
    for k, text in enumerate(generate_mutated_answers(random.Random(2), 500)):
        verdict = problem.check(text) if k % 3 else check_algebra(text)
        assert all(verdict.status.capitalize() in view for view in (str(verdict), verdict._repr_html_())), text
        statuses.add(verdict.status)
    assert statuses >= {"incorrect", "unreadable", "undecided"}
