"""Which way the picture in a place moves. Smoke rises, and cloud and fog go sideways."""

from typing import Literal

import numpy as np

from fedfire.data.boxes import Box
from fedfire.watch.motion.history import CELL_PX, RecentMotion

Drift = Literal["up", "sideways"] | None
_STEP_PX = 3
_MAX_STEPS = 64
_EXPLAINED = 0.1
"""One velocity must explain this share of the change."""
_UP, _SIDEWAYS = 0.6, 0.35
"""Upward speed over sideways speed. Wind bends a plume."""


def drift_in(motion: RecentMotion, box: Box) -> Drift:
    """From the one velocity that fits best, by Lucas and Kanade's method."""
    rows, columns = (slice(CELL_PX * s.start, CELL_PX * s.stop) for s in motion.cells_of(box))
    pixels = np.array([grey[rows, columns] for grey in motion.greys])
    count, height, width = pixels.shape
    step = _STEP_PX if max(height, width) <= _STEP_PX * _MAX_STEPS else CELL_PX
    if min(height, width) < 2 * step:
        return None
    blocks = pixels.reshape(count, height // step, step, width // step, step)
    frames = blocks.mean(axis=(2, 4), dtype=np.float32)
    change = np.diff(frames, axis=0)
    down, across = np.gradient(frames[:-1] + change / 2, axis=(1, 2))
    weight = np.abs(change).mean(axis=0)  # The edges of the still background must not count.
    slopes = np.column_stack([(across * weight).ravel(), (down * weight).ravel()])
    seen = -(change * weight).ravel()
    velocity = np.linalg.lstsq(slopes, seen)[0]
    if np.square(slopes @ velocity).sum() <= _EXPLAINED * np.square(seen).sum():
        return None
    sideways, up = abs(velocity[0]), -velocity[1]
    return "up" if up > _UP * sideways else "sideways" if abs(up) < _SIDEWAYS * sideways else None
