"""The accuracy and the number of evaluations of root searches across jumps and in noise."""

import numpy as np
import pytest
from scipy import stats

from bayes_sym.numeric.evaluation.environment import HIGH_ACCURACY
from bayes_sym.numeric.evaluation.log_scale import to_signed_log
from bayes_sym.numeric.integration.interval_transform import Segments
from bayes_sym.numeric.optimization.search import find_unique_root


def find_root(function, **options):
    """Return the root of `function` in (0, 1), and the number of calls."""
    calls = []

    def evaluate_rows(rows, points, residuals):
        calls.append(points)
        return to_signed_log(function(points))

    with np.errstate(all="ignore"):
        segments = Segments(np.zeros(1, int), np.zeros(1), np.ones(1))
        return find_unique_root(evaluate_rows, segments, 1, HIGH_ACCURACY, **options)[0], len(calls)


@pytest.mark.parametrize("jump", [0.3, 1e-3, 0.999])
def test_a_jump_is_located_in_few_calls(jump):
    root, call_count = find_root(lambda t: (t >= jump) - 0.4, has_jumps=True)
    assert root == pytest.approx(jump, rel=1e-15, abs=0)
    assert call_count < 15


def test_a_zero_between_two_jumps_is_a_root():
    root, _ = find_root(lambda t: 1.0 * (t >= 0.3) + (t >= 0.31) - 1, has_jumps=True)
    assert 0.3 <= root < 0.31


def test_noise_is_not_bisected():
    def compute_residual(t):
        return stats.norm.cdf(t, 0.3, 0.05) - 0.975 + 1e-13 * np.sign(np.sin(1e15 * t))

    root, call_count = find_root(compute_residual, is_noisy=True)
    assert root == pytest.approx(stats.norm.ppf(0.975, 0.3, 0.05), rel=1e-12, abs=0)
    assert call_count < find_root(compute_residual)[1]


def test_noise_does_not_blur_a_jump():
    root, _ = find_root(lambda t: t + (t >= 0.3) - 0.7, is_noisy=True)
    assert root == pytest.approx(0.3, rel=2e-15, abs=0)
