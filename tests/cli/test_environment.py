"""Pipes, interrupts, encodings and the files that a run leaves."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import bayes_sym as bs
from bayes_sym import cli
from bayes_sym.render.printing.line_breaking import BreakKind, break_lines, encode_break_mark, remove_break_marks
from bayes_sym.render.transliteration import transliterate
from bayes_sym.runtime import timeout
from bayes_sym.runtime.atomic_write import replace_file

COMMAND = [sys.executable, "-m", "bayes_sym"]
MODEL = ["theta ~ Beta(alpha, beta)", "x ~ Binomial(n, theta)"]


def test_derivation_opens_no_file_for_writing():
    script = f"""
import os, sys
def report_write(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        print(event, arguments[0])
sys.addaudithook(report_write)
import bayes_sym
bayes_sym.Model({";".join(MODEL)!r}).estimator().latex()
"""
    assert subprocess.check_output([sys.executable, "-B", "-c", script], encoding="utf-8") == ""


def test_closed_pipe_is_not_an_error():
    with subprocess.Popen([*COMMAND, "derive", *MODEL], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_main_disables_wildcard_expansion(monkeypatch):
    options = {}
    monkeypatch.setattr(cli, "cli", lambda **keywords: options.update(keywords))
    monkeypatch.setattr(cli.gc, "set_threshold", lambda threshold: None)
    cli.main()
    assert options["windows_expand_args"] is False


def test_output_is_created_in_destination_directory(tmp_path, monkeypatch):
    """On Windows a file inherits the access list of the directory in which it is created."""
    directories, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (directories.append(Path(old).parent), replace(old, new)))
    replace_file(tmp_path / "out.txt", "text")
    assert (directories, os.listdir(tmp_path)) == ([tmp_path], ["out.txt"])


@pytest.mark.skipif(sys.platform == "win32", reason="process groups are POSIX")
def test_interrupt_during_worker_startup_prints_no_traceback(tmp_path):
    (tmp_path / "sheet.toml").write_text(f'[[problem]]\nid = "q1"\nmodel = "{"; ".join(MODEL)}"\n')
    (tmp_path / "answers.csv").write_text("student,q1\n" + "".join(f"s{k},x/(n + {k})\n" for k in range(500)))
    arguments = [tmp_path / "sheet.toml", tmp_path / "answers.csv", "-o", tmp_path / "marks.csv", "--workers", "1"]
    with subprocess.Popen(
        [*COMMAND, "grade", *arguments],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not psutil.Process(process.pid).children():
            assert process.poll() is None
            time.sleep(0.02)
        time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1].decode()
    assert (process.returncode, errors.split()[-1], "Traceback" in errors) == (1, "Aborted!", False)


def test_print_works_in_a_legacy_encoding():
    script = f"""
import bayes_sym
problem = bayes_sym.Problem({";".join(MODEL)!r})
rule = problem.solve()
print(rule, repr(rule), rule.steps, problem, problem.model, problem.check("x/n"), sep=chr(10))
"""
    output = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONIOENCODING": "cp1252"})
    assert output.decode("cp1252").splitlines()[0] == "(x + alpha)/(n + alpha + beta)"
    assert b"\\u" not in output


def test_transliteration_separates_names():
    assert (
        transliterate("θ̂ = (nτ² x̄ + Σᵢxᵢ)/σ⁻² ≤ √π") == "theta_hat = (n tau^2 x_bar + sum_i x_i)/sigma^(-2) <= sqrt pi"
    )


def test_time_limit_accepts_numpy_numbers():
    with bs.time_limit(np.int64(50)), bs.time_limit(np.float32(50)):
        assert timeout.run_in_worker(abs, -1) == 1


def test_line_breaking_is_polynomial_in_the_nesting_depth():
    text, measured = "x", []
    for depth in reversed(range(40)):
        slash = encode_break_mark(2 * depth, BreakKind.SLASH)
        text = f"1{slash}/(1{encode_break_mark(2 * depth + 1, BreakKind.SUM)} + {text})"

    def measure_width(line):
        measured.append(line)
        assert len(measured) < 50_000
        return len(remove_break_marks(line))

    assert "".join(break_lines(text, 60, measure_width, "×")).replace(" ", "") == remove_break_marks(text).replace(
        " ", ""
    )
