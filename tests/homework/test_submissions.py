"""Tables of answers, as spreadsheets and course sites save them."""

import datetime

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.worksheet.formula import ArrayFormula

from bayes_sym import InvalidInput
from bayes_sym.homework.batch.answer_tables import read_answer_table
from bayes_sym.parsing.problem_sheets import Sheet, SheetProblem


def build_sheet(*ids, **columns):
    return Sheet(tuple(SheetProblem(name, {}, column=columns.get(name, "")) for name in ids))


SHEET = build_sheet("q1", "q2")
ENTRIES = [("s01", "q1", "x/n"), ("s01", "q2", "Beta(α,b)"), ("s02", "q1", ""), ("s02", "q2", "a\nb")]
LONG = 'student,problem,answer\ns01,q1,x/n\ns01,q2,"Beta(α,b)"\ns02,q1,\ns02,q2,"a\nb"\n'
WIDE = 'student,q1,q2\ns01,x/n,"Beta(α,b)"\ns02,,"a\nb"\n'
FORMS = {
    "long": LONG,
    "wide": WIDE,
    "tabs": 'student\tq1\tq2\ns01\tx/n\tBeta(α,b)\ns02\t\t"a\nb"\n',
    "tabs, all quoted": '"student"\t"q1"\t"q2"\n"s01"\t"x/n"\t"Beta(α,b)"\n"s02"\t""\t"a\nb"\n',
    "semicolons": 'student;q1;q2\ns01;x/n;Beta(α,b)\ns02;;"a\nb"\n',
    "Windows": "\ufeff" + LONG.replace("\n", "\r\n"),
    "title and empty rows": "Homework 3,,\n\n" + WIDE.replace("s02", ",,\ns02"),
    "Markdown fence": f"```csv\n{WIDE}```\n",
    "rule": WIDE.replace("s01", "---,---,---\ns01"),
    "repeated header": WIDE.replace("s02", "student,q1,q2\ns02"),
    "unquoted comma": LONG.replace('"Beta(α,b)"', "Beta(α,b)"),
    "remarks": WIDE.replace("q2", "q2,Remarks").replace('b)"', 'b)",late'),
    "HTML": WIDE.replace("a\nb", "<p><b>a</b><br>b</p>").replace("Beta(α,b)", "<div>Beta(&alpha;,b)</div>"),
    "other order": 'Answer , Question,Username\nx/n,Q1,s01\n"Beta(α,b)",2,s01\n,q 1,s02\n"a\nb",q2,s02',
    "course site": 'Surname,Username,State,Grade/10.00,Response 1,"q2: Find it"\n'
    'A,s01,Finished,5,x/n,"Beta(α,b)"\nB,s02,Finished,5,,"a\nb"\n',
    "Canvas": "name,id,section,submitted,901: Estimate.,1.0,902: 2 coins are tossed.,3.0,n correct,n incorrect,score\n"
    's01,7,A,,x/n,1,"Beta(α,b)",0,1,1,1\ns02,8,A,,,0.0,"a\nb",0.0,0,2,0.0\n',
    "Moodle": "Email address,Grade/4.00,Question 1,Response 1,Right answer 1,Question 2,Response 2,Right answer 2\n"
    's01,1,Estimate.,x/n,k,Update.,"Beta(α,b)",k\ns02,0,Estimate.,-,k,Update.,"a\nb",k\n,,,,,,,\nOverall average,2\n',
    "Google Forms": "Timestamp,Username,Total score,Estimate.,Estimate. [Score],Estimate. [Feedback],Update.\n"
    ',s01,1 / 2,x/n,1 / 1,good,"Beta(α,b)"\n,s02,0 / 2,,0 / 1,,"a\nb"\n',
    "Gradescope": "Name,Status,Question 1 Score,Question 1 Graded?,Question 1 Response,Question 2 Weight,"
    'Question 2 Response\ns01,Graded,1,true,x/n,2,"Beta(α,b)"\ns02,Ungraded,,false,,2,"a\nb"\n',
    "extra question": WIDE.replace("q2", "q2,Hours spent?").replace('b)"', 'b)",3'),
}


def get_fields(entries):
    return [(entry.student.name, entry.problem, entry.answer) for entry in entries]


def read_csv_text(tmp_path, text, sheet=SHEET):
    (tmp_path / "answers.csv").write_bytes(text.encode())
    return read_answer_table(tmp_path / "answers.csv", sheet).submissions


def read_workbook(tmp_path, *sheets):
    book = Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "answers.xlsx")
    return read_answer_table(tmp_path / "answers.xlsx", SHEET).submissions


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_entries(tmp_path, form):
    entries = read_csv_text(tmp_path, FORMS[form])
    assert (get_fields(entries), [entry.error for entry in entries]) == (ENTRIES, [""] * 4)


def test_a_mistyped_heading_loses_no_answer(tmp_path):
    assert [entry[2:4] for entry in read_csv_text(tmp_path, "student,q1,qq2\ns01,a,b\n")] == [("q1", "a"), ("qq2", "b")]


def test_misaligned_cells_are_not_graded(tmp_path):
    entries = read_csv_text(tmp_path, "student,q1,q2\ns01,Beta(a, b),x/n\n")
    assert ["put quotes" in entry.error for entry in entries] == [True, True]


@pytest.mark.parametrize("rows", ['s01,"x/n\ns02,x\ns03,n\n', '"s01,x/n\ns02,x\n', 's01,"x/n\ns02,"x"\n'])
def test_unclosed_quote_does_not_consume_later_rows(tmp_path, rows):
    with pytest.raises(InvalidInput, match="line 2"):
        read_csv_text(tmp_path, "student,q1\n" + rows)


