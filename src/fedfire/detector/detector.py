"""A model and a picture in, a verdict out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.decoding import decode, read_bytes, upright_rgb
from fedfire.data.labels import Label
from fedfire.detector.dinov2 import Dinov2
from fedfire.detector.model import Model
from fedfire.detector.ridge import RidgeScorer
from fedfire.detector.scores import Floats, alarm_scores
from fedfire.errors import PictureError
from fedfire.progress import log


class _Scorer(Protocol):
    def logits(self, images: Sequence[Image.Image]) -> Floats: ...


@dataclass(frozen=True)
class Detection:
    label: Label
    """The likeliest class; in an alarm, the likelier of fire and smoke."""
    alarm: bool
    score: float
    """From 0 to 1. It ranks pictures, and is not a probability."""


class Detector:
    """Scores pictures with a model file or a run folder's model. Threads may share one."""

    def __init__(
        self, model: str | os.PathLike[str], *, backbone: str | os.PathLike[str] | None = None
    ) -> None:
        loaded = Model.load(Path(model))
        self._card = loaded.card
        self._scorer: _Scorer
        if loaded.card.recipe == "solve":
            self._scorer = RidgeScorer(loaded, Dinov2(Path(backbone) if backbone else None))
        else:
            from fedfire.detector.network import NetworkScorer

            self._scorer = NetworkScorer(loaded)
        for warning in loaded.card.warnings():
            log.warning(warning)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes that the model knows."""
        return self._card.classes

    @property
    def threshold(self) -> float:
        """The least score that alarms."""
        return self._card.threshold

    def detect(
        self, picture: str | os.PathLike[str] | Image.Image | NDArray[np.uint8]
    ) -> Detection:
        """Score a file, a Pillow image, or a uint8 array: height, width and then RGB, or grey."""
        logits = self._scorer.logits([_as_image(picture)])
        score = float(alarm_scores(logits)[0])
        alarm = score >= self.threshold
        candidates = logits[0, :-1] if alarm else logits[0]
        return Detection(self.classes[candidates.argmax()], alarm, score)


def _as_image(picture: str | os.PathLike[str] | Image.Image | NDArray[np.uint8]) -> Image.Image:
    if isinstance(picture, Image.Image):
        return upright_rgb(picture)
    if isinstance(picture, np.ndarray):
        if (
            picture.dtype != np.uint8
            or picture.ndim < 2
            or picture.shape[2:] not in ((), (3,))
            or not picture.size
        ):
            raise PictureError(
                f"An array of {picture.dtype}{picture.shape} is no picture. Pass uint8, shaped"
                " (height, width, 3) in RGB order or (height, width)."
            )
        return Image.fromarray(picture).convert("RGB")
    if not isinstance(picture, str | os.PathLike):
        raise PictureError(
            f"{type(picture).__name__} is no picture. Pass a path, an image or an array."
        )
    try:
        return decode(read_bytes(Path(picture)))
    except PictureError as error:
        raise PictureError(f"Cannot read {picture}: {error}.") from error
