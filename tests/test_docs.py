"""The examples of the manual run as they are printed, and its reference tables match the declarations."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(block, names):
    examples = doctest.DocTestParser().get_doctest(block, names, "example", None, 0)
    report = []
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(examples, out=report.append, clear_globs=False).failed, (
        "".join(report)
    )
    names.update(examples.globs)


def run_commands(block):
    for line, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", " "), re.MULTILINE):
        program, *arguments = shlex.split(line)
        if program == "cat":
            shown = Path(*arguments).read_text(encoding="utf-8-sig")
        else:
            assert program == "bayes-sym"
            result = CliRunner().invoke(cli, arguments, prog_name=program, catch_exceptions=False)
            shown = result.stdout + result.stderr
            assert result.exit_code == 0 or expected, shown
        assert "Traceback" not in shown
        assert doctest.OutputChecker().check_output(expected, shown, FLAGS), f"{line}\n{shown}"


@each_page
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, title, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(block, encoding="utf-8")
        elif language == "pycon":
            run_python(block, names)
        elif language == "console":
            run_commands(block)


@each_page
def test_link_targets_exist(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_reference_tables_are_current(page):
    update_tables = runpy.run_path(str(ROOT / "docs" / "tables.py"))["update_tables"]
    text = page.read_text(encoding="utf-8")
    assert update_tables(text) == text, "Run `python docs/tables.py`."
