import pytest

from bayes_sym.errors import InvalidInput
from bayes_sym.parsing.problem_sheets import read_sheet

PROBLEM = '[[problem]]\nmodel = """\nθ ~ Beta(a, b)\nx ~ Binomial(n, θ)"""\n'


def write_and_read_sheet(tmp_path, content):
    path = tmp_path / "sheet.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(path)


def test_problems_are_numbered_unless_they_have_an_id(tmp_path):
    sheet = write_and_read_sheet(tmp_path, f'title = "T"\n{PROBLEM}{PROBLEM}id = 7\nloss = "absolute"\nwording = "W"')
    assert [problem.id for problem in sheet.problems] == ["1", "7"]
    assert sheet.problems[1].table == {"id": "7", "model": "θ ~ Beta(a, b)\nx ~ Binomial(n, θ)", "loss": "absolute"}
    assert (sheet.title, sheet.problems[1].wording) == ("T", "W")


def test_sheet_saved_on_windows_parses_identically(tmp_path):
    assert write_and_read_sheet(tmp_path, PROBLEM.replace("\n", "\r\n").encode("utf-8-sig")) == write_and_read_sheet(
        tmp_path, PROBLEM
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PROBLEM + 'los = "stein"', "unknown key 'los'; did you mean 'loss'"),
        (PROBLEM.replace("problem", "problems"), "did you mean 'problem'"),
        ('[style]\ndensty = "p"\n' + PROBLEM, "did you mean 'density'"),
        (PROBLEM.replace("[[problem]]", "[problem]"), r"tables headed \[\[problem\]\]"),
        (PROBLEM + 'title = "x"\nauthor = "y"', "unknown key 'author'"),
        (PROBLEM + "loss = 3", "text in quotes"),
        (PROBLEM + 'wording = "$\\sigma$"', "single quotes"),
        ('[[problem]]\nid = "a"', "has no model"),
        (f'{PROBLEM}id = "a"\n' * 2, "2 problems have the id 'a'"),
        ("", "has no problems"),
        (PROBLEM + "points = true", "write it as a number"),
        (PROBLEM + "points = nan", "points = nan"),
        (PROBLEM + "tolerance = 5", "it is relative"),
        (PROBLEM + "variants = { a = [] }", "invalid variants of a"),
        (PROBLEM + "[problem.part]", r"headed \[\[problem.part"),
        (PROBLEM + '[[problem.part]]\nmodel = "x"', "is a part"),
        (PROBLEM + "points = 5\n[[problem.part]]", "5 points and its parts 1"),
        (PROBLEM + 'event = "θ > 0"\n[[problem.part]]', "none of its parts uses"),
        (f'{PROBLEM}[[problem.part]]\n{PROBLEM}id = "1a"', "2 problems have the id '1a'"),
        ("[grading]\none_error = 50\n" + PROBLEM, "from 0 to 1"),
        ('[macros]\nt = "\\theta"\n' + PROBLEM, "single quotes"),
        (PROBLEM.encode("utf-16"), "not in UTF-8"),
    ],
)
def test_invalid_sheet_error_names_cause(tmp_path, content, message):
    with pytest.raises(InvalidInput, match=message):
        write_and_read_sheet(tmp_path, content)


def test_missing_sheet_is_rejected(tmp_path):
    with pytest.raises(InvalidInput, match="cannot be read"):
        read_sheet(tmp_path / "none.toml")


def test_part_inherits_only_the_options_that_apply(tmp_path):
    parts = '[[problem.part]]\nfind = "posterior"\npoints = 2\n[[problem.part]]\ntolerance = 0.1\n'
    sheet = write_and_read_sheet(tmp_path, f'{PROBLEM}id = "q1"\nloss = "absolute"\ntolerance = 0.01\n{parts}{PROBLEM}')
    assert [(item.id, item.table.get("loss"), item.points, item.tolerance) for item in sheet.items] == [
        ("q1a", None, 2, 0.01),
        ("q1b", "absolute", 1, 0.1),
        ("2", None, 1, None),
    ]
    assert sheet.problems[0].points == 3
