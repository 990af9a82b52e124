"""The site's data, its responses to the page's requests and its build errors, without a browser."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from bayes_sym.cli import cli
from bayes_sym.parsing.problem_sheets import read_sheet
from bayes_sym.site import bundle
from bayes_sym.site.browser.dispatch import handle_request
from bayes_sym.site.content import EXAMPLES, build_practice_content

QUERY = {"model": "p ~ Beta(a, b)\nx ~ Binomial(n, p)"}


def send_request(method, **request):
    return json.loads(handle_request(method, json.dumps(request), 10))


@pytest.fixture(scope="module")
def problems():
    return json.loads(json.dumps(build_practice_content(read_sheet(Path(__file__).with_name("sheet.toml")), 0, {})))


def test_problem_not_for_practice_is_absent(problems):
    assert [problem["id"] for problem in problems] == ["coin", "calls", "delay"]
    assert "exam" not in json.dumps(problems)


def test_wording_is_escaped_and_its_macros_expanded(problems):
    assert "&lt;b&gt;Bold" in problems[2]["view"]["html"] and r"\mathrm{Gamma}" in problems[1]["view"]["html"]


def test_variant_from_json_continues_the_built_sequence(problems):
    source, view = problems[1]["source"], problems[1]["view"]
    assert send_request("drawVariant", source=source, startIndex=0)["result"] == view
    following = send_request("drawVariant", source=source, startIndex=view["drawIndex"] + 1)["result"]
    assert following["items"][0]["query"] != view["items"][0]["query"]


@pytest.mark.parametrize("query", EXAMPLES.values(), ids=EXAMPLES)
def test_example_has_steps_and_a_figure(query):
    assert len(send_request("deriveSteps", query=query, level="key", hasModel=True)["result"]) > 2
    assert send_request("drawFigure", query=query, positions=[])["result"]["chart"]["series"]


def test_slider_of_the_data_stays_in_its_range():
    figure = send_request("drawFigure", query=QUERY, positions=[2, 3, 5, 9])["result"]
    assert [(slider["label"], slider["value"]) for slider in figure["sliders"][2:]] == [("n", 5), ("x", 5)]
    assert figure["chart"]["marks"][0]["x"] == pytest.approx(7 / 10)


def test_slider_of_a_weight_stays_below_one():
    query = {"model": "t ~ Discrete({0.3: w, 0.7: 1 - w}); x ~ Bernoulli(t)"}
    slider = send_request("drawFigure", query=query, positions=[])["result"]["sliders"][0]
    assert slider["label"] == "w" and 0 < slider["min"] < 0.1 and 0.9 < slider["max"] < 1


def test_error_has_its_field_and_position():
    error = send_request("deriveSteps", query=QUERY | {"loss": "(p - d)^2 $ ?"}, level="key", hasModel=True)["error"]
    assert error["location"] == {"field": "loss", "prefix": "(p - d)^2 $ "}


def test_preview_is_the_same_for_right_and_wrong_working():
    options = dict(query=QUERY, macros={"s": "a + b"}, tolerance=None)
    assert send_request("previewWorking", text="x/n", **options)["result"] == {
        "rows": [{"html": r' <span class="math">\(\frac{x}{n}\)</span>'}],
        "message": "",
    }
    assert send_request("checkWorking", text=r"(x + a)/(n + \s)", hint=True, **options)["result"]["status"] == "correct"


def test_bundle_follows_the_requirements_for_a_browser(monkeypatch):
    requirements = {"bayes-sym": ["sympy", "click", "psutil; sys_platform != 'emscripten'", "pytest; extra == 'test'"]}
    monkeypatch.setattr(bundle.metadata, "requires", (requirements | {"sympy": ["mpmath"]}).get)
    assert list(bundle.find_dependencies()) == ["sympy", "mpmath"]


def test_missing_npm_is_named(tmp_path):
    result = CliRunner().invoke(cli, ["site", "-o", str(tmp_path)], env={"PATH": "", "BAYES_SYM_CACHE": str(tmp_path)})
    assert result.exit_code == 2 and "needs npm" in result.stderr


def test_foreign_page_is_not_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    result = CliRunner().invoke(cli, ["site", "-o", str(tmp_path)])
    assert result.exit_code == 2 and (tmp_path / "index.html").read_text() == "mine"
