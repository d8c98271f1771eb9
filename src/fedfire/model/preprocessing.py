"""The one path from a picture to a network's input."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from fedfire.storage.records import Record


class Preprocessing(Record):
    """Squash to a square, so that the picture's shape cannot hint at its site, and normalise."""

    size_px: int = Field(default=224, ge=32, le=1024)
    colour: Literal["RGB"] = "RGB"
    resize: Literal["bicubic"] = "bicubic"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def __call__(self, image: Image.Image) -> NDArray[np.float32]:
        """Channels first, from an upright RGB picture."""
        square = image.resize((self.size_px, self.size_px), Image.Resampling.BICUBIC)
        pixels = np.asarray(square, dtype=np.float32) / 255
        pixels = (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return np.ascontiguousarray(pixels.transpose(2, 0, 1), dtype=np.float32)
