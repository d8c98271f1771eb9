"""Which pixels have the colour of flame. Pictures are RGB arrays of bytes."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[Any]

LONG_SIDE_PX = 320
_SPECK = np.ones((3, 3), np.uint8)
_REDS = (115, 135, 170, 200, 220, 230, 240, 250)
"""Published values run from 115 to 135. Higher ones are tried too, since they may score better."""
_LEADS = (-10, 0, 10, 20, 30, 45)


def reduced(image: Image.Image) -> Pixels:
    image = image.copy()
    image.thumbnail((LONG_SIDE_PX, LONG_SIDE_PX), Image.Resampling.BILINEAR)
    return np.asarray(image)


def _planes(pixels: Pixels) -> list[Pixels]:
    return [plane.astype(np.float32) for plane in cv2.split(pixels)]


def rgb_hsi(rgb: Pixels, least_red: float = 125, least_saturation: float = 60) -> Pixels:
    """Chen and others, 2004, with saturation from 0 to 100."""
    r, g, b = _planes(rgb)
    saturation = 100 * (1 - 3 * np.minimum(np.minimum(r, g), b) / np.maximum(r + g + b, 1))
    vivid = saturation >= (255 - r) * least_saturation / least_red
    flame: Pixels = (r > least_red) & (r >= g) & (g > b) & vivid
    return flame


def ycbcr(rgb: Pixels, least_gap: float = 40) -> Pixels:
    """Celik and Demirel, 2009, without their last step: its polynomials circulate only in a
    rounded form that rejects most flame."""
    y, cr, cb = _planes(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    stands_out = (y > y.mean()) & (cb < cb.mean()) & (cr > cr.mean())
    flame: Pixels = (y > cb) & (cr > cb) & stands_out & (cr - cb >= least_gap)
    return flame


def lab(rgb: Pixels, lead: float = 0) -> Pixels:
    """Celik, 2010. `lead` is how far b must exceed the frame's mean, and is 0 as published."""
    light, a, b = _planes(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab))
    flame: Pixels = (light > light.mean()) & (a > a.mean()) & (b > b.mean() + lead) & (b > a)
    return flame


@dataclass(frozen=True)
class HanColour:
    least_red: int
    least_gap: int

    def __call__(self, rgb: Pixels) -> Pixels:
        return rgb_hsi(rgb, self.least_red) & ycbcr(rgb, self.least_gap)


@dataclass(frozen=True)
class KhalilColour:
    least_red: int
    lead: int

    def __call__(self, rgb: Pixels) -> Pixels:
        r, g, b = cv2.split(rgb)
        flame: Pixels = (r > self.least_red) & (r > g) & (g > b) & lab(rgb, self.lead)
        return flame


ColourRule = HanColour | KhalilColour
HAN_RULES = [HanColour(*values) for values in product(_REDS, (20, 40, 60, 80, 100))]
KHALIL_RULES = [KhalilColour(*values) for values in product((0, *_REDS[1:]), _LEADS)]


@dataclass(frozen=True)
class Blob:
    """In pixels."""

    x: int
    y: int
    width: int
    height: int
    area: int


def blobs(mask: Pixels) -> list[Blob]:
    """The connected regions that are left once specks are removed."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _SPECK)
    return [Blob(*row) for row in cv2.connectedComponentsWithStats(opened)[2][1:].tolist()]


def still_score(rule: ColourRule, rgb: Pixels) -> float:
    """The share of the frame in the largest region (Han) or in all of them (Khalil)."""
    areas = [blob.area for blob in blobs(rule(rgb))]
    area = max(areas, default=0) if isinstance(rule, HanColour) else sum(areas)
    return area / rgb[..., 0].size
