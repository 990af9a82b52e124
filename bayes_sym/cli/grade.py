"""The `bayes-sym grade` subcommand."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bayes_sym.cli.options import FILE_PATH, encoding_option

if TYPE_CHECKING:
    from bayes_sym.homework.batch.points import AttemptPolicy, Mark, StudentTotal

EXAMPLES = """\b
Examples:
  bayes-sym grade sheet.toml answers.csv -o marks.csv
  bayes-sym grade sheet.toml submissions.zip -o marks.csv --hint
  bayes-sym grade sheet.toml export.csv -o marks.csv --overrides overrides.csv --gradebook canvas

ANSWERS is a CSV, TSV or xlsx table, such as a course site's export, or a directory or zip archive with a .tex, .md,
.qmd, .Rmd, .ipynb or .txt file for each student. Beside marks.csv go marks-totals.csv; marks-slips.csv, the count of
each slip; marks.html, the class report; and marks-feedback/, with a page for each student.
"""


def _get_output_paths(output: Path, gradebook: str | None, inputs: Sequence[Path]) -> dict[str, Path]:
    """Return the path of each output; raise `click.UsageError` if one would overwrite or become one of `inputs`."""
    if output.suffix.lower() in (".xls", ".ods", ".html") or not output.parent.is_dir():
        raise click.UsageError("The output is a table; give -o a .csv, .tsv or .xlsx file in an existing directory.")
    paths = {"marks": output, **{name: output.with_stem(f"{output.stem}-{name}") for name in ("totals", "slips")}}
    paths |= {"gradebook": output.with_name(f"{output.stem}-{gradebook}.csv")} if gradebook else {}
    paths |= {"report": output.with_suffix(".html"), "feedback": output.with_name(f"{output.stem}-feedback")}
    for source in filter(Path.exists, inputs):
        if output.resolve().is_relative_to(source.resolve()) and source.is_dir():
            raise click.UsageError(f"{output} would be read as a submission in the next run; put it outside {source}.")
        for path in paths.values():
            if path.exists() and path.samefile(source):
                raise click.UsageError(f"{path} is an input and would be overwritten; give -o another name.")
    return paths


def _print_summary(marks: Sequence[Mark], totals: Sequence[StudentTotal]) -> None:
    statuses = Counter(mark.outcome.status for mark in marks)
    counts = (f"{count} {status}" for status, count in sorted(statuses.items()))
    click.echo(", ".join([f"{len(marks)} answers", *counts]))
    if partly_checked_count := sum(bool(mark.outcome.unchecked) for mark in marks):
        click.echo(f"{partly_checked_count} with rows that could not be checked; see the column “unchecked”.")
    if noted_count := sum(bool(mark.notes) for mark in marks):
        click.echo(f"{noted_count} with a remark, such as blank or superseded; see the column “note”.")
    if review_count := sum(total.needs_review for total in totals):
        click.echo(f"{review_count} of {len(totals)} totals are provisional; see the review queue in the report.")


@click.command(epilog=EXAMPLES)
@click.argument("sheet_path", metavar="SHEET", type=FILE_PATH)
@click.argument("answers", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE_PATH, required=True, help="Write the marks to this CSV, TSV or xlsx file.")
@click.option("--overrides", type=FILE_PATH, help="A table of student, problem, points and comment.")
@click.option(
    "--attempt", type=click.Choice(["last", "first", "best"]), default="last", help="The attempt that counts."
)
@click.option("--gradebook", type=click.Choice(["canvas", "moodle"]), help="Also write the totals for this site.")
@encoding_option
@click.option("--hint", is_flag=True, help="Write feedback that does not reveal the answers.")
@click.option("--workers", type=click.IntRange(1), help="Processes to use. By default, one for each core.")
def command(
    sheet_path: Path,
    answers: Path,
    output: Path,
    overrides: Path | None,
    attempt: AttemptPolicy,
    gradebook: str | None,
    encoding: str,
    hint: bool,
    workers: int | None,
) -> None:
    """Mark a class's answers to a problem sheet."""
    inputs = [sheet_path, answers, *filter(None, [overrides])]
    paths = _get_output_paths(output, gradebook, inputs)
    from bayes_sym.homework.batch import grade, output_tables, points, report
    from bayes_sym.homework.batch.answer_tables import read_answer_table
    from bayes_sym.homework.batch.overrides import read_overrides
    from bayes_sym.parsing.problem_sheets import read_sheet

    sheet = read_sheet(sheet_path)
    items = grade.solve_sheet(sheet)
    if answers.is_dir() or answers.suffix.lower() == ".zip":
        from bayes_sym.homework.batch.submission_files import read_submission_files

        submissions, messages = read_submission_files(answers, sheet, encoding, inputs)
    else:
        submissions, messages = read_answer_table(answers, sheet, encoding)
    overridden = read_overrides(overrides, sheet, submissions, encoding) if overrides else {}
    with click.progressbar(length=len(submissions), label="Marking", file=sys.stderr, show_pos=True) as bar:
        outcomes = grade.grade_submissions(items, submissions, hint=hint, workers=workers, on_progress=bar.update)
    marks = points.compute_marks(sheet, submissions, outcomes, overridden, attempt)
    totals = points.compute_totals(sheet, marks)
    output_tables.write_marks(output, marks)
    output_tables.write_totals(paths["totals"], sheet, totals)
    output_tables.write_mistake_counts(paths["slips"], marks)
    if gradebook:
        output_tables.write_gradebook(paths["gradebook"], gradebook, sheet.title or sheet_path.stem, sheet, totals)
    report.write_report(paths["report"], sheet, marks, totals)
    report.write_feedback_pages(paths["feedback"], sheet, totals)
    _print_summary(marks, totals)
    if unanswered := [item.id for item in sheet.items if all(entry.problem != item.id for entry in submissions)]:
        messages.append(f"{answers} has no answers to {', '.join(unanswered)}.")
    click.echo("\n".join([*messages, f"Wrote {', '.join(map(str, paths.values()))}."]))
