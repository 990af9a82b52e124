"""The `bayes-sym site` subcommand."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from bayes_sym.cli.notes import print_problem_messages
from bayes_sym.cli.options import FILE_PATH

EXAMPLES = """\b
Examples:
  bayes-sym site -o public --serve
  bayes-sym site sheet.toml -o public

The first build downloads the runtime with npm and pip, and needs Node.js 20 or later. Upload the directory to any web
host. The solver runs on the student's machine, so the site is for practice and not for marks.

The exit status is 1 if a problem failed; the others are still written.
"""


@click.command(epilog=EXAMPLES)
@click.argument("sheet", type=FILE_PATH, required=False)
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), required=True, help="The site's directory."
)
@click.option("--seed", type=int, default=0, metavar="S", help="The seed of the variants. By default, 0.")
@click.option("--serve", is_flag=True, help="Then preview the site on this machine, until Ctrl-C.")
def command(sheet: Path | None, output: Path, seed: int, serve: bool) -> None:
    """Write a static site on which students derive and practise in a browser, with nothing to install."""
    from bayes_sym.parsing.problem_sheets import read_sheet
    from bayes_sym.site.build import build_site
    from bayes_sym.site.preview import create_server

    failures = build_site(read_sheet(sheet) if sheet else None, output, seed, partial(click.echo, err=True))
    print_problem_messages(failures)
    byte_count = sum(path.stat().st_size for path in (output / "assets").rglob("*") if path.is_file())
    click.echo(f"Wrote {output} ({byte_count / 1e6:.1f} MB).")
    if serve:
        with create_server(output) as server, suppress(KeyboardInterrupt):
            click.echo(f"Serving it at http://127.0.0.1:{server.server_port}/ until Ctrl-C.")
            server.serve_forever()
    sys.exit(1 if failures else 0)
