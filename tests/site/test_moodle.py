"""The Moodle XML export, read by the paths and graded by the rule of Moodle's importer and numerical question type."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli

SHEET = r"""
title = "/Week 3/4"

[[problem]]
id = "q1"
title = "Is x<n?"
wording = '{{x}} of {{n}}, <script>$\theta<1$</script> `\(not math\)` ]]>'
model = "theta ~ Beta(2, 4); x ~ Binomial(n, theta)"
variants = { n = [10], x = [3, 8] }

[[problem.part]]
find = "posterior"

[[problem.part]]
points = 3

[[problem.part]]
find = "interval(0.9)"
tolerance = 0.01
"""


def export_quiz(directory, sheet, *options):
    Path(directory, "sheet.toml").write_text(sheet, encoding="utf-8")
    arguments = ["notes", f"{directory}/sheet.toml", "-o", f"{directory}/quiz.xml", *options]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


@pytest.fixture(scope="module")
def categories(tmp_path_factory):
    directory, categories = tmp_path_factory.mktemp("quiz"), {}
    result = export_quiz(directory, SHEET, "--variants", "5")
    assert result.exit_code == 0 and "Problem q1a: Left out" in result.stderr
    for question in ElementTree.parse(directory / "quiz.xml").getroot():
        if question.get("type") == "category":
            names = re.split(r"(?<!/)/(?!/)", question.findtext("category/text"))
            questions = categories[tuple(name.replace("//", "/").strip() for name in names)] = []
        else:
            questions.append(question)
    return categories


def grade_response(question, response):
    for answer in question.iter("answer"):
        if abs(response - float(answer.findtext("text"))) <= float(answer.findtext("tolerance")):
            return float(answer.get("fraction")), answer.findtext("feedback/text")
    return 0, ""


def find_question(categories, index):
    return next(q for q in list(categories.values())[index] if "3 of 10" in q.findtext("questiontext/text"))


def test_each_numerical_answer_has_a_category_of_distinct_variants(categories):
    names = ["q1b", "q1c (lower limit)", "q1c (upper limit)"]
    assert list(categories) == [("$course$", "top", "/Week 3/4", f"Problem {name}: Is x＜n?") for name in names]
    assert [len(questions) for questions in categories.values()] == [2, 2, 2]


@pytest.mark.parametrize(
    ("response", "fraction", "feedback"),
    [
        *((value, 100, "Correct") for value in (5 / 16, 0.312, 0.313)),
        (0.314, 0, ""),
        (0.286, 0, "posterior mode"),
        (0.3, 0, "the prior is missing"),
        (0.333, 0, "the data are missing"),
    ],
)
def test_response_is_graded_with_feedback(categories, response, fraction, feedback):
    actual_fraction, actual_feedback = grade_response(find_question(categories, 0), response)
    assert actual_fraction == fraction and feedback in actual_feedback


def test_interval_limit_has_the_relative_tolerance(categories):
    lower_limit = pytest.importorskip("scipy.stats").beta(5, 11).ppf(0.05)
    fractions = [grade_response(find_question(categories, 1), lower_limit * k)[0] for k in (0.991, 1.009, 1.011)]
    assert fractions == [100, 100, 0]


def test_question_has_points_a_solution_and_inert_wording(categories):
    question = find_question(categories, 0)
    text = question.findtext("questiontext/text")
    assert (question.get("type"), float(question.findtext("defaultgrade"))) == ("numerical", 3)
    assert r"\frac{5}{16}" in question.findtext("generalfeedback/text")
    assert r"\(\theta&lt;1\)" in text and "<script>" not in text and r"\(not" not in text


def test_sheet_without_numbers_is_refused(tmp_path):
    result = export_quiz(tmp_path, '[[problem]]\nmodel = "p ~ Beta(a, b); x ~ Binomial(n, p)"')
    assert result.exit_code == 2 and "No problem has a numerical answer" in result.stderr
    assert not (tmp_path / "quiz.xml").exists()
