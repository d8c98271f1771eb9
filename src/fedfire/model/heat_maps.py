"""From heat maps to boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.boxes import Region, ScoredBox
from fedfire.data.components import components
from fedfire.data.labels import Label
from fedfire.model.prediction import Floats

_CELLS = 80
"""The side of the grid on which a frame's and its tiles' maps meet. Both fit it in whole cells."""
_EDGE = 0.55
"""A box ends where the heat falls below this share of the hottest."""
_CORE = 0.75
"""A box counts only if it reaches this share of the hottest."""
MAX_BOXES = 8


def find_boxes(
    maps: Sequence[tuple[Region, Floats]], labels: Sequence[Label]
) -> tuple[ScoredBox, ...]:
    """Hottest first. A map is rows by columns by `labels`, and shows its region of the picture."""
    heat = np.zeros((_CELLS, _CELLS, len(labels)), np.float32)
    for region, each in maps:
        x0, y0, x1, y1 = region.pixels(_CELLS, _CELLS)
        enlarged = np.dstack(
            [_resized(layer, x1 - x0, y1 - y0) for layer in each.transpose(2, 0, 1)]
        )
        held = heat[y0:y1, x0:x1]
        np.copyto(held, enlarged, where=(enlarged.sum(axis=2) > held.sum(axis=2))[..., None])
    total = heat.sum(axis=2)
    hottest = total.max()
    boxes = []
    for rows, columns in components(total > _EDGE * hottest):
        peak = float(total[rows, columns].max())
        if peak >= _CORE * hottest:
            label = labels[heat[rows, columns].max(axis=0).argmax()]
            cells = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
            x, y, right, bottom = (int(cell) / _CELLS for cell in cells)
            boxes.append((peak, ScoredBox(label, x, y, right, bottom, round(min(peak, 1.0), 3))))
    kept: list[ScoredBox] = []
    for _, box in sorted(boxes, key=lambda pair: -pair[0]):
        is_inside_a_hotter = any(k.label == box.label and k.contains(box) for k in kept)
        if len(kept) < MAX_BOXES and not is_inside_a_hotter:
            kept.append(box)
    return tuple(kept)


def _resized(layer: Floats, width: int, height: int) -> NDArray[np.float32]:
    image = Image.fromarray(layer.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
