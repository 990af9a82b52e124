"""Checks final answers and solution steps, identifies the likely mistake, and grades batches of submissions."""

from bayes_sym.homework.checking.check_answer import check_algebra, check_answer
from bayes_sym.homework.verdict import Verdict
from bayes_sym.homework.verdict_rows import Row

__all__ = ["Row", "Verdict", "check_algebra", "check_answer"]
