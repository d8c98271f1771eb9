"""Judges whether one place is still, blinks as a beacon does, or changes as a fire does."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fedfire.data.boxes import Box
from fedfire.watch.motion.history import CELL_PX, RECENT, Cells, RecentMotion

Movement = Literal["unknown", "still", "blinking", "changing"]
"""It is unknown where the frames are too few to show flicker, or the view itself moves."""

_RESTLESS_SHARE = 0.02
"""Of a place's cells. A large fire may flicker only along its edge."""
_MAX_CELLS = 60
_PATTERNS = 2
_BLINKING = 0.08
_GLOWING, _BUSY, _FLICKER_LEVELS = 0.4, 0.6, 3
_DIMMING = 0.35
_BRIGHTER, _WARMER = 30, 12


def movement_in(motion: RecentMotion, box: Box) -> Movement:
    if not motion.shows_flicker:
        return "unknown"
    rows, columns = motion.cells_of(box)
    restless = motion.restless[rows, columns]
    if restless.mean() < _RESTLESS_SHARE:
        return "still"
    return "blinking" if _blinks(_pixels(motion, restless, rows, columns)) else "changing"


def is_newly_lit(motion: RecentMotion, box: Box) -> bool:
    """Something in it is brighter or warmer than anything that was there in the background."""
    rows, columns = motion.cells_of(box)
    now, before = motion.colours[:, rows, columns], motion.background[:, rows, columns]
    brighter = now[0].max() - before[0].max()
    warmer = (now[2] - now[1]).max() - max((before[2] - before[1]).max(), 0)
    return bool(brighter > _BRIGHTER or warmer > _WARMER)


def flickers(motion: RecentMotion, box: Box) -> bool:
    """What glows in it changes its shape all the time. Traffic behind a lamp does not count."""
    rows, columns = motion.cells_of(box)
    luma, blue, red = (motion.colours - motion.background)[:, rows, columns]
    glow = np.abs(luma + 2 * (red - blue))
    lit = glow >= _GLOWING * glow.max()
    is_busy = motion.changes[-RECENT:, rows, columns][:, lit].mean() >= _BUSY
    return bool(is_busy) and _reshaping(_pixels(motion, lit, rows, columns))[1] >= _FLICKER_LEVELS


def _pixels(motion: RecentMotion, cells: Cells, rows: slice, columns: slice) -> NDArray[np.float32]:
    """Of some of those cells, by sample."""
    ys, xs = np.nonzero(cells)
    step = -(-len(ys) // _MAX_CELLS)
    ys, xs = ys[::step] + rows.start, xs[::step] + columns.start
    by_cell = (
        grey.reshape(-1, CELL_PX, grey.shape[1] // CELL_PX, CELL_PX) for grey in motion.greys
    )
    return np.array([grey[ys, :, xs].ravel() for grey in by_cell], np.float32)


def _reshaping(pixels: NDArray[np.float32]) -> tuple[float, float]:
    """The change that two fixed patterns at changing strengths cannot explain: as a share of all
    the change, and in grey levels. They explain nearly all of a blink, a shake or a slow drift."""
    centred = pixels - pixels.mean(axis=0)
    energies = np.linalg.eigvalsh(centred @ centred.T)
    rest = max(float(energies[:-_PATTERNS].sum()), 0)
    return rest / max(float(energies.sum()), 1), (rest / pixels.size) ** 0.5


def _blinks(pixels: NDArray[np.float32]) -> bool:
    """Its shape stays, and its brightest part goes dim and comes back. An overexposed flame also
    swells and shrinks in one shape, but its core stays lit."""
    if _reshaping(pixels)[0] > _BLINKING:
        return False
    brightest, dimmest = pixels.max(axis=0), pixels.min(axis=0)
    core = pixels[:, brightest >= np.quantile(brightest, 0.9)].mean(axis=1)
    fall, rise = (
        (np.maximum.accumulate(core) - core).max(),
        (core - np.minimum.accumulate(core)).max(),
    )
    return bool(min(fall, rise) > _DIMMING * (core.max() - np.quantile(dimmest, 0.1)))
