"""Messages on standard error about what a slow command is doing."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from bayes_sym.runtime.executors import try_start_thread

DELAY_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 0.25


@contextmanager
def report_slow_stages(first_stage: str) -> Iterator[Callable[[str], None]]:
    """Provide a function that sets the current stage. After `DELAY_SECONDS`, print each stage that is current."""
    stages, is_finished, lock = [first_stage], threading.Event(), threading.Lock()

    def print_stages() -> None:
        printed = ""
        while not is_finished.wait(POLL_INTERVAL_SECONDS if printed else DELAY_SECONDS):
            with lock:
                if printed != stages[-1] and not is_finished.is_set():
                    printed = stages[-1]
                    click.echo(f"{printed}...", sys.__stderr__)  # it depends on timing, so it is never captured

    try_start_thread(print_stages)
    try:
        yield stages.append
    finally:
        with lock:
            is_finished.set()
