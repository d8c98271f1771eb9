"""Random changes to a training picture that leave its class as it is."""

import numpy as np
from PIL import Image, ImageEnhance

from fedfire.recipes.fedavg.plan import Augment

# A closer crop would too often cut a small fire out of a picture that is still labelled fire.
_MIN_SIDE = 0.8
_LIGHT_SPREAD = 0.25


def augment(image: Image.Image, how: Augment, rng: np.random.Generator) -> Image.Image:
    if how != "none" and rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if how == "full":
        size = np.array(image.size)
        kept = np.ceil(size * rng.uniform(_MIN_SIDE, 1, 2)).astype(int)
        left, top = rng.integers(0, size - kept + 1)
        image = relit(image.crop((left, top, left + kept[0], top + kept[1])), rng)
    return image


def relit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = change(image).enhance(1 + rng.uniform(-_LIGHT_SPREAD, _LIGHT_SPREAD))
    return image
