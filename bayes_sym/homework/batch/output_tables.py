"""Writes the tables of grading: marks, mistake counts, totals, and the totals in a gradebook's import format."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from bayes_sym.homework.batch.points import Mark, StudentTotal
from bayes_sym.homework.batch.spreadsheet_io import write_table
from bayes_sym.parsing.problem_sheets import Sheet

_MARK_COLUMNS = (
    *("student", "problem", "status", "line", "mistake", "unchecked", "feedback", "note", "row", "answer", "read_as"),
    *("student_id", "final_answer", "source_line", "needs_review", "points", "max_points"),
)


def write_marks(path: Path, marks: Sequence[Mark]) -> None:
    def get_cells(mark: Mark) -> list[object]:
        fields = mark.submission._asdict() | mark.outcome._asdict()
        fields |= {
            "student": mark.submission.student.name,
            "student_id": mark.submission.student.id,
            "note": "; ".join(filter(None, [*mark.notes, mark.comment])),
            "source_line": mark.source_line,
            "needs_review": "yes" if mark.review_reasons else "",
            "points": mark.points,
            "max_points": mark.max_points,
        }
        return [fields[column] for column in _MARK_COLUMNS]

    write_table(path, [_MARK_COLUMNS, *map(get_cells, marks)])


def group_by_problem(marks: Sequence[Mark]) -> dict[str, list[Mark]]:
    """Return the marks that are not superseded, by problem id."""
    grouped = defaultdict(list)
    for mark in marks:
        if not mark.is_superseded:
            grouped[mark.submission.problem].append(mark)
    return grouped


def count_mistakes(marks: Sequence[Mark]) -> list[tuple[str, int]]:
    """Return (mistake, count) pairs for the incorrect answers in `marks`, most frequent first."""
    return Counter(m.outcome.mistake or "other" for m in marks if m.outcome.status == "incorrect").most_common()


def write_mistake_counts(path: Path, marks: Sequence[Mark]) -> None:
    rows = [(problem, *count) for problem, group in group_by_problem(marks).items() for count in count_mistakes(group)]
    write_table(path, [("problem", "mistake", "count"), *rows])


def write_totals(path: Path, sheet: Sheet, totals: Sequence[StudentTotal]) -> None:
    ids = [item.id for item in sheet.items]
    rows = [
        (
            total.student.name,
            total.student.id,
            *(total.marks[name].points if name in total.marks else None for name in ids),
            total.points,
            "yes" if total.needs_review else "",
        )
        for total in totals
    ]
    write_table(path, [("student", "student_id", *ids, "total", "needs_review"), *rows])


def write_gradebook(path: Path, site: str, title: str, sheet: Sheet, totals: Sequence[StudentTotal]) -> None:
    """Write `totals` as the assignment `title`, in the import format of `site`, which is "canvas" or "moodle"."""
    rows: list[Sequence[object]]
    students = [(total.student, total.points) for total in totals if total.student.name]
    if site == "canvas":
        rows = [
            ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", title),
            ("Points Possible", "", "", "", "", sum(item.points for item in sheet.items)),
            *(
                (s.name, s.site_id, s.sis_id or s.id_number, s.username or s.email, "", points)
                for s, points in students
            ),
        ]
    else:
        rows = [
            ("Full name", "ID number", "Email address", "Username", title),
            *((s.name, s.sis_id or s.id_number, s.email, s.username, points) for s, points in students),
        ]
    write_table(path, rows)
