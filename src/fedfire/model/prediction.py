"""What a classifier gives for one picture, and the alarm score that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.boxes import WHOLE, Region
from fedfire.data.labels import CLASSES, Label

Floats = NDArray[np.float64]
Tokens = NDArray[np.int8]
"""A backbone's output, by token, layer and feature. Each vector fills its eight bits, since only
its direction counts."""

GAIN = 6.0
"""Heads are fitted to targets of 0 and 1. About six times their outputs behave like logits."""
HOTTEST = 2
"""The patches that speak for a picture."""
PATCH_SHARE = 0.75
"""Their say in the score, beside that of the picture as a whole."""


@dataclass(frozen=True)
class Prediction:
    """What a classifier makes of one region of a picture, in one pass."""

    logits: Floats
    heat: Floats | None = None
    """Rows by columns by the model's classes but neutral: near 1 in fire or smoke, else near 0."""
    tokens: Tokens | None = None
    """What the backbone gave, if the classifier can show it."""
    region: Region = WHOLE

    @property
    def score(self) -> float:
        return float(alarm_scores(self.logits[None])[0])

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.logits).all())

    def within(self, patches: NDArray[np.bool_]) -> "Prediction":
        """As it would be if all but those patches were cold. It needs a heat map."""
        assert self.heat is not None
        heat, logits = self.heat * patches[..., None], self.logits.copy()
        logits[-1] += 2 * PATCH_SHARE * GAIN * (peak_heat(self.heat) - peak_heat(heat))
        return replace(self, logits=logits, heat=heat)


class Classifier(Protocol):
    """It keeps no state, so threads and cameras may share one."""

    def infer(self, image: Image.Image) -> Prediction: ...


@runtime_checkable
class HalfSizeClassifier(Protocol):
    """One that has a cheaper pass, for a picture with few pixels."""

    def infer_at_half_size(self, image: Image.Image) -> Prediction: ...


def peak_heat(heat: Floats) -> float:
    return float(np.sort(heat.sum(axis=-1), axis=None)[-HOTTEST:].mean())


def strongest(predictions: Sequence[Prediction]) -> Prediction:
    return max(predictions, key=lambda prediction: prediction.score)


def logit(score: float) -> float:
    return math.log(score / (1 - score))


def sigmoid(logits: Floats) -> Floats:
    squashed: Floats = 1 / (1 + np.exp(-np.clip(logits, -500, 500)))
    return squashed


def alarm_logits(logits: Floats) -> Floats:
    """How far the best of fire and smoke leads neutral, which is the last class."""
    leads: Floats = logits[..., :-1].max(axis=-1) - logits[..., -1]
    return leads


def alarm_scores(logits: Floats) -> Floats:
    """From 0 to 1."""
    return sigmoid(alarm_logits(logits))


def likeliest(logits: Floats, classes: Sequence[Label]) -> NDArray[np.intp]:
    """Places in `CLASSES`, whichever of them the model knows."""
    return np.array([CLASSES.index(classes[at]) for at in logits.argmax(axis=1)], np.intp)
