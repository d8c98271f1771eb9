"""Drawn scenes, for trying fedfire with no pictures at hand."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from fedfire.data.labels import CLASSES, Label

SITES = ("forest", "harbour", "town", "warehouse")
_WIDTH, _HEIGHT = 256, 192
_Y, _X = np.mgrid[:_HEIGHT, :_WIDTH]
# Sky or wall, ground, and the things that stand on it.
_COLOURS = {
    "forest": ((150, 190, 230), (70, 105, 50), (25, 75, 35)),
    "harbour": ((170, 200, 220), (45, 85, 125), (150, 70, 55)),
    "town": ((185, 195, 215), (85, 85, 90), (140, 125, 110)),
    "warehouse": ((150, 145, 135), (105, 100, 95), (160, 120, 70)),
}

Field = NDArray[np.float64]


def write_scenes(folder: Path, per_class: int, seed: int = 0) -> None:
    """Fill `folder/<site>/<class>/`."""
    for site_number, site in enumerate(SITES):
        for class_number, label in enumerate(CLASSES):
            (folder / site / label).mkdir(parents=True, exist_ok=True)
            for number in range(per_class):
                rng = np.random.default_rng([seed, site_number, class_number, number])
                draw_scene(site, label, rng).save(folder / site / label / f"{number:03}.jpg")


def draw_scene(site: str, label: Label, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(_backdrop(site, rng), np.float64) * rng.uniform(0.55, 1.05)
    pixels += 18 * (_turbulence(rng)[..., None] - 0.5)
    x, y = rng.uniform(0.2, 0.8) * _WIDTH, rng.uniform(0.7, 0.92) * _HEIGHT
    if label == "smoke":
        shade = rng.choice([45, 215]) + 50 * (_turbulence(rng)[..., None] - 0.5)
        _blend(pixels, shade, 1.8 * _plume(x, y, rng.uniform(110, 170), 10, 55, rng))
    elif label == "fire":
        heat = _plume(x, y, rng.uniform(55, 120), rng.uniform(25, 50), 3, rng)
        colours = [
            np.interp(heat, (0, 0.35, 0.9), ramp)
            for ramp in ((200, 255, 255), (30, 130, 240), (0, 10, 150))
        ]
        _blend(pixels, np.stack(colours, axis=-1), 5 * heat)
    elif rng.random() < 0.4:  # A lamp or a low sun, so that colour alone does not tell.
        glow = 1.6 - np.hypot(_X - x, _Y - y / 3) / rng.uniform(6, 14)
        _blend(pixels, np.array([255.0, rng.uniform(130, 220), 70]), glow)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _backdrop(site: str, rng: np.random.Generator) -> Image.Image:
    def tint(colour: tuple[int, int, int]) -> tuple[int, ...]:
        return tuple((np.array(colour) + rng.integers(-22, 23, 3)).tolist())

    above, below, thing = _COLOURS[site]
    image = Image.new("RGB", (_WIDTH, _HEIGHT), tint(above))
    pen, horizon = ImageDraw.Draw(image), rng.uniform(0.5, 0.7) * _HEIGHT
    pen.rectangle((0, horizon, _WIDTH, _HEIGHT), tint(below))
    for foot in np.sort(horizon + rng.uniform(0, 35, rng.integers(5, 12))):
        x, half, tall = rng.uniform(0, _WIDTH), rng.uniform(9, 22), rng.uniform(25, 80)
        if site == "forest":
            pen.polygon([(x - half, foot), (x + half, foot), (x, foot - tall)], tint(thing))
        else:
            pen.rectangle(
                (x - half, foot - tall, x + half, foot), tint(thing), outline=(50, 50, 55)
            )
    return image.filter(ImageFilter.GaussianBlur(0.7))


def _turbulence(rng: np.random.Generator) -> Field:
    """Cloudy values around 0.5."""
    layers = []
    for cells in (5, 11, 23):
        coarse = Image.fromarray(rng.random((cells, 2 * cells), np.float32))
        layers.append(np.asarray(coarse.resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)))
    return np.asarray(np.average(layers, axis=0, weights=(3, 2, 1.5)), np.float64)


def _plume(
    x: float, y: float, tall: float, foot: float, top: float, rng: np.random.Generator
) -> Field:
    """A ragged column that rises from (x, y), `foot` wide there and `top` at its tip."""
    rise = ((y - _Y) / tall).clip(0, 1)
    middle = x + rng.uniform(-0.3, 0.3) * tall * rise**2 + 50 * (_turbulence(rng) - 0.5)
    across = 1 - np.abs(_X - middle) / (foot + (top - foot) * rise)
    density: Field = (
        across.clip(0) * (1 - rise**3) * ((y + 6 - _Y) / 10).clip(0, 1) * 2 * _turbulence(rng)
    )
    return density


def _blend(pixels: Field, colour: Field, opacity: Field) -> None:
    pixels += (colour - pixels) * opacity.clip(0, 1)[..., None]
