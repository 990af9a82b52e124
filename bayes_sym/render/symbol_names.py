"""Splitting of a symbol name into stem, subscripts and primes."""

from __future__ import annotations

import re
import unicodedata

_NAME = re.compile(r"([^\W\d_]+)(\d*)((?:_[^\W_]+)*)(['′]*)")


def split_name(name: str) -> tuple[str, list[str], str]:
    """Return the stem, subscripts and primes of a name such as `sigma_A`, `a1` or `alpha'`.

    Any other name is all stem.
    """
    match = _NAME.fullmatch(unicodedata.normalize("NFKC", name))
    if not match:
        return name, [], ""
    stem, digits, scripts, primes = match.groups()
    return "lambda" if stem == "lamda" else stem, [part for part in (digits, *scripts.split("_")) if part], primes
