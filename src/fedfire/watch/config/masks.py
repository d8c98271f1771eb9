"""Parts of a camera's view that must not alarm, as polygons in fractions of the upright frame."""

import re
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fedfire.data.boxes import WHOLE, Rectangle

Polygon = tuple[tuple[float, float], ...]
MaskKind = Literal["masks", "flame_masks", "smoke_masks"]
"""The name of a camera's setting: for what hides everything, flame alone or smoke alone."""
MASK_KINDS: tuple[MaskKind, ...] = get_args(MaskKind)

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
        raise ValueError(
            "the masks cover the whole frame, so nothing that they apply to could alarm"
        )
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
        x0, y0 = min(x0, _GRID[0] - 1), min(y0, _GRID[1] - 1)
        x1, y1 = max(x1, x0 + 1), max(y1, y0 + 1)
        grid = self._grid if beyond is None else self._grid > beyond._grid
        return float(grid[y0:y1, x0:x1].mean())

    def cells(self, rows: int, columns: int, region: Rectangle = WHOLE) -> NDArray[np.bool_]:
        """Which cells of a grid over that region are more than half covered."""
        if not self._shapes:
            return np.zeros((rows, columns), bool)
        part = (
            region.x0 * _GRID[0],
            region.y0 * _GRID[1],
            region.x1 * _GRID[0],
            region.y1 * _GRID[1],
        )
        grid = Image.fromarray(255 * self._grid).resize((columns, rows), Image.Resampling.BOX, part)
        return np.asarray(grid) > 127

    def tinted(self, image: Image.Image, colour: tuple[int, int, int]) -> Image.Image:
        return Image.blend(image, self._painted(image.copy(), colour), 0.55)

    def _painted(self, image: Image.Image, colour: Any) -> Image.Image:
        pen = ImageDraw.Draw(image)
        for shape in self._shapes:
            pen.polygon([(x * image.width, y * image.height) for x, y in shape], colour)
        return image
