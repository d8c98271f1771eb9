"""A drawn flame and a drawn plume, each of which moves with time and differs with its seed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.boxes import Box

Field = NDArray[np.float64]

ASPECT = {"fire": 0.7, "smoke": 0.6}
"""Width over height."""
_LATTICE = 32
_DRAWN_PX = 96
_FLAME_HEAT = (0, 0.2, 0.45, 0.75, 1)
_FLAME_COLOURS = np.array(
    [(170, 50, 15), (240, 105, 25), (255, 170, 55), (255, 228, 130), (255, 250, 215)]
)
_RISING_S = 3
"""A plume reaches its full height in this time."""


@dataclass(frozen=True)
class DrawnFire:
    box: Box
    """Its label says which of the two is drawn."""
    seed: int

    def paste(self, image: Image.Image, age_s: float) -> None:
        left, top, right, bottom = self.box.pixels(*image.size)
        size = (max(right - left, 1), max(bottom - top, 1))
        up, across = np.mgrid[1 : 0 : _DRAWN_PX * 1j, -1 : 1 : round(0.7 * _DRAWN_PX) * 1j]
        if self.box.label == "fire":
            colour, opacity = self._flame(across, up, age_s)
        else:
            behind = np.asarray(image.crop((left, top, left + size[0], top + size[1]))).mean()
            colour, opacity = self._plume(across, up, age_s, is_dark=behind > 140)
        drawn = Image.fromarray(np.dstack([colour, 255 * opacity]).clip(0, 255).astype(np.uint8))
        drawn = drawn.resize(size, Image.Resampling.LANCZOS)
        image.paste(drawn, (left, top), drawn)

    def _flame(self, across: Field, up: Field, age_s: float) -> tuple[Field, Field]:
        """Tongues of heat rise through a teardrop that sways."""
        sway = self._noise(across, 2.5 * up - 5 * age_s, 2 * age_s + 7)
        across = across + 0.55 * up * sway
        tongues = self._noise(3 * across, 2.6 * up - 6 * age_s, 3 * age_s)
        width = 0.85 * np.minimum(1, 0.45 + 4 * up) * (1 - 0.45 * up)
        heat = 1.05 - (across / width) ** 2 - 0.85 * up + (0.35 + 0.75 * up) * tongues
        heat *= np.clip(up / 0.06, 0, 1) * np.clip((1 - up) / 0.1, 0, 1)
        heat *= np.clip((1 - np.abs(across)) / 0.15, 0, 1)
        colour = np.dstack([np.interp(heat, _FLAME_HEAT, part) for part in _FLAME_COLOURS.T])
        return colour, np.clip(heat / 0.3, 0, 1)

    def _plume(self, across: Field, up: Field, age_s: float, is_dark: bool) -> tuple[Field, Field]:
        """Billows rise through a cone. Smoke that matched its background would test nothing."""
        rise = up - 0.22 * age_s
        bent = across + 0.4 * up * self._noise(0 * across, 2.2 * rise, 0.3 * age_s + 11)
        billows, lit = (
            self._noise(2.6 * (across + shift), 7 * (rise - shift), 0.6 * age_s)
            for shift in (0, 0.03)
        )
        top = min(1, 0.25 + age_s / _RISING_S)
        body = np.minimum(1 - (bent / (0.16 + 0.62 * up)) ** 2, (top - up) / 0.18)
        density = np.clip(body + 0.9 * billows - 0.1, 0, 1)
        for edge in (up / 0.08, (1 - up) / 0.08, (1 - np.abs(across)) / 0.15):
            density *= np.clip(edge, 0, 1)
        grey = (62 if is_dark else 195) + 70 * (billows - lit) + 12 * billows
        return grey[..., None] + np.array([0, 0, 3]), 0.88 * density**0.8

    @cached_property
    def _lattice(self) -> Field:
        return np.random.default_rng(self.seed).uniform(-1, 1, (_LATTICE,) * 3)

    def _noise(self, x: Field, y: Field, z: float) -> Field:
        """Smooth, from about -1 to 1, with finer and fainter detail laid over it twice."""
        total = np.zeros_like(x)
        for octave in range(3):
            scale = 2.1**octave
            (x0, dx), (y0, dy), (z0, dz) = (
                _between(scale * each + 5 * octave) for each in (x, y, np.array(z))
            )
            plane = (1 - dz) * self._lattice[z0] + dz * self._lattice[(z0 + 1) % _LATTICE]
            x1, y1 = (x0 + 1) % _LATTICE, (y0 + 1) % _LATTICE
            low, high = ((1 - dx) * plane[row, x0] + dx * plane[row, x1] for row in (y0, y1))
            total += 0.75 * 0.55**octave * ((1 - dy) * low + dy * high)
        return total


def _between(position: Field) -> tuple[NDArray[np.intp], Field]:
    """The lattice point before it, and the eased share of the way to the next."""
    whole, part = np.divmod(position, 1)
    return whole.astype(np.intp) % _LATTICE, part * part * (3 - 2 * part)