def test_html_subscripts_and_superscripts_are_preserved(tmp_path):
    assert read_csv_text(tmp_path, "student,q1\ns01,<p>x<sub>1</sub><sup>n+1</sup></p>\n")[0].answer == "x_{1}^{n+1}"


def test_workbook_cells_are_read_verbatim(tmp_path):
    first = [("Homework 3",), ("student", "q1", "q2"), (101, "=(x+a)/n", 0.25), ("s02", datetime.date(2024, 1, 2), 3)]
    entries = read_workbook(tmp_path, first, [("student", "problem", "answer"), ("s03", 1, "x")])
    assert get_fields(entry for entry in entries if not entry.error) == [
        ("101", "q1", "=(x+a)/n"),
        ("101", "q2", "0.25"),
        ("s02", "q2", "3"),
        ("s03", "q1", "x"),
    ]
    assert "date" in entries[2].error


def test_invalid_workbook_is_rejected(tmp_path):
    (tmp_path / "answers.xlsx").write_text(WIDE, encoding="utf-8")
    with pytest.raises(InvalidInput, match="cannot be read as a workbook"):
        read_answer_table(tmp_path / "answers.xlsx", SHEET)


@pytest.mark.parametrize(
    ("sheet", "header", "expected_ids"),
    [
        (build_sheet("q1", "q2"), "Q2) Update,1. Estimate", ["q2", "q1"]),
        (build_sheet("coin", "rate"), "Problem 2,coin: estimate", ["rate", "coin"]),
        (build_sheet("q2", "q3"), "Response 1,Response 2", ["q2", "q3"]),
        (build_sheet("a", "b", a="the MEAN", b="mode"), "The mode,Find the mean,Find the mean [Score]", ["b", "a"]),
        (
            build_sheet("a", "b", a="Question 1", b="Question 10"),
            "Question 10,Question 1 Response",
            ["b", "a"],
        ),
        (build_sheet("a", "b", a="Question 2", b="Question 1"), "Question 1,Response 1,Response 2", ["b", "a"]),
        (build_sheet("q1", "q2"), "q1: Find the score,q1 score,q2,Feedback q2", ["q1", "q2"]),
    ],
)
def test_columns_are_matched_to_problems(tmp_path, sheet, header, expected_ids):
    entries = read_csv_text(tmp_path, f"name,{header}\ns01,x,x", sheet)
    assert [entry.problem for entry in entries] == expected_ids


@pytest.mark.parametrize(
    ("sheet", "header", "message"),
    [
        (SHEET, "q1,Question 1,q2", "“q1” and “Question 1” both match"),
        (build_sheet("a", "b", a="mean", b="mode"), "mean or mode", "“mean or mode” matches the problems a and b"),
        (build_sheet("a", "b", a="mean"), "median,b", "No heading .* 'mean'"),
        (SHEET, "First,Second,Third", "“First”, “Second”, “Third”.*`column`"),
    ],
)
def test_ambiguous_column_is_rejected_by_name(tmp_path, sheet, header, message):
    with pytest.raises(InvalidInput, match=message):
        read_csv_text(tmp_path, f"name,{header}\ns01,x", sheet)


@pytest.mark.parametrize(
    ("cell", "expected", "warnings"),
    [
        ("'-x/n", "-x/n", ()),
        ("a<b and c>d", "a<b and c>d", ()),
        ("x &lt; 1", "x < 1", ()),
        ("<ul><li><u>x</u>/n&nbsp;<s>+ 1</s></li></ul>", "x/n", ()),
        ("<p><img class='equation_image' alt='LaTeX: x^2'></p>", "$x^2$", ()),
        ("<p>x/n<img src='scan.png'></p>", "x/n", ("image skipped",)),
    ],
)
def test_cell_markup_is_converted_to_text(tmp_path, cell, expected, warnings):
    (entry,) = read_csv_text(tmp_path, f"student,q1\ns01,{cell}\n")
    assert (entry.answer, entry.warnings) == (expected, warnings)


@pytest.mark.parametrize("cell", ["3-Aug", "Mar-08", "3/8/2027", "2027-03-08", "08.03.2027", "#NAME?"])
def test_cell_that_the_spreadsheet_converted_is_not_graded(tmp_path, cell):
    assert "format the column as text" in read_csv_text(tmp_path, f"student,q1\ns01,{cell}\n")[0].error


def test_workbook_cell_has_stored_and_displayed_readings(tmp_path):
    power = CellRichText("n", TextBlock(InlineFont(vertAlign="superscript"), "-1"))
    cases = [
        (0.5, "0.000", ("0.5", "0.500")),
        (0.125, "0.00%", ("0.125", "0.1250")),
        (0.428571, "# ?/?", ("0.428571", "3/7")),
        (0.002, "0.00E+00", ("0.002", "2.00e-3")),
        (power, "General", ("n^{-1}",)),
        ("a_x000D_\nb", "General", ("a\nb",)),
        (ArrayFormula("B8", "=_xlfn.GAMMA(3)"), "General", ("=gamma(3)",)),
    ]
    book = Workbook()
    book.active.append(["student", "q1"])
    for row, (value, number_format, _) in enumerate(cases, 2):
        book.active.append([f"s{row}", value])
        book.active.cell(row, 2).number_format = number_format
    book.active.append(["Total", 3])
    book.save(tmp_path / "answers.xlsx")
    entries = read_answer_table(tmp_path / "answers.xlsx", SHEET).submissions
    assert [entry.readings for entry in entries] == [readings for *_, readings in cases]
