import csv
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner
from openpyxl import load_workbook

from bayes_sym.cli import cli

SHEET = """
[[problem]]
id = "q1"
model = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"

[[problem]]
id = "q2"
model = "lambda ~ Gamma(a, rate=b); x[1..n] ~ Poisson(lambda)"
find = "posterior"

[[problem]]
id = "skipped"
model = "theta ~ Flat; x ~ N(theta, 1)"
"""
MARKUP = "<script>alert(1)</script><img src=x>"
# student, problem, answer; then the status, line, mistake and note that it gets
SUBMISSIONS = [
    ("s01", "q1", r"\frac{x + a}{n + a + b}", "correct", "", "", ""),
    ("s01", "q2", "Gamma(a + sum(x), b + n)", "correct", "", "", ""),
    ("s02", "q1", "x/n", "incorrect", "", "prior-ignored", ""),
    ("s02", "q2", "p(λ|x) ∝ λ^(a+Σx−1) e^(−(b+n)λ)\nλ|x ~ Gamma(a + x̄, b + n)", "incorrect", "2", "mean-for-sum", ""),
    ("s03", "q1", "", "unreadable", "", "", "blank"),
    ("S02", "q1", "X/n", "incorrect", "", "prior-ignored", "duplicate of row 4"),
    ("s03", "q9", "x/n", "undecided", "", "", "unknown problem"),
    ("", "q1", "=(x + a)/(n + a + b)", "correct", "", "", "no student"),
    ("s04", "q1", "9^9^9^9", "unreadable", "", "", ""),
    ("=1+1", "q1", "@SUM(1)", "unreadable", "", "", ""),
    (MARKUP, MARKUP, MARKUP, "undecided", "", "", "unknown problem"),
    ("s05", "q1", rf"\text{{{MARKUP}}}_1 = (x", "unreadable", "", "", ""),
]


def run_grade(directory, *arguments):
    return CliRunner().invoke(cli, ["grade", str(directory / "sheet.toml"), *map(str, arguments)])


def read_rows(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("class")
    (directory / "sheet.toml").write_text(SHEET)
    with (directory / "answers.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("student", "problem", "answer"), *(entry[:3] for entry in SUBMISSIONS)])
    done = run_grade(directory, directory / "answers.csv", "-o", directory / "marks.csv", "--workers", 1)
    assert (done.exit_code, f"{len(SUBMISSIONS)} answers, 3 correct, 3 incorrect" in done.output) == (0, True), (
        done.output
    )
    assert "has no answers to skipped." in done.output
    return directory


def test_every_submission_has_one_row(directory):
    marks = read_rows(directory / "marks.csv")
    assert [(m["status"], m["line"], m["mistake"], m["note"]) for m in marks] == [entry[3:] for entry in SUBMISSIONS]
    assert [tuple(m[key].lstrip("'") for key in ("student", "problem", "answer")) for m in marks] == [
        entry[:3] for entry in SUBMISSIONS
    ]
    assert all(mark["feedback"] for mark in marks)


def test_mistakes_are_counted(directory):
    counts = [tuple(row.values()) for row in read_rows(directory / "marks-slips.csv")]
    assert counts == [("q1", "prior-ignored", "2"), ("q2", "mean-for-sum", "1")]


def test_spreadsheet_formulas_are_escaped(directory):
    assert (
        run_grade(directory, directory / "answers.csv", "-o", directory / "other.xlsx", "--workers", 1).exit_code == 0
    )
    cells = [cell for row in load_workbook(directory / "other.xlsx").active.iter_rows() for cell in row]
    assert [cell.quotePrefix for cell in cells if cell.value == "=1+1"] == [True]
    assert [cell.value for cell in cells if cell.data_type == "f"] == []
    assert [
        text for mark in read_rows(directory / "marks.csv") for text in mark.values() if text[:1] in tuple("=+-@")
    ] == []


def test_report_typesets_math_and_escapes_markup(directory):
    tags, attributes, texts = set(), set(), []
    page = HTMLParser()
    page.handle_starttag = lambda tag, pairs: (tags.add(tag), attributes.update(dict(pairs)))
    page.handle_data = texts.append
    page.feed((directory / "marks.html").read_text(encoding="utf-8"))
    assert {"math", "mfrac"} <= tags
    assert not tags & {"script", "img", "link"}
    assert not attributes & {"src", "href"}
    assert MARKUP in texts


def test_correct_answer_after_unchecked_row_is_correct_with_note(directory):
    solution = "p(theta|x) ∝ theta^(a + w - 1)\nthetahat = (x + a)/(n + a + b)"
    (directory / "partly.csv").write_text(f'student,q1\ns01,"{solution}"\ns02,(x + a)/(n + a + b)\n', encoding="utf-8")
    assert run_grade(directory, directory / "partly.csv", "-o", directory / "seen.csv", "--workers", 1).exit_code == 0
    marks = read_rows(directory / "seen.csv")
    assert [(mark["status"], mark["unchecked"]) for mark in marks] == [("correct", "1"), ("correct", "")]
    report = (directory / "seen.html").read_text(encoding="utf-8")
    assert report.count("<details open>") == report.count("partly checked") == 1


def test_hints_in_a_tsv(directory):
    assert (
        run_grade(
            directory, directory / "answers.csv", "-o", directory / "hints.tsv", "--hint", "--workers", 1
        ).exit_code
        == 0
    )
    hinted, revealed = read_rows(directory / "hints.tsv", delimiter="\t")[2], read_rows(directory / "marks.csv")[2]
    assert ["the answer is" in mark["feedback"] for mark in (hinted, revealed)] == [False, True]


@pytest.mark.parametrize(
    ("answers", "output", "expected_text"),
    [
        ("answers.csv", "answers.csv", "would be overwritten"),
        ("answers.csv", "marks.html", "The output is a table"),
        ("answers.csv", "nowhere/marks.csv", "an existing directory"),
        ("missing.csv", "new.csv", "cannot be read"),
        ("sheet.toml", "new.csv", "no row of column names"),
    ],
)
def test_invalid_input_is_rejected(directory, answers, output, expected_text):
    done = run_grade(directory, directory / answers, "-o", directory / output)
    assert (done.exit_code, expected_text in done.output) == (2, True), done.output
    assert not (directory / "new.csv").exists()
