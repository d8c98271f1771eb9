"""Parts of a camera's view that must not alarm, as polygons in fractions of the upright frame."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from fedfire.data.boxes import WHOLE, Rectangle

Polygon = tuple[tuple[float, float], ...]

MAX_POINTS = 1000
_GRID = (160, 160)
_MOSTLY = 0.6
_FORM = 'a mask is three or more corners in fractions of the frame, such as "0,0 0.3,0 0.3,0.2"'


def polygons(value: Any) -> tuple[Polygon, ...]:
    """From a list of masks or from one, each a text or a list of [x, y]."""
    try:
        # One mask begins with a corner, and a list of masks with a mask.
        single = isinstance(value, str) or (value and np.shape(value[0]) == (2,))
        found = tuple(map(_polygon, [value] if single else value))
    except (TypeError, ValueError, LookupError) as error:
        raise ValueError(_FORM) from error
    if sum(map(len, found)) > MAX_POINTS:
        raise ValueError(f"a camera's masks may have {MAX_POINTS} corners in all")
    if found and CameraMask(found).hides(WHOLE, share=0.99):
        raise ValueError("the masks cover the whole frame, so nothing could alarm")
    return found


def _polygon(value: Any) -> Polygon:
    numbers = re.split(r"[\s,;]+", value.strip()) if isinstance(value, str) else value
    corners = np.array(numbers, float).reshape(-1, 2)
    in_frame = ((corners >= 0) & (corners <= 1)).all()
    if not in_frame or np.linalg.matrix_rank(corners - corners[0]) < 2:
        raise ValueError
    return tuple((x, y) for x, y in corners.tolist())


class CameraMask:
    def __init__(self, shapes: Sequence[Polygon]) -> None:
        self._shapes = shapes
        self._grid = np.asarray(self._painted(Image.new("L", _GRID), 1))

    def over(self, image: Image.Image) -> Image.Image:
        """The model must not see what is masked: a flare there would hide a fire beside it."""
        return self._painted(image.copy(), "black") if self._shapes else image

    def hides(self, box: Rectangle, share: float = _MOSTLY) -> bool:
        return self.share_of(box) >= share

    def share_of(self, box: Rectangle, beyond: "CameraMask | None" = None) -> float:
        """How much of the box it covers, leaving out what `beyond` covers too."""
        x0, y0, x1, y1 = box.pixels(*_GRID)
        grid = self._grid if beyond is None else self._grid > beyond._grid
        return float(grid[y0:y1, x0:x1].mean())

    def preview(self, image: Image.Image) -> Image.Image:
        """With a line at every tenth, to read corners from."""
        shown = Image.blend(image, self._painted(image.copy(), (40, 90, 255)), 0.55)
        pen = ImageDraw.Draw(shown)
        for tenth in range(1, 10):
            x, y = tenth * shown.width / 10, tenth * shown.height / 10
            pen.line((x, 0, x, shown.height), "yellow")
            pen.line((0, y, shown.width, y), "yellow")
            for place in ((x + 3, 2), (3, y + 2)):
                pen.text(place, f"0.{tenth}", "yellow", stroke_width=2, stroke_fill="black")
        return shown

    def _painted(self, image: Image.Image, colour: Any) -> Image.Image:
        pen = ImageDraw.Draw(image)
        for shape in self._shapes:
            pen.polygon([(x * image.width, y * image.height) for x, y in shape], colour)
        return image
