"""Compare bayes_sym with plain SymPy, sympy.stats and Maxima, verifying every result: `python -m benchmarks.race`."""

import argparse
import math
import shutil
import statistics
import sys
from collections.abc import Callable

import numpy as np
import sympy as sp
from sympy import stats

import bayes_sym
from benchmarks import maxima
from benchmarks.derivations import DERIVATIONS, SAMPLE, STATISTICS, VALUES, Derivation
from benchmarks.fresh.measures import Measure, Segment
from benchmarks.fresh.quadrature import Real, compile_function, find_maximum
from benchmarks.timing import Timeout, describe_machine, format_milliseconds, format_table, time_cold_call

NUMBERS = VALUES | STATISTICS
SYMBOLS = {name: sp.Symbol(name, positive=True) for name in NUMBERS}
SUBSTITUTIONS = {SYMBOLS[name]: sp.Rational(str(value)) for name, value in NUMBERS.items()}
MEAN, TOTAL, MODE = sp.Function("E"), sp.Symbol("Z"), sp.Symbol("mode")
WARM_UP = Derivation(
    "warm-up", "t ~ Gamma(3, rate=2); x ~ Poisson(t)", {}, "t^(2+x)*exp(-3*t)",
    ("0", "oo"), "E(t)", ("Normal('T', 0, 1)", "", "")
)  # fmt: skip


class NotExpressibleError(Exception):
    """The tool has no way to state the problem."""


def _parse_derivation(derivation: Derivation) -> tuple[sp.Expr, ...]:
    """Return the variable, the kernel, the two bounds and the result formula."""
    t = sp.Symbol("t", real=True) if derivation.bounds[0] == "-oo" else sp.Symbol("t", positive=True)
    names = SYMBOLS | {"t": t, "E": MEAN, "Z": TOTAL, "mode": MODE}
    return t, *(sp.sympify(text, names) for text in (derivation.kernel, *derivation.bounds, derivation.formula))


@np.errstate(all="ignore")
def compute_expected(derivation: Derivation) -> float:
    """Return the reference value of `derivation`, by quadrature."""
    t, kernel, lo, hi, formula = (part.xreplace(SUBSTITUTIONS) for part in _parse_derivation(derivation))
    log_kernel, lo, hi = compile_function(kernel, t, {}, in_logs=True), Real(float(lo)), Real(float(hi))
    if formula == MODE:
        return float(find_maximum(log_kernel, lo, hi)[1])
    measure = Measure(t, {}, [Segment(log_kernel, lo, hi)])
    formula = formula.replace(MEAN, lambda g: sp.Float(float(measure.compute_mean(g, 1 if g.has(sp.log) else 0))))
    return float(formula.xreplace({TOTAL: float(np.exp(measure.log_total))}))


def _evaluate_closed_form(expr: sp.Expr) -> float | None:
    expr = expr.xreplace(SUBSTITUTIONS)
    return None if expr.has(sp.Integral, sp.Sum) or expr.free_symbols else complex(expr.evalf(20)).real


def derive_with_bayes_sym(derivation: Derivation, timeout: float) -> tuple[float, float | None]:
    seconds, result = time_cold_call(lambda: bayes_sym.Problem(derivation.model, **derivation.query).solve(), timeout)
    if result.expr.has(sp.Integral, bayes_sym.Root) or result.verification.status != "verified":
        return seconds, None
    values = {name: value for name, value in VALUES.items() if name != "x" or "x[" not in derivation.model}
    return seconds, result.evaluate(**values | ({"x": SAMPLE} if result.expr.has(sp.IndexedBase) else {}))


def derive_with_sympy(derivation: Derivation, timeout: float) -> tuple[float, float | None]:
    t, kernel, lo, hi, formula = _parse_derivation(derivation)

    def integrate_directly():
        if formula == MODE:
            return sp.simplify(sp.solve(sp.expand_log(sp.log(kernel), force=True).diff(t), t)[0])
        total = sp.integrate(kernel, (t, lo, hi), conds="none")
        means = formula.replace(MEAN, lambda g: sp.integrate(g * kernel, (t, lo, hi), conds="none") / total)
        return sp.simplify(means.xreplace({TOTAL: total}))

    seconds, answer = time_cold_call(integrate_directly, timeout)
    return seconds, _evaluate_closed_form(answer)


