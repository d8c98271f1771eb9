"""Rectangles in a picture: a box round fire or smoke, and a region that is cropped out."""

from dataclasses import dataclass

from PIL import Image

from fedfire.data.labels import Label


class Rectangle:
    """Its edges are fractions of the upright picture, from the top left corner."""

    __slots__ = ()

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.x0, self.y0, self.x1, self.y1

    @property
    def is_whole(self) -> bool:
        return self.corners == (0, 0, 1, 1)

    @property
    def area(self) -> float:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    def common_area(self, other: "Rectangle") -> float:
        if other.x0 >= self.x1 or self.x0 >= other.x1 or other.y0 >= self.y1 or self.y0 >= other.y1:
            return 0
        wide = min(self.x1, other.x1) - max(self.x0, other.x0)
        high = min(self.y1, other.y1) - max(self.y0, other.y0)
        return max(wide, 0) * max(high, 0)

    def overlap(self, other: "Rectangle") -> float:
        """Intersection over union."""
        common = self.common_area(other)
        return common / (self.area + other.area - common) if common else 0

    def pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        x0, x1 = round(self.x0 * width), round(self.x1 * width)
        return x0, round(self.y0 * height), x1, round(self.y1 * height)

    def contains(self, other: "Rectangle") -> bool:
        across = self.x0 <= other.x0 and other.x1 <= self.x1
        return across and self.y0 <= other.y0 and other.y1 <= self.y1


@dataclass(frozen=True, slots=True)
class Box(Rectangle):
    """Where fire or smoke is."""

    label: Label
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(frozen=True, slots=True)
class ScoredBox(Box):
    """A box that a model has found."""

    score: float
    """The heat at its hottest point, from 0 to 1. It is not on the scale of the alarm score."""


@dataclass(frozen=True, slots=True)
class Region(Rectangle):
    """The part of a picture that is cropped out for a model."""

    x0: float
    y0: float
    x1: float
    y1: float

    def of(self, image: Image.Image) -> Image.Image:
        return image if self.is_whole else image.crop(self.pixels(*image.size))


WHOLE = Region(0, 0, 1, 1)
