"""Compilation of a LaTeX document to PDF."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from bayes_sym.errors import BayesSymError

TEX_TIMEOUT_SECONDS = 300


def compile_pdf(source: str) -> bytes:
    """Return the PDF of the complete LaTeX document `source`, without dates so that it is reproducible."""
    program = shutil.which("pdflatex")
    if program is None:
        raise BayesSymError("A PDF needs pdflatex, which was not found; install TeX Live, or write a .tex file.")
    command = [program, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "notes.tex"]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "notes.tex").write_text(r"\pdfinfoomitdate=1 \pdftrailerid{}" + source, encoding="utf-8")
        try:
            process = subprocess.run(
                command, cwd=directory, input=b"", capture_output=True, timeout=TEX_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise BayesSymError(
                f"pdflatex did not finish in {TEX_TIMEOUT_SECONDS} s; write a .tex file instead."
            ) from None
        if process.returncode:
            match = re.search(r"^! (.*?)\.?$", process.stdout.decode(errors="replace"), re.MULTILINE)
            cause = match[1] if match else "no reason"
            raise BayesSymError(f"pdflatex stopped ({cause}); write a .tex file to see where.")
        return Path(directory, "notes.pdf").read_bytes()
