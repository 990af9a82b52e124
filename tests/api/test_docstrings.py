"""Every public callable has a docstring with its parameters and an example, and the examples run."""

import doctest
import inspect
import pydoc
import re

import pytest

import bayes_sym as bs
from bayes_sym.api.conjugate_prior import ConjugatePrior
from bayes_sym.api.general_rule import GeneralRule
from bayes_sym.homework.verdict import Verdict

FACADE_CLASSES = (
    bs.Model,
    bs.Problem,
    bs.Result,
    bs.Steps,
    bs.Figure,
    bs.Document,
    bs.Study,
    ConjugatePrior,
    GeneralRule,
    Verdict,
)
MEMBERS = {
    f"{cls.__name__}.{name}": member
    for cls in FACADE_CLASSES
    for name, member in vars(cls).items()
    if not name.startswith("_")
}
CALLABLES = {
    **{name: getattr(bs, name) for name in bs.__all__ if callable(getattr(bs, name)) and name not in ("d", "i")},
    **{cls.__name__: cls for cls in FACADE_CLASSES},
    **{name: member for name, member in MEMBERS.items() if inspect.isfunction(member)},
}


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(CALLABLES[name].__doc__ or "", {}, name, None, 0)
    assert any(example.want for example in examples.examples), f"{name} has no example with an expected output."
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=report.append).failed, "".join(report)


def test_docstrings_list_every_parameter():
    missing = []
    for name, function in CALLABLES.items():
        if (inspect.isfunction(function) or name in ("Model", "Problem", "Style")) and "GeneralRule" not in name:
            headings = re.findall(r"^(\S.*?)(?: : .*)?\n    \S", inspect.getdoc(function) or "", re.MULTILINE)
            documented = {"self", *re.findall(r"\w+", " ".join(headings))}
            missing += [(name, each) for each in inspect.signature(function).parameters if each not in documented]
    assert missing == []


def test_public_properties_have_docstrings():
    properties = {name: member for name, member in MEMBERS.items() if inspect.isdatadescriptor(member)}
    assert "Result.conditions" in properties
    assert [name for name, member in properties.items() if not member.__doc__] == []


def test_help_shows_family_conventions_and_density():
    text = pydoc.render_doc(bs.Gamma, renderer=pydoc.plaintext)
    assert "Gamma(shape, rate=…) or Gamma(shape, scale=…)" in text
    assert "b^a x^(a−1) e^(−b x)/Γ(a)" in text
    assert "`scale` (b = 1/scale)" in text
