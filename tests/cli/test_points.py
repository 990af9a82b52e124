"""Points, attempts, overrides, totals and feedback pages, through `grade` and `check --sheet`."""

import csv

import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli
from bayes_sym.homework.batch import grade

SHEET = r"""
title = "Week 2"
[grading]
right_final_answer = 0.75
one_error = 0.5
[macros]
Be = '\mathrm{Beta}'
[[problem]]
id = "q1"
model = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"
[[problem.part]]
find = "posterior"
points = 2
[[problem.part]]
points = 4
[[problem]]
id = "q2"
model = "p ~ Beta(1, 1); y ~ Binomial(7, p); observe y = 3"
tolerance = 0.02
"""
POSTERIOR, WRONG_POSTERIOR = r"$\theta \mid x \sim \Be(a + x, b + n - x)$", r"$\theta \mid x \sim \Be(a + x, b + n)$"
MEAN, CARRIED_MEAN = r"$\hat\theta = \frac{a + x}{a + b + n}$", r"$\hat\theta = \frac{a + x}{a + b + n + x}$"


def build_document(first, second, third="$0.44$"):
    return f"# Problem 1\n\n(a) {first}\n\n(b) {second}\n\n# Problem 2\n\n{third}\n"


FILES = {
    "right.md": build_document(POSTERIOR, MEAN),
    "carried.md": build_document(WRONG_POSTERIOR, CARRIED_MEAN, "$0.4$"),
    "unrelated.md": build_document(WRONG_POSTERIOR, "$x/n$", ""),
    "recovered.md": build_document(POSTERIOR, f"{WRONG_POSTERIOR}\n\n{MEAN}"),
    "within.md": build_document(POSTERIOR, f"{WRONG_POSTERIOR}\n\n{CARRIED_MEAN}"),
    "defined.md": build_document(f"Let $k = a + x$.\n{POSTERIOR}", r"$\hat\theta = k/(a + b + n)$"),
    "scan.pdf": "%PDF",
}
ATTEMPTS = """name,id,sis_id,submitted,q1a,q1b,q2
Student A,1,S1,2027-01-02 09:00:00 UTC,,(a+x)/(a+b+n),0.1
Student A,1,S1,2027-01-02 13:00:00 UTC,,,
Student A,1,S1,2027-01-01 23:00:00 UTC,,x/n,4/9
Student A,2,S2,2027-01-01 10:00:00 UTC,,(a+x)/(,4/9
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    """Run in a directory with the sheet, and check answers without starting worker processes."""
    monkeypatch.setattr(grade.timeout, "run_in_worker", lambda function, *arguments, seconds: function(*arguments))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.toml").write_text(SHEET)
    (tmp_path / "attempts.csv").write_text(ATTEMPTS)
    (tmp_path / "class").mkdir()
    for name, text in FILES.items():
        (tmp_path / "class" / name).write_text(text)
    return tmp_path


def run_grade(*arguments, exit_code=0):
    done = CliRunner().invoke(cli, ["grade", "sheet.toml", *arguments, "-o", "marks.csv", "--workers", "1"])
    assert done.exit_code == exit_code, (done.output, done.exception)
    return done.output


def read_rows(name, *columns):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return [[row[column] for column in columns or row] for row in csv.DictReader(file)]


def test_files_earn_points_by_the_sheets_shares(directory):
    run_grade("class")
    assert read_rows("marks-totals.csv", "student", "q1a", "q1b", "q2", "total", "needs_review") == [
        ["carried", "0", "2", "0", "2", ""],
        ["defined", "2", "4", "1", "7", ""],
        ["recovered", "2", "3", "1", "6", ""],
        ["right", "2", "4", "1", "7", ""],
        ["scan", "0", "0", "0", "0", "yes"],
        ["unrelated", "0", "0", "0", "0", ""],
        ["within", "2", "2", "1", "5", ""],
    ]
    rows = read_rows("marks.csv", "student", "problem", "status", "final_answer", "source_line", "max_points")
    assert ["recovered", "q1b", "incorrect", "correct", "5", "4"] in rows
    assert ["unrelated", "q1a", "incorrect", "incorrect", "3", "2"] in rows
    assert (directory / "marks.csv").read_bytes().startswith(b"\xef\xbb\xbfstudent,")
    page = (directory / "marks-feedback" / "right.html").read_text(encoding="utf-8")
    assert "7 / 7" in page
    assert not any(text in page for text in ("recovered", "scan", "incorrect"))
    report = (directory / "marks.html").read_text(encoding="utf-8")
    assert report.index("Review queue (3)") < report.index("scan.pdf") < report.index("Totals")


@pytest.mark.parametrize(("attempt", "total", "row"), [("last", "0", "3"), ("first", "1", "4"), ("best", "4", "2")])
def test_one_attempt_counts_for_each_id(attempt, total, row):
    assert "q1b: column “q1b”" in run_grade("attempts.csv", "--attempt", attempt)
    assert read_rows("marks-totals.csv", "student_id", "total", "needs_review") == [
        ["S1", total, ""],
        ["S2", "1", "yes"],
    ]
    assert sum(f"superseded by row {row}" in note for (note,) in read_rows("marks.csv", "note")) == 6


@pytest.mark.parametrize(
    ("header", "first", "second", "expected"),
    [
        ("email,attempt,timestamp", "e,2,2027-01-01", "e,1,2027-01-02", [["1", ""]]),
        ("email,timestamp", "e,2027/01/02 1:00:00 PM EST", "e,2027/01/02 11:00:00 AM EST", [["1", ""]]),
        ("email,started on", "e,10 March 2027  9:00 AM", "e,9 March 2027  9:00 PM", [["1", ""]]),
        ("email,timestamp", "e,2/1/2027 10:00", "e,1/2/2027 10:00", [["0", "yes"]]),
        ("email", "e", "E", [["0", ""]]),
        ("name", "s", "s", [["1", "yes"], ["0", "yes"]]),
    ],
)
def test_attempts_are_ordered_by_number_time_and_row(directory, header, first, second, expected):
    (directory / "table.csv").write_text(f"{header},q1,q2\n{first},,4/9\n{second},,\n")
    run_grade("table.csv")
    assert read_rows("marks-totals.csv", "total", "needs_review") == expected


def test_override_sets_points_and_reaches_the_gradebooks(directory):
    (directory / "overrides.csv").write_text("student;problem;points;comment\nS2;q1b;2,5;Close the <bracket>\n")
    run_grade("attempts.csv", "--overrides", "overrides.csv", "--gradebook", "canvas")
    assert read_rows("marks-totals.csv", "total", "needs_review")[1] == ["3.5", ""]
    assert "Close the &lt;bracket&gt;" in (directory / "marks-feedback" / "S2.html").read_text(encoding="utf-8")
    assert (directory / "marks-canvas.csv").read_text(encoding="utf-8-sig").splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Week 2",
        "Points Possible,,,,,7",
        "Student A,1,S1,,,0",
        "Student A,2,S2,,,3.5",
    ]
    run_grade("attempts.csv", "--overrides", "overrides.csv", "--gradebook", "moodle")
    assert read_rows("marks-moodle.csv", "ID number", "Week 2") == [["S1", "0"], ["S2", "3.5"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("S9,q2,1", "'S9', who is not in the answers"),
        ("Student A,q2,1", "several rows share"),
        ("S1,q1,1", "give one of q1a, q1b"),
        ("S1,q2,10", "from 0 to 1"),
        ("S1,q2,1\nS1,q2,0", "a second time"),
    ],
)
def test_invalid_override_is_rejected(directory, rows, message):
    (directory / "overrides.csv").write_text(f"student,problem,points,comment\n{rows}\n")
    assert message in run_grade("attempts.csv", "--overrides", "overrides.csv", exit_code=2)
    assert not (directory / "marks.csv").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [('find = "estimater"', "'q2' of the sheet"), ('variants = { y = "0..7" }', "notes --variants")],
)
def test_unusable_sheet_stops_the_run(directory, line, message):
    (directory / "sheet.toml").write_text(SHEET + line)
    assert message in run_grade("attempts.csv", exit_code=2)
    assert not (directory / "marks.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_text"),
    [
        ("--sheet sheet.toml --problem q1b --file class/recovered.md", 1, "line 5 of the file"),
        ("--sheet sheet.toml --problem q2 --file class/recovered.md", 0, "Correct."),
        ("--sheet sheet.toml --problem q2 --file single.tex", 0, "Correct."),
        (r"--sheet sheet.toml --problem q1a --answer \Be(a+x,b+n-x)", 0, "Correct."),
        ("--sheet sheet.toml --problem q1 --answer x", 2, "give one of q1a, q1b"),
        ("--sheet sheet.toml --problem q2 --loss absolute --answer x", 2, "no model or query option"),
        ("p~Beta(4,5);x~Bernoulli(p) --file class/right.md", 2, "several problems"),
    ],
)
def test_check_takes_the_problem_from_a_sheet(directory, arguments, exit_code, expected_text):
    (directory / "single.tex").write_text(
        "\\documentclass{article}\n\\begin{document}\n$\\hat p = 4/9$\n\\end{document}"
    )
    done = CliRunner().invoke(cli, ["check", *arguments.split()])
    assert (done.exit_code, expected_text in done.output) == (exit_code, True), done.output


@pytest.mark.parametrize(
    ("first_find", "first", "second_find", "carried", "unrelated"),
    [
        (
            "posterior",
            "Gamma(a + x, b + 2)",
            "predictive",
            "NegativeBinomial(a + x, (b + 2)/(b + 3))",
            "Poisson(x + 1)",
        ),
        ("posterior", "p(t|x) ∝ t^(a + x - 1) exp(-(b + 2) t)", "estimator", "(a + x)/(b + 2)", "(a + x)/(b + 3)"),
        ("estimator", "x/2", "bias", "-t/2", "t/2"),
    ],
)
def test_error_is_carried_into_a_later_part(directory, first_find, first, second_find, carried, unrelated):
    parts = "".join(f'[[problem.part]]\nfind = "{find}"\n' for find in (first_find, second_find))
    model = 'model = "t ~ Gamma(a, rate=b); x ~ Poisson(t)"'
    (directory / "sheet.toml").write_text(f"[grading]\none_error = 0.5\n[[problem]]\n{model}\n{parts}")
    rows = f'student,1a,1b\ns1,"{first}","{carried}"\ns2,"{first}",{unrelated}\ns3,,"{carried}"\n'
    (directory / "table.csv").write_text(rows, encoding="utf-8")
    run_grade("table.csv")
    assert read_rows("marks-totals.csv", "total") == [["0.5"], ["0"], ["0"]]
