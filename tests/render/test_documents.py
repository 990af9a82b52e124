"""Notes, slides, problem sets and tables."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import bayes_sym as bs
from bayes_sym.cli import cli

SHEET = r"""
title = 'Week 3: 100% Bayes & co_{1} \input{secret} #2 ~ <b>^ θ é 中'
author = "Łukasz Müller"

[style]
density = "p"
symbols = { s2 = '\sigma^2' }

[[problem]]
id = 'a_1 $\bad{'
model = "p ~ Beta(a, b); x ~ Binomial(n, p)"
wording = 'A ticket costs $5 or $6. Let $p \in (0, 1)$, not $\input{secret}$.'
figures = ["posterior", "risks"]
values = { a = 2, b = 2, n = 10, x = 7 }

[[problem]]
id = "broken"
model = "p ~ Gamma(a, b); x ~ Poisson(p)"

[[problem]]
title = "Variance"
model = "s2 ~ InverseGamma(a, scale=b); x[1..n] ~ N(0, s2)"
losses = ["squared", "stein", "absolute"]

[[problem]]
model = "m ~ Flat; x[1..n] ~ N(m, 1)"
find = "risk"
rule = "mean(x)"
"""


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheet") / "sheet.toml"
    path.write_text(SHEET, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def notes(sheet):
    return bs.notes(sheet)


@pytest.mark.parametrize("beamer", [False, True])
def test_titles_ids_and_wording_are_escaped(notes, pdflatex, beamer):
    text = " ".join(pdflatex(notes.latex(beamer=beamer)).split())
    assert all(
        words in text for words in ("100% Bayes & co", "input{secret}", "bad{", "$5 or $6", "U+4E2D", "Variance")
    )


def test_a_fragment_can_be_input(notes, pdflatex):
    fragment = notes.latex(fragment=True)
    preamble = fragment.splitlines()[0].removeprefix("% The preamble needs")
    assert "Problem 4" in pdflatex(
        rf"\documentclass{{article}}{preamble}\begin{{document}}" + f"\n{fragment}\\end{{document}}"
    )


def test_markdown_escapes_user_html(notes):
    markdown = notes.markdown(quarto=True)
    assert markdown.startswith("---\ntitle: ")
    assert "<b>" not in markdown
    assert r"$p \in (0, 1)$" in markdown
    assert r"costs \$5 or \$6" in markdown
    assert markdown.count("](data:image/png;base64,") == 2


def test_sheet_style_is_applied(notes):
    assert r"\sigma^2 \mid x" in notes.latex()


def test_a_problem_set_has_no_solutions(sheet):
    text = " ".join(bs.notes(sheet, solutions=False).text().split())
    assert "Find the risk of the rule x̄ for m under squared-error loss." in text
    assert "Posterior" not in text


def test_failed_problem_is_reported_and_others_are_output(sheet, tmp_path):
    output = tmp_path / "notes.tex"
    run = CliRunner().invoke(cli, ["notes", str(sheet), "-o", str(output)])
    assert run.exit_code == 1
    assert "Problem broken: " in run.stderr
    assert "rate=" in run.stderr
    assert r"= \frac{1}{n}" in output.read_text(encoding="utf-8")


def test_output_is_reproducible(sheet, notes, tmp_path):
    command = [sys.executable, "-c", "from bayes_sym.cli import main; main()", "notes", sheet, "-o", tmp_path / "n.tex"]
    subprocess.run(command, env={**os.environ, "PYTHONHASHSEED": "77"}, capture_output=True)
    assert (tmp_path / "n.tex").read_text(encoding="utf-8") == notes.latex()


def test_pdf_is_reproducible_and_failure_preserves_old_file(tmp_path, pdflatex, monkeypatch):
    table, paths = bs.conjugate_table(), [tmp_path / "a.pdf", tmp_path / "b.pdf"]
    for path in paths:
        table.save(path)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(bs.BayesSymError, match="needs pdflatex"):
        table.save(paths[0])
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert paths[0].read_bytes().startswith(b"%PDF")
    assert sorted(tmp_path.iterdir()) == paths


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "n.docx"], "end it in .tex"),
        (["-o", "n.md", "--beamer"], "Beamer"),
        (["-o", "no/n.tex"], "cannot be written"),
    ],
)
def test_invalid_output_is_rejected(sheet, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    run = CliRunner().invoke(cli, ["notes", str(sheet), "--no-solutions", *options])
    assert run.exit_code == 2
    assert message in run.stderr


def test_the_table_of_estimators(pdflatex):
    losses = ["squared", "linex(c)", "stein", "absolute", "entropy(k)", "zero_one"]
    table = bs.estimator_table("r ~ Gamma(a, rate=b); x[1..n] ~ Poisson(r)", losses)
    rows = {line.split("  ")[0]: " ".join(line.split()) for line in table.text().splitlines()}
    assert rows["squared error"] == "squared error a′/(b + n) a′/(b + n)²"
    assert "if b + n + c > 0" in rows["LINEX (c)"]
    assert "a′ = a + Σᵢxᵢ" in table.text()
    assert "LINEX" in pdflatex(table.latex())


def test_the_conjugate_table(pdflatex):
    table = bs.conjugate_table()
    assert all(text in table.text() for text in ("Beta(x + α, n − x + β)", "Gamma(α + Σᵢxᵢ, β + n)"))
    assert "Pareto" in pdflatex(table.latex())


def test_the_table_command():
    run = CliRunner().invoke(
        cli, ["table", "p ~ Beta(1, 1)", "x ~ Binomial(n, p)", "--loss", "squared", "--risk", "bayes_risk"]
    )
    assert "(x + 1)/(n + 2) 1/(6(n + 2))" in " ".join(run.stdout.split())


def test_public_objects_have_rich_display():
    from IPython.core.formatters import DisplayFormatter

    model = bs.Model("p ~ Beta(a, b); x ~ Binomial(n, p)")
    posterior = model.posterior()
    objects = [
        model,
        bs.Problem(model),
        posterior,
        posterior.steps,
        posterior.law,
        bs.Beta(1, 2),
        bs.estimator_table(model, "squared"),
    ]
    for item in objects:
        formats, _ = DisplayFormatter().format(item)
        assert "{Beta}" in formats.get("text/markdown", formats.get("text/latex"))
