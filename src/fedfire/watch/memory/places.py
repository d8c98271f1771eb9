"""A place that has looked like fire, and whether a later detection is the same thing again."""

import uuid
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.boxes import Box, Region
from fedfire.watch.motion.movement import Movement

LOOK_PX = 32
HEADROOM = 1.0
"""By how much, in logits, a place may score higher than it is remembered to."""
_ROOM = 0.2
"""Round a box, as a share of its sides."""
_INSIDE, _LEAST_AREA = 0.75, 0.2
_ALIKE, _ALIKE_MOVING = 0.6, 0.9
_FLAT = 12
"""Grey levels. A place with less contrast is not stretched to more, which would compare noise."""


@dataclass(frozen=True)
class Observation:
    """What is known of a detection, apart from its pixels."""

    box: Box
    margin: float
    movement: Movement
    is_night: bool


@dataclass(frozen=True)
class SeenPlace:
    seen: Observation
    look: bytes
    """The place and a little round it, as `LOOK_PX` by `LOOK_PX` pixels of RGB."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, seen: Observation, frame: Image.Image) -> "SeenPlace":
        return cls(seen, _look_of(seen.box, frame))

    @property
    def picture(self) -> Image.Image:
        return Image.frombytes("RGB", (LOOK_PX, LOOK_PX), self.look)

    def explains(self, now: Observation, frame: Image.Image, headroom: float = HEADROOM) -> bool:
        """The same place in the same light, which looks, moves and scores much as it did. So a
        lamp explains no flame in front of it."""
        before = self.seen
        has_moved = before.movement == "changing"
        return (
            now.is_night == before.is_night
            and now.margin <= before.margin + headroom
            and (has_moved or now.movement != "changing")
            and _region_of(before.box).common_area(now.box) >= _INSIDE * now.box.area
            and now.box.area >= _LEAST_AREA * before.box.area
            and _difference(self.look, _look_of(before.box, frame))
            <= (_ALIKE_MOVING if has_moved else _ALIKE)
        )


def _look_of(box: Box, frame: Image.Image) -> bytes:
    region, (width, height) = _region_of(box), frame.size
    part = (region.x0 * width, region.y0 * height, region.x1 * width, region.y1 * height)
    return frame.resize((LOOK_PX, LOOK_PX), Image.Resampling.BOX, part).tobytes()


def _difference(one: bytes, other: bytes) -> float:
    """Of the sixteenth in which two looks differ most, in units of their own contrast."""
    squares = (_normalised(one) - _normalised(other)) ** 2
    return float(np.sqrt(squares.reshape(4, 4, 4, 4, 3).mean(axis=(1, 3, 4)).max()))


def _normalised(look: bytes) -> NDArray[np.float64]:
    pixels = np.frombuffer(look, np.uint8).reshape(16, 2, 16, 2, 3).mean(axis=(1, 3))
    normalised: NDArray[np.float64] = (pixels - pixels.mean()) / max(pixels.std(), _FLAT)
    return normalised


def _region_of(box: Box) -> Region:
    wide, high = _ROOM * (box.x1 - box.x0), _ROOM * (box.y1 - box.y0)
    return Region(
        max(box.x0 - wide, 0), max(box.y0 - high, 0), min(box.x1 + wide, 1), min(box.y1 + high, 1)
    )
