"""How one place in the view moves: not at all, as a beacon does, or as flame and smoke do."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fedfire.data.boxes import Box
from fedfire.watch.motion.history import CELL_PX, Cells, Motion

Movement = Literal["unknown", "still", "blinking", "changing"]
"""It is unknown where the frames are too few to show flicker, or the view itself moves."""

_RESTLESS_SHARE = 0.02
"""Of a place's cells. A large fire may flicker only along its edge."""
_MAX_CELLS = 60
_PATTERNS, _UNEXPLAINED = 2, 0.08
"""A beacon is the same few patterns at changing strengths, which explain nearly all of it."""
_DIMMING = 0.35


def movement_in(motion: Motion, box: Box) -> Movement:
    if not motion.shows_flicker:
        return "unknown"
    rows, columns = motion.cells_of(box)
    restless = motion.restless[rows, columns]
    if restless.mean() < _RESTLESS_SHARE:
        return "still"
    return "blinking" if _blinks(_pixels(motion, restless, rows, columns)) else "changing"


def _pixels(motion: Motion, cells: Cells, rows: slice, columns: slice) -> NDArray[np.float32]:
    """Of some of those cells, by sample."""
    ys, xs = np.nonzero(cells)
    step = -(-len(ys) // _MAX_CELLS)
    ys, xs = ys[::step] + rows.start, xs[::step] + columns.start
    by_cell = (
        grey.reshape(-1, CELL_PX, grey.shape[1] // CELL_PX, CELL_PX) for grey in motion.greys
    )
    return np.array([grey[ys, :, xs].ravel() for grey in by_cell], np.float32)


def _blinks(pixels: NDArray[np.float32]) -> bool:
    """Its shape stays, and its brightest part goes dim and comes back. An overexposed flame also
    swells and shrinks in one shape, but its core stays lit."""
    centred = pixels - pixels.mean(axis=0)
    energies = np.linalg.eigvalsh(centred @ centred.T)
    if energies[:-_PATTERNS].sum() > _UNEXPLAINED * energies.sum():
        return False
    brightest, dimmest = pixels.max(axis=0), pixels.min(axis=0)
    core = pixels[:, brightest >= np.quantile(brightest, 0.9)].mean(axis=1)
    return bool(np.ptp(core) > _DIMMING * (core.max() - np.quantile(dimmest, 0.1)))
