"""Orders a student's attempts, by attempt number, then time, then row."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from bayes_sym.homework.batch.submissions import Submission

_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%A %d %B %Y", "%d-%b-%Y", "%d.%m.%Y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%m-%d-%Y", "%d-%m-%Y"),
)
_TIME = re.compile(
    r"(?P<date>.+?)(?:[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
    r" ?[A-Z]{0,5}(?:(?P<sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?)?"
)


def _parse_time(text: str, date_format: str) -> float:
    """Return `text` in seconds since the epoch, ignoring a named time zone; raise `ValueError` if it does not parse."""
    if (match := _TIME.fullmatch(" ".join(text.replace(",", " ").upper().split()))) is None:
        raise ValueError(text)
    fields = match.groupdict("0")
    hour = int(fields["hour"]) % 12 + 12 * (match["half"] == "PM") if match["half"] else int(fields["hour"])
    offset = (60 * int(fields["offset_hours"]) + int(fields["offset_minutes"])) * (-1 if match["sign"] == "-" else 1)
    midnight = datetime.strptime(match["date"], date_format).replace(tzinfo=UTC).timestamp()
    return midnight + 3600 * hour + 60 * (int(fields["minute"]) - offset) + float(fields["second"])


class AttemptOrder:
    """Sorts attempts under each date format that fits all the `times` of a table."""

    def __init__(self, times: Collection[str]) -> None:
        self.timestamps = []
        for date_format in _DATE_FORMATS:
            with contextlib.suppress(ValueError):
                self.timestamps.append({text: _parse_time(text, date_format) if text else 0.0 for text in times})

    def sort(self, submissions: Sequence[Submission]) -> tuple[list[int], bool]:
        """Return the indices of `submissions` from the earliest to the latest, and whether that order is certain."""
        orders = {
            tuple(
                sorted(range(len(submissions)), key=lambda k: (submissions[k].attempt or 0, times[submissions[k].time]))
            )
            for times in self.timestamps
        }
        if len(orders) == 1:
            return list(*orders), True
        numbers = [submission.attempt or 0 for submission in submissions]
        return sorted(range(len(numbers)), key=numbers.__getitem__), len(set(numbers)) == len(numbers)
