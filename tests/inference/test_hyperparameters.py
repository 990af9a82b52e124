"""`ml` and `fisher_information` of a hyperparameter use the marginal likelihood."""

import numpy as np
import pytest

import bayes_sym as bs
from bayes_sym.inference import hyperparameters

NORMAL_CHAIN = "h ~ N(0, 1); u ~ N(h, 1); w ~ N(u, 1); x ~ N(w, 1)"


@pytest.mark.parametrize(
    ("model", "values", "expected_ml", "expected_information"),
    [
        # x ~ N(h, 3)
        (NORMAL_CHAIN, {"x": 3}, 3, 1 / 3),
        # x ~ N(h, 3) and y ~ N(h, 1)
        (NORMAL_CHAIN + "; y ~ N(h, 1)", {"x": 3, "y": 1}, 3 / 2, 4 / 3),
        # mean(x) ~ N(h, 1 + 1/n)
        ("h ~ Flat; u ~ N(h, 1); x[1..2] ~ N(u, 1)", {"x": [3, 1]}, 2, 2 / 3),
        # x ~ N(0, h + 1)
        ("h ~ IG(2, scale=1); u ~ N(0, h); x ~ N(u, 1)", {"x": 3}, 8, 1 / 18),
        # x ~ NegativeBinomial(3, h/(1 + h))
        ("h ~ Gamma(2, rate=1); u ~ Gamma(3, rate=h); x ~ Poisson(u)", {"x": 6}, 1 / 2, 1 / 4),
        # x ~ Poisson(h/2)
        ("h ~ Gamma(2, rate=1); m ~ Poisson(h); x ~ Binomial(m, 1/2)", {"x": 3}, 6, 1 / 4),
    ],
)
def test_hyperparameter_uses_marginal_likelihood(model, values, expected_ml, expected_information):
    estimate, information = (bs.Model(model).find(name, target="h") for name in ("ml", "fisher_information"))
    assert estimate.evaluate(**values) == pytest.approx(expected_ml)
    assert information.evaluate(h=2) == pytest.approx(expected_information)
    assert estimate.verification.status == information.verification.status == "verified"


def test_parameter_of_the_data_keeps_the_full_likelihood():
    model = bs.Model("v ~ IG(2, scale=1); mu ~ N(0, v); x[1..n] ~ N(mu, v)")
    assert model.find("ml", target="v").evaluate(x=[3, 1]) == pytest.approx(1)


def test_target_with_hyperparameter_and_latent_parameter_is_rejected():
    with pytest.raises(bs.InvalidInput, match="integrated out"):
        bs.Model(NORMAL_CHAIN).find("ml", target="h + u")


@pytest.mark.parametrize("name", ["ml", "fisher_information"])
def test_check_withholds_result_of_wrong_marginal_likelihood(name, monkeypatch):
    initialise = hyperparameters.MarginalLikelihood.__init__

    def initialize_with_fault(self, context, latent):
        initialise(self, context, latent)
        self.value *= context.model.parameters[0]

    monkeypatch.setattr(hyperparameters.MarginalLikelihood, "__init__", initialize_with_fault)
    with pytest.raises(bs.VerificationFailed):
        bs.Model("h ~ Gamma(2, rate=1); u ~ Gamma(3, rate=h); x ~ Poisson(u)").find(name, target="h")


def test_vector_hyperparameter_uses_marginal_likelihood():
    model = bs.Model("mu ~ MVN(m, V); theta ~ MVN(mu, T); y ~ MVN(theta, S); z ~ MVN(mu, W)")
    covariances = {"T": np.eye(2), "S": 2 * np.eye(2), "W": np.eye(2)}
    estimate = model.find("ml", target="mu").evaluate(y=[3, 7], z=[1, 3], **covariances)
    assert np.ravel(estimate) == pytest.approx([1.5, 4])
    assert model.find("fisher_information", target="mu").evaluate(**covariances) == pytest.approx(4 / 3 * np.eye(2))
