"""Things that flicker, blink and pass by in a drawn view."""

from functools import cache

import numpy as np
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.drawn_fire import DrawnFire
from tests.support.views import view

SIZE = (320, 240)
PLACE = Box("fire", 0.6, 0.5, 0.68, 0.65)


@cache
def _background(size):
    return view(size=size) // 2


def scene(number, size=SIZE):
    """With a sensor's noise."""
    pixels = _background(size)
    return pixels + np.random.default_rng(number % 50).integers(0, 4, pixels.shape, np.uint8)


def with_fire(pixels, age_s, box=PLACE):
    image = Image.fromarray(pixels)
    DrawnFire(box, seed=1).paste(image, age_s)
    return np.asarray(image)


def with_lamp(pixels, strength=1.0, box=PLACE, colour=(255, 170, 60)):
    """A round light with a halo, which burns out in the middle when it is strong."""
    height, width, _ = pixels.shape
    y, x = np.mgrid[:height, :width]
    far = np.hypot(x - width * (box.x0 + box.x1) / 2, y - height * (box.y0 + box.y1) / 2)
    glow = 1.5 * strength * np.exp(-((3 * far / (height * (box.y1 - box.y0))) ** 2))
    return (pixels + glow[..., None] * colour).clip(0, 255).astype(np.uint8)


def flickering(colour, x, y, side, number):
    """Blobs for `view`: a body, and tongues above it that change from frame to frame."""
    rises = np.random.default_rng(number).random(4) * side / 2
    tongues = [(colour, x + at * side / 4, y - rise, side / 4) for at, rise in enumerate(rises)]
    return [(colour, x, y, side), *tongues]
