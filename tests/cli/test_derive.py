import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli

MODEL = ["theta ~ Beta(alpha, beta)", "x ~ Binomial(n, theta)"]


def run_derive(*arguments):
    return CliRunner().invoke(cli, ["derive", *arguments])


def test_default_output_is_complete_derivation():
    text = run_derive(*MODEL).output
    for line in ("x | θ ~ Binomial(n, θ)", "∝", "θ | x ~ Beta(x + α, n − x + β)", "(x + α)/(n + α + β)", "Bayes risk"):
        assert line in text


@pytest.mark.parametrize("format", ["latex", "markdown"])
def test_other_formats_give_the_same_derivation(format):
    assert r"\frac{x + \alpha}{n + \alpha + \beta}" in run_derive(*MODEL, "--format", format).output


def test_json_is_saved_to_file(tmp_path):
    assert run_derive(*MODEL, "--format", "json", "-o", str(tmp_path / "out.json")).output == ""
    answers = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))["answers"]
    assert [answer["quantity"] for answer in answers] == ["estimator", "bayes_risk"]
    assert answers[0]["formula"]["sympy"] == "(alpha + x)/(alpha + beta + n)"


def test_syntax_error_shows_caret_without_traceback():
    run = subprocess.run(
        [sys.executable, "-m", "bayes_sym", "derive", "r ~ Gamma(a, b)", "x ~ Poisson(r)"],
        capture_output=True,
        encoding="utf-8",
    )
    message, line, caret = run.stderr.splitlines()
    assert (run.returncode, run.stdout) == (2, "")
    assert "rate=" in message and "scale=" in message
    assert line[caret.index("^") :].startswith("Gamma")


def test_unwritable_file_prints_error_message(tmp_path):
    result = run_derive(*MODEL, "-o", str(tmp_path / "missing" / "out.txt"))
    assert result.exit_code == 2
    assert result.output.startswith("Error:")


@pytest.mark.parametrize("arguments", [["--help"], ["derive", "--help"]])
def test_help_shows_examples_without_importing_sympy(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayes_sym", *arguments], capture_output=True, encoding="utf-8"
    )
    assert "bayes-sym derive" in run.stdout.partition("Examples:")[2]
    assert "sympy" not in run.stderr


def test_output_extension_selects_format(tmp_path):
    CliRunner().invoke(cli, ["derive", "p ~ Beta(a, b)", "x ~ Binomial(n, p)", "-o", str(tmp_path / "steps.tex")])
    assert r"\frac{" in (tmp_path / "steps.tex").read_text()
