import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli

MODEL = ["theta ~ Beta(a, b)", "x ~ Binomial(n, theta)"]
SOLUTION_STEPS = "π(θ|x) ∝ θ^(x+a−1) (1−θ)^(n−x+b−1)\nθ|x ~ Beta(x + a, n + b)\nE[θ|x] = (x + a)/(x + a + n + b)\n"


def run_check(*arguments, **options):
    return CliRunner().invoke(cli, ["check", *map(str, arguments)], **options)


@pytest.mark.parametrize(
    ("answer", "status", "expected_text"),
    [
        (r"\frac{a + x}{a + b + n}", 0, "Correct."),
        ("x/n", 1, "Incorrect (prior-ignored)."),
        ("(x + a)/2n", 2, "Unreadable. This could mean"),
        ("", 2, "The answer is blank."),
        (r"\hat\theta = E[\theta | x]", 2, "Undecided."),
    ],
)
def test_the_exit_status_is_the_verdict(answer, status, expected_text):
    done = run_check(*MODEL, "--answer", answer)
    assert (done.exit_code, expected_text in done.output) == (status, True), done.output


def test_options_define_problem():
    assert run_check(*MODEL, "--find", "posterior", "--answer", "Beta(a + x, b + n - x)").exit_code == 0
    assert run_check(*MODEL, "--find", "risk", "--rule", "x/n", "--answer", "theta(1 - theta)/n").exit_code == 0


def test_solution_file_is_checked_row_by_row(tmp_path):
    (tmp_path / "working.txt").write_text(SOLUTION_STEPS, encoding="utf-8-sig", newline="\r\n")
    done = run_check(*MODEL, "--file", tmp_path / "working.txt")
    assert [line.split()[1] for line in done.output.splitlines()[1:4]] == ["✓", "✗", "↳"]
    assert (done.exit_code, "Incorrect at line 2" in done.output) == (1, True)
    assert run_check(*MODEL, "--file", "-", input=SOLUTION_STEPS.encode()).output == done.output


def test_nondefault_encoding_must_be_specified(tmp_path):
    (tmp_path / "working.txt").write_text(SOLUTION_STEPS, encoding="utf-16")
    refused = run_check(*MODEL, "--file", tmp_path / "working.txt")
    assert (refused.exit_code, "--encoding" in refused.output) == (2, True)
    assert run_check(*MODEL, "--file", tmp_path / "working.txt", "--encoding", "utf-16").exit_code == 1


def test_hint_omits_expected_answer():
    revealed, hinted = (run_check(*MODEL, "--answer", "x + a", *flag).output for flag in ([], ["--hint"]))
    assert "n + a + b" in revealed
    assert "the answer is" in revealed
    assert "factor" in hinted
    assert "n + a + b" not in hinted
    assert "the answer is" not in hinted


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--answer", "(a + b)^2 = a^2 + 2ab + b^2"], 0),
        (["--answer", "(a + b)^2 = a^2 + b^2"], 1),
        (["--answer", "sqrt(a^2) = a"], 1),
        (["--answer", "sqrt(a^2) = a", "--assume", "a > 0"], 0),
        (["--answer", r"\sum (x_i - \bar x)^2 = \sum x_i^2 - n \bar x^2"], 0),
        (["--answer", "a + b"], 2),
    ],
)
def test_algebra_needs_no_model(arguments, status):
    assert run_check(*arguments).exit_code == status


@pytest.mark.parametrize(
    "arguments",
    [
        MODEL,
        [*MODEL, "--file", "no-such-file"],
        [*MODEL, "--answer", "x/n", "--assume", "a > 1"],
        ["theta ~ Gamma(a, b)", "x ~ Poisson(theta)", "--answer", "x"],
        ["--find", "posterior", "--answer", "x"],
    ],
)
def test_usage_error_is_distinct_from_verdict(arguments):
    done = run_check(*arguments)
    assert (done.exit_code, "Error:" in done.output) == (2, True), done.output
