"""`fedfire.Detector`: says whether a picture shows fire or smoke, and where."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.decoding import decode, read_bytes, upright_rgb
from fedfire.data.labels import Label
from fedfire.detector.opener import open_model
from fedfire.errors import PictureError
from fedfire.model.predictor import DetectionResult


class Detector:
    """Scores pictures with a model file, a run folder's model or an export; by default, with the
    starter. Threads may share one."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        backbone: str | os.PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        self._predictor = open_model(
            None if model is None else Path(model), Path(backbone) if backbone else None, device
        )
        self._predictor.card.log_warnings()

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes that the model knows."""
        return self._predictor.card.classes

    @property
    def threshold(self) -> float:
        """The least score that alarms."""
        return self._predictor.card.threshold

    def detect(
        self, picture: str | os.PathLike[str] | Image.Image | NDArray[np.uint8]
    ) -> DetectionResult:
        """Score a file, a Pillow image, or a uint8 array: height, width and then RGB, or grey."""
        return self._predictor.detect(as_image(picture))


def as_image(picture: str | os.PathLike[str] | Image.Image | NDArray[np.uint8]) -> Image.Image:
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
                f"An array of {picture.dtype}{picture.shape} is not a picture. Pass uint8, shaped"
                " (height, width, 3) in RGB order or (height, width)."
            )
        return Image.fromarray(picture).convert("RGB")
    if not isinstance(picture, str | os.PathLike):
        raise PictureError(
            f"{type(picture).__name__} is not a picture. Pass a path, an image or an array."
        )
    try:
        return decode(read_bytes(Path(picture)))
    except PictureError as error:
        raise PictureError(f"Cannot read {picture}: {error}.") from error
