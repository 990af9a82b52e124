"""Point masses beside a mass function on the integers."""

import numpy as np
import pytest
from scipy import stats

import bayes_sym as bs


def test_fractional_point_mass_beside_a_mass_function():
    posterior = bs.Model("t ~ Mixture({Point(1/2): 1/3, Poisson(2): 2/3}); x ~ N(t, 1)").posterior()
    counts = np.arange(60)
    weights = 2 / 3 * stats.poisson(2).pmf(counts) * stats.norm.pdf(1 - counts)
    atom = stats.norm.pdf(1 / 2) / 3
    assert posterior.evaluate(x=1, t=0.5) == pytest.approx(atom / (atom + weights.sum()))
    assert posterior.evaluate(x=1, t=1) == pytest.approx(weights[1] / (atom + weights.sum()))
    assert posterior.evaluate(x=1, t=0.7) == 0
