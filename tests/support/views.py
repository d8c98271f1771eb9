"""Drawn camera views, and a scorer that takes red for fire and blue for smoke."""

import io
import itertools

import numpy as np
from av import VideoFrame
from PIL import Image

from fedfire.model.model_file import BackboneId, Card
from fedfire.model.prediction import Prediction, sigmoid
from fedfire.model.predictor import Predictor
from fedfire.model.preprocessing import Preprocessing
from fedfire.watch.capture.clip_buffer import write_mp4
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.config.source import CameraSource
from fedfire.watch.pipeline.thresholds import VIDEO

FIRE, SMOKE = (255, 0, 0), (0, 0, 255)
_SEEDS = itertools.count()
THRESHOLD = float(sigmoid(np.array(VIDEO)))
"""The watch leaves this one as it is, except in close-ups."""
CARD = Card(
    recipe="solve",
    classes=("fire", "smoke", "neutral"),
    preprocessing=Preprocessing(),
    backbone=BackboneId(name="colours", sha256=None),
    threshold=THRESHOLD,
    tile_threshold=THRESHOLD,
    training={"close_ups": True},
)


class ByColour:
    """It sees what fills one of 16 × 16 cells, so a tile sees smaller things than the frame."""

    def __init__(self, gives_places=True):
        self.gives_places, self.looks = gives_places, 0

    def infer(self, image):
        self.looks += 1
        red, green, blue = np.moveaxis(np.asarray(image.resize((16, 16), 4), float), 2, 0)
        heat = np.clip(np.dstack([red - green, blue - green]) / 255, 0, 1)
        logits = np.append(12 * (heat.max(axis=(0, 1)) - 0.6), -VIDEO)
        return Prediction(logits, heat if self.gives_places else None)


def colour_predictor(**how):
    return Predictor(CARD, ByColour(**how))


def view(*blobs, size=(160, 120), seed=None):
    """A blob is a colour, x, y and its side, in fractions. A seed adds a sensor's noise."""
    width, height = size
    blocks = np.random.default_rng(0).integers(0, 2, (height // 5 + 1, width // 5 + 1))
    texture = np.kron(blocks, np.ones((5, 5)))[:height, :width, None]
    pixels = np.array([60, 90, 60]) + texture * [60, 100, 40]
    for colour, x, y, side in blobs:
        pixels[
            round(y * height) : round((y + side) * height),
            round(x * width) : round((x + side) * width),
        ] = colour
    if seed is not None:
        pixels = pixels + np.random.default_rng(seed).integers(-2, 3, pixels.shape)
    return pixels.clip(0, 255).astype(np.uint8)


def jpeg(*blobs):
    Image.fromarray(view(*blobs, seed=next(_SEEDS))).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def frame(pixels):
    return VideoFrame.from_ndarray(pixels, format="rgb24")


def film(file, seconds, blobs_at=lambda time_s: [], fps=5, **how):
    with file.open("wb") as opened:
        frames = (
            (n / fps, frame(view(*blobs_at(n / fps), seed=n, **how)))
            for n in range(int(seconds * fps))
        )
        write_mp4(opened, frames)
    return file


def camera(source="unused.mp4", name="yard", password=None, **settings):
    return CameraConfig(
        name=name, source=CameraSource.parse(str(source), password=password), **settings
    )
