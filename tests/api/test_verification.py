from dataclasses import replace

import pytest
import sympy as sp

import bayes_sym as bs
from bayes_sym.distributions.families import FAMILIES, lookup_family
from bayes_sym.runtime import timeout
from bayes_sym.symbolic.integration import kernel_table

BINOMIAL = "theta ~ Beta(a, b); x ~ Binomial(n, theta)"


def inject_kernel_fault(monkeypatch, entry, change):
    def match_with_fault(term):
        match = entry(term)
        return match and replace(match, value=change(match))

    monkeypatch.setattr(
        kernel_table, "ELEMENTARY", [match_with_fault if known is entry else known for known in kernel_table.ELEMENTARY]
    )


@pytest.mark.parametrize("find", ["posterior", "marginal", "estimator", "posterior_risk", "predictive", "bayes_risk"])
def test_corrupt_table_entry_fails_verification(monkeypatch, find):
    inject_kernel_fault(
        monkeypatch, kernel_table.match_beta, lambda match: sp.beta(match.arguments[0] + 1, match.arguments[1])
    )
    with pytest.raises(bs.VerificationFailed):
        bs.Problem(BINOMIAL, find).solve()


def test_relative_error_of_1e_minus_4_fails_verification(monkeypatch):
    inject_kernel_fault(monkeypatch, kernel_table.match_gamma, lambda match: match.value * sp.Rational(10001, 10000))
    with pytest.raises(bs.VerificationFailed):
        bs.Problem("r ~ Gamma(a, rate=b); x[1..n] ~ Poisson(r)", "marginal").solve()


def test_observed_data_count_as_one_point():
    problem = bs.Problem("theta ~ Beta(2, 3); x ~ Binomial(9, theta); observe x = 4")
    assert len(problem.solve().verification.points) == 1


def test_result_reports_verification_status():
    verification = bs.Problem(BINOMIAL).solve().verification
    assert verification.status == "verified"
    assert len(verification.points) >= 2


@pytest.mark.parametrize("name", [family.name for family in FAMILIES if family.sum_rule])
def test_distribution_of_sum_is_convolution(name):
    """Risks are verified over the distribution of the statistic, so the rules for that distribution are tested here."""
    arguments = {
        "Exponential": [2],
        "Poisson": [2],
        "Bernoulli": [0.3],
        "Binomial": [3, 0.3],
        "NegativeBinomial": [3, 0.3],
    }
    u = sp.Symbol("u")
    (one, (lo, hi, kind)), (two, _) = (
        lookup_family(name).sum_rule(k, *arguments.get(name, [2, 3])).substitute_variables(u)[0] for k in (1, 2)
    )
    product = one * one.subs(u, 2 - u)
    limits = (u, max(lo, 2 - hi), min(hi, 2 - lo))
    convolution = (sp.Sum(product, limits).doit() if kind == "integers" else sp.Integral(product, limits)).evalf(10)
    assert float(convolution) == pytest.approx(float(two.subs(u, 2).doit()), rel=1e-7)


def test_textbook_problems_need_no_fallback(monkeypatch):
    monkeypatch.setattr(timeout, "run_in_worker", lambda *_: pytest.fail("SymPy's integrate was called"))
    for model in (BINOMIAL, "theta ~ N(m, t^2); x[1..n] ~ N(theta, s^2)", "theta ~ Cauchy(0, 1); x ~ N(theta, 1)"):
        for find in ("posterior", "marginal", "estimator"):
            assert bs.Problem(model, find).solve().verification.status != "unverified"


def test_the_engine_stops_at_the_time_limit():
    with bs.time_limit(1e-6), pytest.raises(bs.DeadlineExceeded):
        bs.Problem("theta ~ N(m, t^2); x[1..n] ~ N(theta, s^2)", "risk").solve()
