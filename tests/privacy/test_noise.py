import dp_accounting
import numpy as np
import pytest
from scipy import stats

from fedfire.privacy.noise import DELTA, MAX_EPSILON, MIN_EPSILON, Noise, gaussian_sigma


@pytest.mark.parametrize("epsilon", [MIN_EPSILON, 0.5, 1, 4, 8, MAX_EPSILON])
def test_the_scale_agrees_with_googles_accountant(epsilon):
    assert gaussian_sigma(epsilon) == pytest.approx(
        dp_accounting.get_sigma_gaussian(epsilon, DELTA), rel=1e-6
    )


def test_the_noise_is_gaussian_and_no_seed_replays_it():
    zeros = np.zeros(200_000, np.int64)
    np.random.seed(0)
    first = Noise(2.0).add(zeros, 5000)
    np.random.seed(0)
    assert (first != Noise(2.0).add(zeros, 5000)).mean() > 0.99
    assert stats.kstest(first / 10_000, "norm").pvalue > 1e-9
