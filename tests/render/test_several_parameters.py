"""Derivations with indexed and matrix parameters are rendered from a sheet in every format."""

import json

import bayes_sym as bs

LINEAR = "v ~ InverseGamma(a, scale=b); beta ~ MVN(m, v*V); y ~ MVN(X*beta, v*I)"
WISHART = "Sigma ~ InverseWishart(nu, Psi); mu ~ MVN(m, Sigma/kappa); x[1..n] ~ MVN(mu, Sigma)"
PROBLEMS = [
    ("theta ~ MVN(mu, C); y ~ MVN(H*theta, R)", "bayes_risk"),
    (LINEAR, "predictive"),
    (WISHART, "posterior"),
    ("mu ~ Flat; v ~ InverseGamma(a, scale=b); theta[1..k] ~ N(mu, v); y[1..k] ~ N(theta[i], 1)", "full_conditional"),
    ("p[1..k] ~ Dirichlet(a[i]); x[1..k] ~ Multinomial(n, p[i])", "marginal"),
    ("theta[1..k] ~ Flat; x[1..k] ~ Poisson(theta[i])", "ml"),
    ("x[1..n] ~ ExponentialFamily(eta1, eta2)", "conjugate_prior"),
]


def test_a_sheet_compiles_and_fits_the_page(tmp_path, pdflatex):
    sheet = tmp_path / "sheet.toml"
    sheet.write_text("".join(f'[[problem]]\nmodel = "{model}"\nfind = "{find}"\n' for model, find in PROBLEMS))
    notes = bs.notes(sheet, level="all")
    assert notes.failures == {}
    assert pdflatex(notes.latex()).count("Suppose that") == len(PROBLEMS)


def test_standalone_formula_uses_no_intermediate_names():
    steps = bs.Model(LINEAR).estimator().steps
    assert r"V_{\mathrm{post}}" in steps.markdown("answer")
    assert json.loads(steps.json())["answers"][0]["formula"]["text"] == "(V⁻¹ + Xᵀ X)⁻¹ (V⁻¹ m + Xᵀ y)"
