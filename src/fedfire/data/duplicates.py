"""Finding copies among pictures, also after resizing or saving again."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 16
SIGNATURE_BYTES = SIDE * SIDE * 3
_BANDS, _BITS, _NEIGHBOURS = 6, 20, 4
_MEAN_LEVELS, _MAX_LEVELS = 2.5, 12
_AT_ONCE = 4096


def signature_of(image: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, None, 4)).reshape(-1)


def duplicates_among(looks: NDArray[np.uint8]) -> list[list[int]]:
    """Sets of rows that look the same in every cell.

    Each row is compared only with its neighbours in a few orders by random projections, so the
    work grows as the number of rows does. Equal rows are always neighbours.
    """
    leaders = list(range(len(looks)))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for order in _orders(looks):
        for step in range(1, _NEIGHBOURS + 1):
            for start in range(0, len(order) - step, _AT_ONCE):
                others = order[start + step : start + step + _AT_ONCE]
                ones = order[start : start + len(others)]
                apart = np.abs(looks[ones].astype(np.int16) - looks[others])
                same = apart.max(axis=1) <= _MAX_LEVELS
                same[same] = apart[same].mean(axis=1) <= _MEAN_LEVELS
                for one, other in zip(ones[same].tolist(), others[same].tolist(), strict=True):
                    leaders[leader(one)] = leader(other)
    sets = defaultdict(list)
    for row in range(len(looks)):
        sets[leader(row)].append(row)
    return [rows for rows in sets.values() if len(rows) > 1]


def _orders(looks: NDArray[np.uint8]) -> list[NDArray[np.intp]]:
    # Whole numbers this small add exactly in float32, so equal rows get equal projections.
    planes = np.random.default_rng(0).choice([-1, 1], (SIGNATURE_BYTES // 2, _BANDS * _BITS))
    planes = np.random.default_rng(0).permuted(np.vstack([planes, -planes]), axis=0)
    sides = np.empty((len(looks), _BANDS * _BITS), np.float32)
    for start in range(0, len(looks), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        sides[part] = looks[part].astype(np.float32) @ planes.astype(np.float32)
    return [
        np.lexsort((band[:, 1], band[:, 0], (band > 0) @ (1 << np.arange(_BITS))))
        for band in np.hsplit(sides, _BANDS)
    ]
