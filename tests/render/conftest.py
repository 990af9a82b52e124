"""Fixtures for cached solutions of every problem kind, and for the typesetting programs."""

import os
import re
import shutil
import subprocess
from functools import cache

import pytest

import bayes_sym as bs

BINOMIAL = "theta ~ Beta(alpha, beta); x ~ Binomial(n, theta)"
POISSON = "theta ~ Gamma(alpha, rate=beta); x[1..n] ~ Poisson(theta)"
NORMAL = "theta ~ N(mu, tau^2); x[1..n] ~ N(theta, sigma^2)"
NORMAL_GAMMA = "v ~ InverseGamma(a, scale=b); mu ~ N(m, v/k); x[1..n] ~ N(mu, v)"
PROBLEMS = {
    "bayes risk": {"model": BINOMIAL, "find": "bayes_risk"},
    "mode with branches": {"model": BINOMIAL, "loss": "zero_one"},
    "own rule": {"model": BINOMIAL, "find": "risk", "rule": "x/n"},
    "marginal": {"model": BINOMIAL, "find": "marginal"},
    "median": {"model": BINOMIAL, "loss": "absolute"},
    "linex": {"model": POISSON, "loss": "linex(a)"},
    "stein": {"model": POISSON, "loss": "stein", "find": "posterior_risk"},
    "predictive": {"model": POISSON, "find": "predictive"},
    "conjugate prior": {"model": "theta ~ Flat(0, oo); x[1..n] ~ Poisson(theta)", "find": "conjugate_prior"},
    "one normal": {"model": "theta ~ N(mu, tau^2); x ~ N(theta, sigma^2)"},
    "normal sample": {"model": NORMAL},
    "normal density": {"model": NORMAL, "find": "posterior"},
    "shorthand": {"model": NORMAL + "; let c = sigma^2/tau^2", "find": "bayes_risk"},
    "tail": {"model": NORMAL, "find": "probability", "event": "theta > c"},
    "regression": {"model": "b ~ N(m, tau^2); y[1..n] ~ N(b*t[i], sigma^2)"},
    "variance": {"model": "v ~ InverseGamma(a, scale=b); x[1..n] ~ N(mu, v)"},
    "two parameters": {"model": NORMAL_GAMMA, "target": "v"},
    "truncated": {"model": "A ~ Uniform(-c, c); x[1..n] ~ N(A, sigma^2)"},
    "moving support": {"model": "t ~ Pareto(shape=a, scale=m); x[1..n] ~ Uniform(0, t)", "loss": "hit_or_miss(w)"},
    "censored": {"model": "l ~ Gamma(a, rate=b); t[1..n] ~ Exponential(rate=l) censored after r", "find": "posterior"},
    "mixture": {"model": "p ~ Mixture({Beta(a1, b1): w, Beta(a2, b2): 1-w}); x ~ Binomial(n, p)"},
    "two points": {"model": "p ~ Discrete({p1: w, p2: 1-w}); x[1..n] ~ Bernoulli(p)", "find": "predictive"},
    "soft threshold": {"model": "s ~ Laplace(0, b); y ~ N(s, sigma^2)", "loss": "map"},
    "spike": {"model": "mu ~ Mixture({Point(0): 1-w, N(0, 3): w}); y ~ N(mu, 1)", "loss": "absolute"},
    "vector": {"model": "(p1,p2,p3) ~ Dirichlet(a1,a2,a3); (x1,x2,x3) ~ Multinomial(n,p1,p2,p3)", "target": "p1 - p2"},
    "jeffreys": {"model": "p ~ Jeffreys; x ~ Binomial(n, p)", "find": "prior"},
    "no closed form": {"model": "theta ~ Cauchy(m, s); x[1..n] ~ N(theta, sigma^2)"},
    "long numbers": {"model": "q ~ Discrete({0.1: 0.3, 0.5: 0.7}); x ~ Binomial(8, q)", "find": "risk"},
    "observed": {"model": "m ~ N(0, 100); y[1..n] ~ N(m, 0.25); observe y = [1.2, 0.35, -2]"},
    "two samples": {"model": "a ~ Flat; b ~ Flat; x[1..n] ~ N(a, 1); y[1..m] ~ N(b, 1)", "target": "a - b"},
    "student": {"model": NORMAL_GAMMA, "find": "predictive"},
    "numbers": {"model": "p ~ Beta(2, 3); x ~ Binomial(10, p); observe x = 7", "find": "interval(0.9)"},
    "truncated gamma": {"model": "t ~ Uniform(0.25, 1.5); x[1..3] ~ Poisson(t); observe x = [1, 0, 2]"},
    "scale": {"model": "t ~ Gamma(a, scale=s); x[1..n] ~ Poisson(t)", "target": "exp(-t)"},
    "decimals": {"model": "t ~ Gamma(2.5, rate=0.4); x ~ Poisson(t); observe x = 12", "loss": "linex(0.5)"},
    "beta tail": {
        "model": "p ~ Beta(2, 3); x ~ Binomial(10, p); observe x = 7",
        "find": "probability",
        "event": "p > 0.6",
    },
    "point null": {
        "model": "m ~ Mixture({Point(0): 1/2, N(0, v): 1/2}); x[1..n] ~ N(m, 1)",
        "find": "bayes_factor",
        "event": "m = 0",
    },
    "weights": {"model": "p ~ Mixture({Beta(2, 8): 3/4, Beta(8, 2): 1/4}); y ~ Binomial(43, p); observe y = 15"},
}


@cache
def _solve_problem(name):
    return bs.Problem(**PROBLEMS[name]).solve()


@pytest.fixture(params=PROBLEMS)
def result(request):
    return _solve_problem(request.param)


@pytest.fixture
def results():
    return {name: _solve_problem(name) for name in PROBLEMS}


def _require_installed(is_installed, name):
    """Skip the test unless `is_installed`. In CI, which installs everything, fail instead."""
    if not is_installed:
        (pytest.fail if os.environ.get("BAYES_SYM_NO_SKIPS") else pytest.skip)(f"{name} is not installed")


@pytest.fixture
def require():
    return _require_installed


@pytest.fixture
def pdflatex(tmp_path):
    """Compiles a document, fails on an error or a line over 5 pt too wide, and returns the text of the PDF."""
    _require_installed(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex or pdftotext")

    def compile_document(source):
        (tmp_path / "page.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "page.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", timeout=120)
        assert process.returncode == 0, process.stdout[-1500:]
        overfull = re.findall(r"Overfull \\.box \(([\d.]+)pt too (.*)", process.stdout)
        assert [line for line in overfull if float(line[0]) > 5] == []
        return subprocess.check_output(["pdftotext", "page.pdf", "-"], cwd=tmp_path, encoding="utf-8")

    return compile_document
