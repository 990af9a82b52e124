"""Times a built site in Chromium on Linux: python benchmarks/site_timing.py DIRECTORY

Each time is given as elapsed seconds and as the CPU seconds of the Web Worker's thread, which other load affects less.
"""

import shutil
import statistics
import sys
import threading
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from bayes_sym.site.preview import create_server

ANSWERS = (
    "(x + a)/(n + a + b)",
    "x/n",
    r"\frac{x + a - 1}{n + a + b - 2}",
    "(x + 1)/(n + 2)",
    "n/(n + a + b) * x/n + a/(n + a + b)",
    "theta | x ~ Beta(x + a, n - x + b)\nE[theta | x] = (x + a)/(x + a + n - x + b)\n= (x + a)/(n + a + b)",
    "theta | x ~ Beta(x + a, n + b)\nE[theta | x] = (x + a)/(x + a + n + b)",
    "p(theta | x) propto theta^(x + a - 1) (1 - theta)^(n - x + b - 1)\nE[theta | x] = (a + x)/(a + b + n)",
    "(x + b)/(n + a + b)",
)


def read_clocks():
    """Return the elapsed time, and the CPU time of the browser's worker threads."""
    processes = psutil.Process().children(recursive=True)
    tasks = [task for process in processes for task in Path(f"/proc/{process.pid}/task").glob("*")]
    workers = [task for task in tasks if task.exists() and (task / "comm").read_text().startswith("DedicatedWorker")]
    return time.perf_counter(), sum(int((task / "schedstat").read_text().split()[0]) for task in workers) / 1e9


def time_check(page, answer):
    page.get_by_label("Your working").focus()
    page.wait_for_selector("#status[data-phase=idle]", state="attached")
    start = read_clocks()
    page.get_by_label("Your working").fill(answer)
    page.keyboard.press("Control+Enter")
    page.wait_for_selector(".verdict .notice")
    return [end - begin for begin, end in zip(start, read_clocks(), strict=True)]


def main(directory):
    with create_server(Path(directory), 0) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        start_time = time.perf_counter()
        page.goto(f"http://127.0.0.1:{server.server_port}/#derive")
        page.wait_for_selector(".derivation")
        end_time, cpu_seconds = read_clocks()
        print(f"first result: {end_time - start_time:.1f} s elapsed, {cpu_seconds:.1f} s CPU")
        page.wait_for_selector(".chart")
        elapsed, cpu = map(statistics.median, zip(*(time_check(page, answer) for answer in ANSWERS), strict=True))
        print(f"median of {len(ANSWERS)} checks: {1000 * elapsed:.0f} ms elapsed, {1000 * cpu:.0f} ms CPU")
        server.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
