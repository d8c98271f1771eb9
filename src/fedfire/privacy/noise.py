"""Gaussian noise for differential privacy."""

import math
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DELTA = 1e-5
MIN_EPSILON = 0.01
MAX_EPSILON = 100.0


def gaussian_sigma(epsilon: float, delta: float = DELTA) -> float:
    """The least deviation that gives (ε, δ) at sensitivity 1: Balle and Wang (2018), theorem 8."""

    def below(x: float) -> float:
        return math.erfc(-x / math.sqrt(2)) / 2

    def delta_at(sigma: float) -> float:
        half, shift = 1 / (2 * sigma), epsilon * sigma
        return below(half - shift) - math.exp(epsilon) * below(-half - shift)

    low, high = 1e-3, 1e6
    for _ in range(100):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if delta_at(middle) > delta else (low, middle)
    return high


@dataclass(frozen=True)
class Noise:
    """What one site adds to a contribution of sensitivity 1."""

    sigma: float

    @classmethod
    def shared(cls, epsilon: float, honest_sites: int) -> "Noise":
        """Enough that the noise of any `honest_sites` sites together gives ε."""
        return cls(gaussian_sigma(epsilon) / math.sqrt(honest_sites))

    def add(
        self, values: NDArray[np.int64], sensitivity: float | NDArray[np.float64]
    ) -> NDArray[np.int64]:
        """Noisy integers. The chance is the operating system's, so no seed can replay it.

        The noise is rounded, so `values` must be in units far smaller than its deviation.
        """
        words = np.frombuffer(os.urandom(16 * values.size), np.uint64).reshape(2, *values.shape)
        radius, angle = ((words >> 11) + 1) / 2**53
        normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        noisy: NDArray[np.int64] = values + np.rint(normal * self.sigma * sensitivity).astype(
            np.int64
        )
        return noisy
