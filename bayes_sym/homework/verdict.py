"""The result of checking an answer, overall and for each row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bayes_sym.homework.verdict_rows import Row

Status = Literal["correct", "incorrect", "unreadable", "undecided"]
FinalAnswer = Literal["correct", "incorrect"]
Certainty = Literal["proved", "numerical", "rounded"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """The outcome of `Problem.check` or `check_algebra`.

    Attributes
    ----------
    status : {"correct", "incorrect", "unreadable", "undecided"}
        The outcome for the whole answer.
    feedback : str
        The explanation for the student.
    line : int or None
        The first incorrect row, counted from 1 over the rows that contain mathematics.
    mistake : str or None
        The name of the likely mistake.
    counterexample : str or None
        A sentence with values at which the submitted and expected answers differ.
    certainty : {"proved", "numerical", "rounded"} or None
        How a correct answer was confirmed.
    rows : tuple of Row
        Each row with its status.
    unchecked : tuple of int
        The rows that could not be checked, which `status` does not cover.
    final_answer : {"correct", "incorrect"} or None
        The outcome for the final formula alone; None if there is none or it was not decided.
    has_one_carried_error : bool
        Whether exactly one row is wrong, and the final formula is wrong only because it follows from that row.

    Examples
    --------
    >>> import bayes_sym as bs
    >>> verdict = bs.check_algebra("(a + b)^2 = a^2 + b^2")
    >>> verdict.status, verdict.counterexample
    ('incorrect', 'At a = 2, b = 1, yours gives 5 and the start of the chain is 9.')
    """

    status: Status
    feedback: str
    line: int | None = None
    """For solution steps, the first wrong row, counted from 1 over the rows that contain mathematics."""
    mistake: str | None = None
    """The short name of the likely mistake."""
    counterexample: str | None = None
    certainty: Certainty | None = None
    """How a correct answer was confirmed."""
    rows: tuple[Row, ...] = ()
    unchecked: tuple[int, ...] = ()
    """The rows with an assertion that could not be checked. `status` does not cover them."""
    final_answer: FinalAnswer | None = None
    has_one_carried_error: bool = False

    @property
    def read_as(self) -> str:
        """How the answer was read, a row to a line."""
        from bayes_sym.homework.verdict_formatting import format_parsed_row

        return "\n".join(format_parsed_row(row) for row in self.rows)

    def __repr__(self) -> str:
        from bayes_sym.homework.verdict_formatting import format_text
        from bayes_sym.render.transliteration import adapt_to_stdout

        return adapt_to_stdout(format_text(self))

    def _repr_html_(self) -> str:
        from bayes_sym.homework.verdict_formatting import format_html

        return format_html(self)
