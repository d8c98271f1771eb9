"""From a model's outputs to one alarm score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedfire.data.labels import CLASSES, Label

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one picture, in one pass."""

    logits: Floats
    heat: Floats | None = None
    """Rows by columns by the model's classes but neutral: near 1 in fire or smoke, else near 0."""


def logit(score: float) -> float:
    return math.log(score / (1 - score))


def sigmoid(logits: Floats) -> Floats:
    squashed: Floats = 1 / (1 + np.exp(-np.clip(logits, -500, 500)))
    return squashed


def alarm_scores(logits: Floats) -> Floats:
    """From 0 to 1, by how far the best of fire and smoke leads neutral, which comes last."""
    return sigmoid(logits[:, :-1].max(axis=1) - logits[:, -1])


def likeliest(logits: Floats, classes: Sequence[Label]) -> NDArray[np.intp]:
    """Places in `CLASSES`, whichever of them the model knows."""
    return np.array([CLASSES.index(classes[at]) for at in logits.argmax(axis=1)], np.intp)
