"""Shared benchmark helpers: timeouts, cold-cache timing and Markdown tables."""

import inspect
import json
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import sympy
from sympy.core.cache import clear_cache

USAGE_HEADER = ("seconds", "CPU seconds", "peak MB, all processes")
_CACHED_FUNCTION_TYPE = type(cache(len))


class Timeout(BaseException):
    """Raised from a timer, so that no `except Exception` swallows it."""


def call_with_timeout(seconds: float, call: Callable[[], Any]) -> Any:
    def raise_timeout(*_):
        raise Timeout

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        return call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _find_cached_functions() -> list[Any]:
    """Return the memoized functions of bayes_sym, except those without parameters, which build tables such as the
    grammar.
    """
    modules = [module for name, module in sys.modules.items() if name.startswith("bayes_sym")]
    memos = (item for module in modules for item in vars(module).values() if type(item) is _CACHED_FUNCTION_TYPE)
    return [memo for memo in memos if inspect.signature(memo).parameters]


def time_cold_call(call: Callable[[], Any], timeout: float, repeats: int = 3) -> tuple[float, Any]:
    """Return the minimum time of up to `repeats` runs with cleared caches (one run if slow), and
    the result of `call`.
    """
    times: list[float] = []
    while len(times) < repeats and sum(times) < 1:
        clear_cache()
        for memo in _find_cached_functions():
            memo.cache_clear()
        start = time.perf_counter()
        result = call_with_timeout(timeout, call)
        times.append(time.perf_counter() - start)
    return min(times), result


def write_sheet(path: Path, problems: Iterable[Mapping[str, str]]) -> None:
    tables = ("".join(f"{key} = {json.dumps(text)}\n" for key, text in problem.items()) for problem in problems)
    path.write_text("".join(f"[[problem]]\n{table}" for table in tables))


def _measure_memory(process: psutil.Process) -> float:
    """Return the resident megabytes of `process` and its descendants. A shared page counts once for each."""
    with suppress(psutil.Error):  # a worker may end while it is being measured
        return sum(item.memory_info().rss for item in (process, *process.children(recursive=True))) / 1e6
    return 0


def measure_command(arguments: list[str], directory: Path) -> list[str]:
    """Run `bayes-sym` with `arguments` in `directory`, and return the cells under `USAGE_HEADER`."""
    start, before, peak = time.perf_counter(), os.times(), 0.0
    process = psutil.Popen([sys.executable, "-m", "bayes_sym", *arguments], cwd=directory, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, _measure_memory(process))
        time.sleep(0.1)
    seconds, after = time.perf_counter() - start, os.times()
    assert process.returncode == 0, arguments
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return [f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{peak:.0f}"]


def format_table(header: list[str], rows: Iterable[Iterable[Any]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def format_milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.01)}f}"


def describe_machine() -> str:
    return (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}, SymPy {sympy.__version__}."
    )
