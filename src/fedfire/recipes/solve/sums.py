"""The arrays that a `solve` sums, and the heads that follow from their totals.

Each head has an X'X and an X'Y for the event pictures and another pair for the neutral ones, named
`<kind>/<head>/gram` and `<kind>/<head>/cross`. Apart, the two kinds can be weighted after the sum.
A state holds each run's arrays under `<id>/`, with its `noise_variance`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fedfire.model.prediction import Floats
from fedfire.model.starter import NAME
from fedfire.recipes.solve.rows import CONSTANT
from fedfire.storage.tensor_file import Arrays

KINDS = ("event", "neutral")
ROW_SCALE = 2**15
"""A row holds its real values times this, rounded, so that sums of rows are exact."""
RIDGE_PER_NOISE = 1.5
"""Noise of deviation s moves a d × d matrix's eigenvalues by about s·√d. The ridge grows by this
many times that."""
LEVEL_BETWEEN = 0.7
"""From the mean heat of all patches to that of the patches in boxes."""
MAX_LEVEL_MARGIN = 0.05
"""Noise makes the hottest of many patches hotter, so the level rises with it, up to this."""
_TINY = 1e-9


def upper(matrix: NDArray[Any]) -> NDArray[Any]:
    """X'X is symmetric, so only this triangle is sent."""
    return matrix[np.triu_indices(len(matrix))]


def square(triangle: NDArray[Any]) -> Floats:
    width = math.isqrt(2 * len(triangle))
    matrix, places = np.zeros((width, width)), np.triu_indices(width)
    matrix[places] = matrix.T[places] = triangle
    return matrix


def pooled(state: Arrays, starter: bool) -> Arrays:
    """The starter's arrays, or else the totals of all the runs'."""
    totals: dict[str, Any] = {}
    for key, array in sorted(state.items()):
        part, name = key.split("/", 1)
        if (part == NAME) == starter:
            totals[name] = totals.get(name, 0) + array
    return totals


def without_noise(state: Arrays) -> Arrays:
    """The arrays of the starter, and of the runs that added no noise."""
    return {
        key: array
        for key, array in state.items()
        if not state.get(f"{key.partition('/')[0]}/noise_variance", 0)
    }


@dataclass(frozen=True)
class PictureSums:
    """The pictures of one kind, from the starter or from the runs."""

    kind: str
    totals: Arrays
    starter: bool
    pictures: float

    @property
    def noise_variance(self) -> float:
        return float(self.totals.get("noise_variance", 0))


def weights(parts: Sequence[PictureSums], neutral_weight: float) -> list[float]:
    """What a picture of each part counts for.

    The neutral pictures together weigh `neutral_weight` times the events, however many they are.
    And the runs' pictures of a kind never outweigh the starter's, which show far more scenes than
    a few cameras do.
    """
    limits = {part.kind: part.pictures for part in parts if part.starter}
    masses = [(part, min(part.pictures, limits.get(part.kind, math.inf))) for part in parts]
    events, neutrals = (sum(mass for part, mass in masses if part.kind == kind) for kind in KINDS)
    scales = {"event": 1.0, "neutral": neutral_weight * events / neutrals}
    return [scales[part.kind] * mass / part.pictures for part, mass in masses]


@dataclass(frozen=True)
class NormalEquations:
    """One head's weighted totals, and the deviation of the noise in an entry of each."""

    gram: Floats
    cross: Floats
    gram_noise: float
    cross_noise: float

    def solve(self, ridge: float) -> tuple[Floats, float]:
        """The head, and by how much it seems to fit X'Y better for having fitted its noise."""
        gram, noise_bias = self.gram, 0.0
        with threadpool_limits(1):  # LAPACK's rounding depends on the number of threads.
            if self.gram_noise:
                values, vectors = np.linalg.eigh(gram)
                values = np.maximum(values, 0)
                gram = (vectors * values) @ vectors.T
                ridge += RIDGE_PER_NOISE * self.gram_noise * math.sqrt(len(gram))
                noise_bias = (
                    self.cross.shape[1] * self.cross_noise**2 * (1 / (values + ridge)).sum()
                )
            head = np.linalg.solve(gram + ridge * np.eye(len(gram)), self.cross)
        return head.astype(np.float64), noise_bias

    def levelled(self, head: Floats, noise_bias: float) -> tuple[Floats, float]:
        """The patch head, and the heat at which it says neither yes nor no.

        Few pictures or much noise make a head timid. Against a fixed level it would then argue for
        quiet on every picture. The level is itself unsure under noise, so the head's say shrinks to
        the share of its fit that is real.
        """
        heat, inside = head.sum(axis=1), self.cross.sum(axis=1)
        # Every row ends in the constant, so the last lines of X'X and X'Y hold plain sums.
        everywhere = (heat * self.gram[-1]).sum() / max(self.gram[-1, -1], _TINY) * CONSTANT
        fits = np.array([(heat * inside).sum(), noise_bias])
        seeming, excess = fits / max(inside[-1], _TINY) * CONSTANT
        level = everywhere + LEVEL_BETWEEN * (seeming - excess - everywhere)
        level += min(MAX_LEVEL_MARGIN, excess / 6)
        trust = max(0.0, 1 - excess / max(seeming, _TINY))
        return trust * head, float(trust * np.clip(level, 0, 1))
