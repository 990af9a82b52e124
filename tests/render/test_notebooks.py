"""The notebooks run, and their sliders move in a real browser."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
EXPECTED_OUTPUT = {
    "bayes-estimation": [r"{Beta}(x + \alpha, n - x + \beta)", r"\frac{x + 1}{n + 2}", r"\frac{1}{6 n}"],
    "signal-processing": [r"\hat{A}_{\text{ML}} = \bar{x}"],
    "paper-table": [r"\begin{tabular}", "LINEX", "| exact risk |", "def estimate(", "estimate <- function("],
    "checking-homework": ["incorrect mode-for-mean", "2 ['right', 'wrong', 'carried', 'carried']"],
    "risk-and-minimax": [r"\frac{\theta(1 - \theta)}{n}", "is minimax"],
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    text = "".join(output.get("text") or output.data.get("text/markdown", "") for output in outputs)
    assert outputs
    assert [formula for formula in EXPECTED_OUTPUT.get(path.stem, ()) if formula not in text] == []


@pytest.fixture
def address(tmp_path, require):
    """The URL of a locally served notebook with sliders."""
    found = shutil.which("chromium") and all(map(importlib.util.find_spec, ("voila", "playwright")))
    require(found, "Chromium, or the browser extra,")
    source = 'import bayes_sym\nbayes_sym.sliders("p ~ Beta(a, b); x ~ Binomial(n, p)", a=2, b=5, n=10, x=7)'
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)], metadata=kernel), tmp_path / "s.ipynb"
    )
    command = [sys.executable, "-m", "voila", "s.ipynb", "--no-browser", "--Voila.ip=127.0.0.1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
        finally:
            server.terminate()


def test_sliders_move_in_a_browser(address):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith((address, "blob:")), lambda route: route.abort())
        page.goto(address, timeout=90_000)
        picture = page.locator("img.widget-image")
        picture.wait_for(timeout=90_000)
        before, source = picture.screenshot(), picture.get_attribute("src")
        n, x = (page.locator(".widget-slider").filter(has=page.get_by_text(name, exact=True)) for name in "nx")
        track = n.locator(".noUi-base").bounding_box()
        n.locator(".noUi-handle").hover()
        page.mouse.down()
        page.mouse.move(track["x"] - 20, track["y"], steps=5)
        page.mouse.up()
        expect(x.locator(".widget-readout")).to_have_text("1", timeout=30_000)
        expect(picture).not_to_have_attribute("src", source, timeout=30_000)
        assert picture.screenshot() != before
