"""Formulas are printed in textbook form and parse back to equal expressions."""

import random

import pytest
import sympy as sp
from sympy import Rational, beta, binomial, exp, factorial, gamma, log, pi, sqrt

import bayes_sym as bs
from bayes_sym.errors import InvalidInput
from bayes_sym.expressions.functions import Indicator, Phi, SampleMax
from bayes_sym.parsing.expressions.parse_expression import parse_formula
from bayes_sym.parsing.scope import Scope
from bayes_sym.render import Style, format_formula
from bayes_sym.render.printing.latex import LatexFormulaPrinter
from bayes_sym.render.printing.line_breaking import break_lines

theta, x, n, a, b, mu, sigma, d, i, c, g = sp.symbols("theta x n alpha beta mu sigma d i c gamma")
y = sp.IndexedBase("y")
total = sp.Sum(y[i], (i, 1, n))
SCOPE = Scope({s.name: s for s in (theta, x, n, a, b, mu, sigma, c, g)}, {y: n}, is_closed=True)


@pytest.mark.parametrize(
    ("expr", "text", "latex"),
    [
        (-theta * (theta - 1), "θ(1 − θ)", r"\theta(1 - \theta)"),
        ((mu - theta) ** 2, "(θ − μ)²", r"(\theta - \mu)^{2}"),
        (exp(theta * (-a - b)), "exp(−(α + β) θ)", r"e^{-(\alpha + \beta) \theta}"),
        ((a + x) / (a + b + n), "(x + α)/(n + α + β)", r"\frac{x + \alpha}{n + \alpha + \beta}"),
        (beta(a + x, b + n - x), "B(x + α, n − x + β)", r"B(x + \alpha, n - x + \beta)"),
        (total / n, "ȳ", r"\bar{y}"),
        (SampleMax(y, n), "y₍ₙ₎", "y_{(n)}"),
        (binomial(n, x) / factorial(x), "C(n, x)/x!", r"\frac{\binom{n}{x}}{x!}"),
        (1 / sqrt(2 * pi * sigma**2), "1/√(2πσ²)", r"\frac{1}{\sqrt{2 \pi \sigma^{2}}}"),
        (Phi(x / sigma), "Φ(x/σ)", r"\Phi\left(\frac{x}{\sigma}\right)"),
        (theta ** (-a - 1), "θ^(−(α+1))", r"\theta^{-(\alpha + 1)}"),
        (sp.Abs(d - theta), "|θ − d|", r"|\theta - d|"),
        (sp.And(theta > 0, theta < 1), "0 < θ < 1", r"0 < \theta < 1"),
        (sp.loggamma(x) ** 2, "(log Γ(x))²", r"(\log \Gamma(x))^{2}"),
        (sp.Mod(x, 2) * a, "α Mod(x, 2)", r"\alpha(x \bmod 2)"),
        (sp.MatrixSymbol("C", 2, 2) ** -2, "C⁻²", "C^{-2}"),
        (a - 1 > 0, "α > 1", r"\alpha > 1"),
        (Indicator(theta > c), "1{θ > c}", r"\mathbf{1}\{\theta > c\}"),
        (
            sp.Piecewise((0, a < 1), (a, True)),
            "{ 0 if α < 1; α otherwise }",
            r"\begin{cases} 0 & \text{if }\alpha < 1 \\ \alpha & \text{otherwise} \end{cases}",
        ),
    ],
)
def test_textbook_forms(expr, text, latex):
    assert format_formula(expr, "text") == text.replace("ȳ", "y\u0304")
    assert format_formula(expr, "latex") == latex


def test_the_roots_of_two_negative_numbers_are_not_joined():
    assert format_formula(sqrt(a) * sqrt(b), "latex") == r"\sqrt{\alpha} \sqrt{\beta}"


def test_matrix_prints_on_one_line():
    assert format_formula(sp.ImmutableMatrix([[n / c, 0], [0, c**2]])) == "[[n/c, 0], [0, c²]]"


def test_symbol_name_is_escaped():
    latex = format_formula(sp.Symbol(r"\input{secret}%$") + 1, "latex")
    assert latex == r"\text{\textbackslash{}input\{secret\}\%\$} + 1"
    assert "\x1b" not in format_formula(sp.Symbol("\x1b[2J"), "text")


def test_style_overrides_symbol_latex():
    style = Style(symbols={"s2": r"\sigma^2"})
    assert format_formula(sp.Symbol("s2") ** 2 / n, "latex", style) == r"\frac{(\sigma^2)^{2}}{n}"


@pytest.mark.parametrize("source", [r"\input{x}", "a}", "a$b", "^^5cinput", r"\left(", ""])
def test_unsafe_symbol_latex_is_rejected(source):
    with pytest.raises(InvalidInput, match="plain mathematics"):
        Style(symbols={"s": source})


def test_percent_sign_in_a_symbol_does_not_start_a_comment():
    assert Style(symbols={"s": "a%"}).symbols == {"s": r"a\%"}


def generate_formula(rng, depth):
    if depth == 0:
        return rng.choice([theta, x, n, a, b, mu, sigma, c, g, total, total / n, pi, sp.S(2), Rational(3, 2), sp.S(1)])
    u, v = generate_formula(rng, depth - 1), generate_formula(rng, rng.randrange(depth))
    options = [
        *[lambda: u + v, lambda: u - v, lambda: u * v, lambda: -u * v, lambda: u / v] * 2,
        lambda: u ** rng.choice([2, 3, -1, -2]),
        lambda: sqrt(2 * pi * (u**2 + 1)),
        lambda: rng.choice([theta, a + n, 2 * pi * sigma]) ** (v / (1 + v**2)) * u,
        lambda: exp(-(v**2) / (1 + v**2)) * u,
        lambda: u * log(rng.choice([x, 1 + v**2])),
        lambda: u / gamma(rng.choice([a, a + total])),
    ]
    return rng.choice(options)()


def evaluate_formula(expr):
    numbers = dict(zip((theta, x, a, b, mu, sigma, c, g), (0.3, 2.2, 1.7, 2.9, 0.8, 1.3, 0.45, 3.1), strict=True))
    return complex(expr.subs(n, 3).doit().xreplace({y[1]: 0.7, y[2]: 1.9, y[3]: 2.3}).xreplace(numbers))


@pytest.mark.parametrize("seed", range(6))
def test_random_formulas_round_trip_with_and_without_line_breaks(seed):
    rng, printer = random.Random(seed), LatexFormulaPrinter()
    for _ in range(20):
        expr = generate_formula(rng, 4)
        if expr.has(sp.zoo, sp.nan):
            continue
        narrow = " ".join(break_lines(printer.print_formula(expr, 90), 90, printer.measure_width, printer.times))
        for printed in (format_formula(expr, "latex"), format_formula(expr, "text"), narrow):
            assert evaluate_formula(parse_formula(printed, SCOPE)) == pytest.approx(evaluate_formula(expr), rel=1e-8), (
                printed
            )


def test_shortest_interval_prints_as_argmin():
    result = bs.Problem("t ~ Cauchy(0, 1); x ~ N(t, 1)", "hdi(0.9)").solve()
    assert result.latex().startswith(r"\operatorname*{arg\,min}_{l < u}\left\{u - l : \int_{l}^{u}")
