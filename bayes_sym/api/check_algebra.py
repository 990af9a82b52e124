"""The public check of algebraic relation chains, which needs no model."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayes_sym.homework.verdict import Verdict


def check_algebra(text: str, *, assume: str | None = None, hint: bool = False) -> Verdict:
    """Check chains of equalities such as ``a = b = c``, without a model.

    Parameters
    ----------
    text : str
        One or more rows of plain text or LaTeX. Symbols are real.
    assume : str, optional
        Conditions on the symbols, such as ``"a > 0, b > 0"``.
    hint : bool, default False
        If true, the feedback does not reveal the expected answer.

    Returns
    -------
    Verdict
        The status, the feedback and the first incorrect row. Malformed text gives the status ``"unreadable"``.

    Raises
    ------
    InvalidInput
        If `assume` is invalid.

    Examples
    --------
    >>> import bayes_sym as bs
    >>> bs.check_algebra("sqrt(a^2) = a").status
    'incorrect'
    >>> bs.check_algebra("sqrt(a^2) = a", assume="a > 0").status
    'correct'
    """
    from bayes_sym import homework

    return homework.check_algebra(text, assume=assume, hint=hint)