def derive_with_sympy_stats(derivation: Derivation, timeout: float) -> tuple[float, float | None]:
    t, *_, formula = _parse_derivation(derivation)
    if derivation.variables is None or not formula.has(MEAN):
        raise NotExpressibleError
    prior, statistic, observed = derivation.variables

    def compute_conditional():
        names = {name: getattr(stats, name) for name in stats.__all__} | SYMBOLS
        names["T"] = sp.sympify(prior, names)
        condition = sp.Eq(sp.sympify(statistic, names), sp.sympify(observed, names)) if statistic else None
        return sp.simplify(formula.replace(MEAN, lambda g: stats.E(g.xreplace({t: names["T"]}), condition)))

    seconds, answer = time_cold_call(compute_conditional, timeout)
    return seconds, _evaluate_closed_form(answer)


TOOLS: dict[str, Callable[[Derivation, float], tuple[float, float | None]]] = {
    "bayes_sym": derive_with_bayes_sym,
    "SymPy": derive_with_sympy,
    "sympy.stats": derive_with_sympy_stats,
    "Maxima": lambda derivation, limit: maxima.derive_with_maxima(derivation, NUMBERS, limit),
}


def run_tool(tool: str, derivation: Derivation, timeout: float) -> float | str:
    """Return the seconds that `tool` took to produce a correct result, or else a failure label."""
    try:
        seconds, actual = TOOLS[tool](derivation, timeout)
    except (Timeout, Exception) as error:
        return {Timeout: "time-out", NotExpressibleError: "–", maxima.PromptError: "asks"}.get(type(error), "error")
    if actual is None:
        return "unsolved"
    return seconds if math.isclose(actual, compute_expected(derivation), rel_tol=1e-6) else "**wrong**"


def format_summary(results: dict[str, list[float | str]]) -> str:
    rows = []
    for tool, tool_results in results.items():
        times = [seconds for seconds in tool_results if isinstance(seconds, float)]
        pairs = zip(tool_results, results["bayes_sym"], strict=True)
        ratios = [
            baseline / product
            for baseline, product in pairs
            if isinstance(baseline, float) and isinstance(product, float)
        ]
        median = format_milliseconds(statistics.median(times)) if times else "–"
        ratio = f"{statistics.geometric_mean(ratios):.3g} (on {len(ratios)})" if ratios else "–"
        rows.append([tool, f"{len(times)} of {len(tool_results)}", tool_results.count("**wrong**"), median, ratio])
    return format_table(["tool", "right", "wrong", "median ms", "time ÷ bayes_sym's, geometric mean"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=10, help="seconds for each derivation")
    parser.add_argument("--rivals", nargs="*", choices=list(TOOLS)[1:], default=list(TOOLS)[1:])
    options = parser.parse_args()
    if "Maxima" in options.rivals and not shutil.which("maxima"):
        parser.error("Maxima is not installed; install it, or name the others with --rivals.")
    results = {tool: [] for tool in ("bayes_sym", *options.rivals)}
    for tool in results:
        run_tool(tool, WARM_UP, 60)  # imports are not timed
    for derivation in DERIVATIONS:  # interleaved, so that system load affects all tools equally
        print(derivation.name, file=sys.stderr, flush=True)
        for tool, tool_results in results.items():
            tool_results.append(run_tool(tool, derivation, options.limit))
    cells = [
        [format_milliseconds(r) if isinstance(r, float) else r for r in tool_results]
        for tool_results in results.values()
    ]
    rows = zip([derivation.name for derivation in DERIVATIONS], *cells, strict=True)
    print(format_table(["derivation, ms", *results], rows), format_summary(results), describe_machine(), sep="\n\n")


if __name__ == "__main__":
    main()
