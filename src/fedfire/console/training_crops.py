"""The training pictures that one marked event becomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from fedfire.data.labels import Label
from fedfire.data.pictures import Box
from fedfire.model.tiles import WHOLE, Region

CROPS_PER_MARK = 24
"""Pictures for each event. Separate pictures, unlike a multiplier, leave the bound on what one
picture adds to a sum as it is."""
_SIDES = (1, 0.6, 0.35)
"""The frame, a tile, and a close-up."""
_JITTER = 0.06
_ROOM = 1.15


@dataclass(frozen=True)
class MarkedFrame:
    image: Image.Image
    places: tuple[Box, ...]
    """Where the alarm was, or where a person says that the fire is."""


def training_crops(
    sights: Sequence[MarkedFrame], label: Label
) -> Iterator[tuple[Image.Image, list[Box]]]:
    """With no place to keep in view, a crop could lose the fire, so it stays nearly whole."""
    rng = np.random.default_rng(0)
    for number in range(CROPS_PER_MARK):
        turn, side = number // len(_SIDES), _SIDES[number % len(_SIDES)]
        sight = sights[turn * len(sights) * len(_SIDES) // CROPS_PER_MARK]
        places = _as_marked(sight.places, label)
        if (own := [place for place in places if place.label == label]) and side < 1:
            place = own[turn % len(own)]
            # Any part of a false alarm is neutral too, but a part of a fire's box may hold no fire.
            window = _around(_point_in(place, rng) if label == "neutral" else place, side, rng)
        else:
            window = _around(WHOLE, 1, rng)
        yield window.of(sight.image), list(filter(None, (_within(p, window) for p in places)))


def _as_marked(places: Sequence[Box], label: Label) -> Sequence[Box]:
    """The person's word holds, except that smoke beside a flame stays smoke."""
    if label == "fire" and any(place.label == "fire" for place in places):
        return places
    return [replace(place, label=label) for place in places]


def _point_in(place: Box, rng: np.random.Generator) -> Region:
    x, y = rng.uniform((place.x0, place.y0), (place.x1, place.y1)).tolist()
    return Region(x, y, x, y)


def _around(place: Box | Region, side: float, rng: np.random.Generator) -> Region:
    """A window of at least that side with the place in it. No two are quite the same."""
    low, high = np.array([[place.x0, place.y0], [place.x1, place.y1]])
    extent = min(1, max(side, _ROOM * (high - low).max())) * rng.uniform(1 - _JITTER, 1, 2)
    corner = (high - extent + (extent - high + low) * rng.random(2)).clip(0, 1 - extent)
    return Region(*corner.tolist(), *(corner + extent).tolist())


def _within(place: Box, window: Region) -> Box | None:
    corner, extent = (window.x0, window.y0), (window.x1 - window.x0, window.y1 - window.y0)
    corners = (np.array([[place.x0, place.y0], [place.x1, place.y1]]) - corner) / extent
    (x0, y0), (x1, y1) = corners.clip(0, 1).round(4).tolist()
    return Box(place.label, x0, y0, x1, y1) if x1 > x0 and y1 > y0 else None
