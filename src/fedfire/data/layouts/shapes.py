"""What an annotator drew, and its place in the upright picture."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fedfire.data.boxes import Box
from fedfire.data.decoding import size_and_orientation
from fedfire.data.labels import Label
from fedfire.data.layouts.documents import number
from fedfire.errors import PictureError

Corners = tuple[float, float, float, float]
Size = tuple[float, float]

UNSTATED: Size = (0, 0)
"""For marks in pixels of a picture whose size the label file does not give."""


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    corners: Corners | None = None
    """None for a tag on the whole picture."""
    number: int | None = None


def centred(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around(values: Iterable[object]) -> Corners:
    """The envelope of points given as x, y, x, y and so on."""
    numbers = memoryview(array("d", map(number, values)))
    if not numbers or len(numbers) % 2:
        raise ValueError("a shape lacks some of its points")
    xs, ys = numbers[::2], numbers[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(corners: Corners, degrees: float, x: float, y: float) -> Corners:
    """The envelope of a box that is turned clockwise about (x, y)."""
    x0, y0, x1, y1 = corners
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = [complex(a - x, b - y) * turn + complex(x, y) for a in (x0, x1) for b in (y0, y1)]
    return around([value for point in points for value in (point.real, point.imag)])


def stated_size(width: object, height: object) -> Size:
    size = number(width or 0), number(height or 0)
    return size if min(size) > 0 else UNSTATED


def boxes_of(
    picture: Path, drawn: Iterable[tuple[Label, Corners]], pixels: Size | None
) -> tuple[Box, ...]:
    """Marks in fractions, or in `pixels`, as boxes. Those that enclose nothing are left out."""
    width, height, orientation = 1.0, 1.0, 1
    if pixels is not None:
        try:
            (width, height), orientation = _canvas(picture, pixels)
        except PictureError:
            return ()
    boxes = []
    for label, (x0, y0, x1, y1) in drawn:
        if pixels is not None and max(abs(x1 - x0), abs(y1 - y0)) <= 1:
            continue
        xs, ys = [x0 / width, x1 / width], [y0 / height, y1 / height]
        if orientation >= 5:
            xs, ys = ys, xs
        xs = [1 - x for x in xs] if orientation in (6, 7) else xs
        ys = [1 - y for y in ys] if orientation in (7, 8) else ys
        x0, x1, y0, y1 = (round(min(1.0, max(0.0, v)), 6) for v in (*sorted(xs), *sorted(ys)))
        if x0 < x1 and y0 < y1:
            boxes.append(Box(label, x0, y0, x1, y1))
    return tuple(boxes)


def _canvas(picture: Path, stated: Size) -> tuple[Size, int]:
    """The size that the annotator saw, and the EXIF turn that their tool did not make."""
    (width, height), orientation = size_and_orientation(picture)
    if stated == UNSTATED:
        return (width, height), 1
    if orientation in (5, 6, 7, 8) and (stated[0] - stated[1]) * (width - height) < 0:
        return stated, orientation
    if width != height and stated == (height, width):
        raise PictureError("it was rotated after it was labelled, and the direction is not known")
    return stated, 1
