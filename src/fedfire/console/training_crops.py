"""The training pictures that one marked event becomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from fedfire.data.boxes import WHOLE, Box, Rectangle, Region
from fedfire.data.labels import Label
from fedfire.watch.client import CloseUp

CROPS_PER_MARK = 24
"""Pictures for each event. Separate pictures, unlike a multiplier, leave the bound on what one
picture adds to a sum as it is."""
_SIDES = (1, 0.6, 0.35)
"""The frame, a tile, and a part that is smaller still. A small box gets a close-up instead."""
_JITTER = 0.06
_ROOM = 1.15


@dataclass(frozen=True)
class MarkedFrame:
    image: Image.Image
    boxes: tuple[Box, ...]
    """Where the alarm was, or where a person says that the fire is."""


def training_crops(
    frames: Sequence[MarkedFrame], label: Label
) -> Iterator[tuple[Image.Image, list[Box]]]:
    """With no box to keep in view, a crop could lose the fire, so it stays nearly whole."""
    rng = np.random.default_rng(0)
    for number in range(CROPS_PER_MARK):
        turn, side = number // len(_SIDES), _SIDES[number % len(_SIDES)]
        frame = frames[turn * len(frames) * len(_SIDES) // CROPS_PER_MARK]
        boxes = _as_marked(frame.boxes, label)
        if (own := [box for box in boxes if box.label == label]) and side < 1:
            box = own[turn % len(own)]
            # Any part of a false alarm is neutral too, but a part of a fire's box may hold no fire.
            region = _around(_point_in(box, rng) if label == "neutral" else box, side, rng)
            close_up = CloseUp.around(box, frame.image.size)
            if side == min(_SIDES) and close_up.area < region.area:
                region = _around(close_up, 0, rng)
        else:
            region = _around(WHOLE, 1, rng)
        yield region.of(frame.image), list(filter(None, (_within(p, region) for p in boxes)))


def _as_marked(boxes: Sequence[Box], label: Label) -> Sequence[Box]:
    """The person's word holds, except that smoke beside a flame stays smoke."""
    if label == "fire" and any(box.label == "fire" for box in boxes):
        return boxes
    return [replace(box, label=label) for box in boxes]


def _point_in(box: Box, rng: np.random.Generator) -> Region:
    x, y = rng.uniform((box.x0, box.y0), (box.x1, box.y1)).tolist()
    return Region(x, y, x, y)


def _around(box: Rectangle, side: float, rng: np.random.Generator) -> Region:
    """A region with the box in it: of at least that side, or with none, of the box's own shape.
    No two are quite the same."""
    low, high = np.array([[box.x0, box.y0], [box.x1, box.y1]])
    least = max(side, _ROOM * (high - low).max()) if side else _ROOM * (high - low)
    extent = np.minimum(1, least) * rng.uniform(1 - _JITTER, 1, 2)
    corner = (high - extent + (extent - high + low) * rng.random(2)).clip(0, 1 - extent)
    return Region(*corner.tolist(), *(corner + extent).tolist())


def _within(box: Box, region: Region) -> Box | None:
    corner, extent = (region.x0, region.y0), (region.x1 - region.x0, region.y1 - region.y0)
    corners = (np.array([[box.x0, box.y0], [box.x1, box.y1]]) - corner) / extent
    (x0, y0), (x1, y1) = corners.clip(0, 1).round(4).tolist()
    return Box(box.label, x0, y0, x1, y1) if x1 > x0 and y1 > y0 else None
