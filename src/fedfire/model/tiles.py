"""Zoomed parts of a picture, in which a small fire is larger."""

from collections.abc import Sequence

from PIL import Image

from fedfire.data.boxes import Region
from fedfire.model.prediction import Floats, logit

MIN_SIDE_PX = 360
"""Below this a tile has fewer pixels than the backbone takes, and so shows it nothing new."""
MOSAIC_PX = (640, 480)
_SHARE = 0.6


TILES = tuple(
    Region(x, y, x + _SHARE, y + _SHARE) for y in (0, 1 - _SHARE) for x in (0, 1 - _SHARE)
)
"""They overlap by a fifth of the picture, so anything smaller lies whole in one of them."""


def tiles_for(image: Image.Image) -> tuple[Region, ...]:
    return tiles_at(image.size)


def tiles_at(size: tuple[int, int]) -> tuple[Region, ...]:
    return TILES if min(size) >= MIN_SIDE_PX else ()


def on_frame_scale(logits: Floats, threshold: float, tile_threshold: float) -> Floats:
    """A tile's logits, moved so that they reach `threshold` where they reached their own."""
    moved = logits.copy()
    moved[..., -1] += logit(tile_threshold) - logit(threshold)
    return moved


def mosaic(images: Sequence[Image.Image]) -> Image.Image:
    """Four pictures as one, which stands in for a wide view with much going on in it."""
    width, height = (side // 2 for side in MOSAIC_PX)
    whole = Image.new("RGB", MOSAIC_PX)
    for at, image in enumerate(images):
        quarter = image.resize((width, height), Image.Resampling.BICUBIC)
        whole.paste(quarter, (at % 2 * width, at // 2 * height))
    return whole
