"""The two rivals that need video: flame colour where a Gaussian mixture says that pixels move."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2

from fedfire.study.rivals.colour import Blob, ColourRule, HanColour, Pixels, blobs

_MEMORY_S = 1


class Motion:
    def __init__(self) -> None:
        self._mixture = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
        self._shape: tuple[int, ...] = ()

    def __call__(self, rgb: Pixels) -> Pixels:
        """Nothing moves in a first frame, although the mixture has no background yet."""
        moving: Pixels = (self._mixture.apply(rgb) > 0) & (rgb.shape == self._shape)
        self._shape = rgb.shape
        return moving


@dataclass(frozen=True)
class MovingBlob:
    trail: tuple[tuple[float, Blob], ...]
    """Its last second, oldest first."""

    @property
    def blob(self) -> Blob:
        return self.trail[-1][1]

    @property
    def travels(self) -> bool:
        """A flame stays where it burns. This has moved by more than its own width."""
        then, now = (
            (blob.x + blob.width / 2, blob.y + blob.height / 2)
            for blob in (self.trail[0][1], self.blob)
        )
        return math.dist(then, now) > self.blob.width

    @property
    def growth(self) -> float:
        """Its area over that at the start of its trail."""
        return self.blob.area / self.trail[0][1].area


def follow(regions: Sequence[MovingBlob], found: Sequence[Blob], time_s: float) -> list[MovingBlob]:
    """Each blob carries on the region that it overlaps most, or begins one."""
    followed = []
    for blob in found:
        overlaps = [_overlap(region.blob, blob) for region in regions]
        trail = regions[overlaps.index(max(overlaps))].trail if any(overlaps) else ()
        recent = [step for step in trail if step[0] >= time_s - _MEMORY_S]
        followed.append(MovingBlob((*recent, (time_s, blob))))
    return followed


def _overlap(a: Blob, b: Blob) -> int:
    wide = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    high = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(0, wide) * max(0, high)


class MovingFlame:
    """Scores one clip's frames in order, as a share of the frame.

    In the style of Han, that is the largest moving region of flame colour. In the style of Khalil,
    it is all such regions that have been followed from the frame before and do not travel.
    """

    def __init__(self, rule: ColourRule) -> None:
        self.growth = 1.0
        """Of the largest region that counted in the last frame."""
        self._rule, self._motion = rule, Motion()
        self._regions: list[MovingBlob] = []

    def __call__(self, rgb: Pixels, time_s: float) -> float:
        found = blobs(self._motion(rgb) & self._rule(rgb))
        if isinstance(self._rule, HanColour):
            return max((blob.area for blob in found), default=0) / rgb[..., 0].size
        self._regions = follow(self._regions, found, time_s)
        kept = [each for each in self._regions if len(each.trail) > 1 and not each.travels]
        self.growth = max(kept, key=lambda each: each.blob.area).growth if kept else 1.0
        return sum(each.blob.area for each in kept) / rgb[..., 0].size
