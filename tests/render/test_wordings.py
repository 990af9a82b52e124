"""Wordings in Markdown and LaTeX: what is typeset, what is rejected, and what each format receives."""

import html
import re

import pytest
from markdown_it import MarkdownIt

import bayes_sym as bs
from bayes_sym.render import math_commands
from bayes_sym.render.style import Style
from bayes_sym.render.symbol_categories import SymbolCategories
from bayes_sym.render.user_math import normalize_math
from bayes_sym.render.wording import parse_wording
from bayes_sym.render.writers.html import HtmlWriter
from bayes_sym.render.writers.latex import LatexWriter
from bayes_sym.render.writers.portable_markdown import protect_math


def write_wording(wording, writer=LatexWriter):
    errors = []
    return writer(SymbolCategories(), Style()).write_blocks(parse_wording(wording, errors)).strip(), errors


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        (r"$95\%$, $95%$ and $\Pr(A)$", r"$95\%$, $95\%$ and $\Pr(A)$"),
        (r"$\dfrac12$, $\overset{iid}{\sim}$", r"$\dfrac{1}{2}$, $\overset{iid}{\sim}$"),
        (r"$θx²$ or \(\bm x\)", r"$\theta x^{2}$ or $\boldsymbol{x}$"),
        ("so\n$$\na\n+ b\n$$\nholds", "so\n\\[\n  a + b\n\\]\nholds"),
        (r"\[a \\ b\]", "\\[\n  \\begin{gathered} a \\\\ b\\end{gathered}\n\\]"),
        (r"*a $x$* \textbf{b} `c$d_`", r"\emph{a $x$} \textbf{b} \texttt{c\$d\_}"),
        ("$5 or $6, <b> and E[x](1 - p)", r"\$5 or \$6, \textless{}b\textgreater{} and E{[}x{]}(1 - p)"),
        ("    indented\n    text", "indented text"),
    ],
)
def test_wording_is_typeset(wording, expected):
    assert write_wording(wording) == (expected, [])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x_i_j", "double subscript"),
        ("x^2'", "double superscript"),
        (r"\text{n_obs}", r"_ inside \text"),
        (r"\input{file}", r"unsupported command \input"),
        (r"\frac{1}", "lacks the argument"),
        (r"\left( x", r"lacks a \right"),
        (r"{\left( x} \right)", r"where \right belongs"),
        ("a & b", "outside an environment"),
        (r"\begin{cases} a & b & c \end{cases}", "3 columns"),
        (r"\begin{cases} a \end{matrix}", r"lacks \end{cases}"),
        ("x^^5c", "lacks the argument"),
        (r"\boldsymbol{" * 6 + "x" + "}" * 6, "nested too deeply"),
    ],
)
def test_invalid_formula_is_reported_and_shown_as_text(formula, message):
    latex, (error,) = write_wording(f"Let ${formula}$ and $y$.")
    assert message in error
    assert latex.startswith(r"Let \$") and latex.endswith("and $y$.")


def test_lists_and_tables_reach_html():
    text, errors = write_wording("3. a <i>\n4. $x<y$\n\n| $|x|$ | b |\n| - | - |\n| **c** | d |", HtmlWriter)
    assert not errors
    assert text.startswith('<ol start="3"><li><p>a &lt;i&gt;</p></li>')
    assert r"\(\vert{}x\vert{}\)" in text and "<strong>c</strong>" in text


def test_every_allowed_command_compiles(pdflatex):
    formulas = [
        *(f"a {name} b" for name in math_commands.SYMBOLS | math_commands.OPERATORS | math_commands.SPACES),
        *(name + "{A}" * count for name, count in math_commands.ARGUMENT_COUNTS.items()),
        *(rf"\left{name} a\right{name}" for name in math_commands.DELIMITERS),
        *(rf"\begin{{{name}}}[a]\\b\end{{{name}}}" for name in math_commands.MAX_COLUMN_COUNTS if name != "array"),
    ]
    body = "\n\n".join(f"${normalize_math(formula)}$" for formula in sorted(formulas))
    assert pdflatex(rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}\end{{document}}")


def test_protected_math_is_unchanged_by_markdown_rules():
    source = r"\operatorname{Var}_{\theta}\{\bar{x}_{1}\,\|y_{2}\|\} + a^* b^* + E[x](1 - p) <b> 0"
    protected = protect_math(source)
    assert html.unescape(MarkdownIt().renderInline(protected)) == protected
    assert "operatorname" not in protected and re.search(r"\\lbrace .*\\Vert .*\\rbrace", protected)


def test_style_symbol_must_be_well_formed():
    with pytest.raises(bs.InvalidInput, match="symbol 'a'"):
        bs.Style(symbols={"a": "a_b_c"})
