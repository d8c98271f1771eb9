"""Finds the places that deserve a close-up: where something flickers or hazes in one spot."""

from dataclasses import dataclass

import numpy as np

from fedfire.data.boxes import Box
from fedfire.data.components import components
from fedfire.data.labels import Label
from fedfire.watch.motion.history import RECENT, Cells, Levels, RecentMotion

_FLICKERING, _SHIFTING, _STAYING = 0.7, 0.3, 5
"""In how many of the recent samples a cell of flame changes, and one of smoke changes and departs
from the background."""
_FEWEST_CELLS: dict[Label, int] = {"fire": 1, "smoke": 8}
_WARM, _LIT, _GLARING = 24, 60, 190
_STRONG, _FAINT = 10, 0.3
_MAX_PLACES = 12


@dataclass(frozen=True)
class ActivePlace:
    box: Box
    """Its label says whether it moves as flame or as smoke does."""
    promise: float
    """From 0 to 1. It only orders the places, for when there is no time to look at all."""


def active_places(motion: RecentMotion, masked: Cells) -> list[ActivePlace]:
    """The most promising first."""
    if not motion.is_steady:
        return []
    recent = motion.samples[-RECENT:]
    activity = np.mean([each.changed for each in recent], axis=0, dtype=np.float32) * ~masked
    if activity.max() < _SHIFTING:
        return []
    stays = np.all([sample.departed for sample in recent[-_STAYING:]], axis=0)
    (luma, blue, red), (_, was_blue, was_red) = motion.colours, motion.background
    warmth = (red - blue) * (red > 128)
    warmer = np.clip((warmth - np.maximum(was_red - was_blue, 0)) / _WARM, 0, 1) * stays
    glows = ((warmth > _WARM / 2) & (luma > _LIT)) | (luma > _GLARING)
    strength = np.mean([np.minimum(each.change, _STRONG) for each in recent], axis=0) / _STRONG
    flickers = glows & np.where(
        warmer > 0.4, activity >= _SHIFTING, (activity >= _FLICKERING) & (strength >= _FAINT)
    )
    hazes = stays & (activity >= _SHIFTING)
    as_flame = (
        0.2 * activity + 0.3 * strength + 0.2 * np.clip(warmth / (2 * _WARM), 0, 1) + 0.3 * warmer
    )
    greyness = np.clip(1.2 - np.hypot(red - 128, blue - 128) / 25, 0.3, 1)
    as_smoke = (0.35 + 0.3 * activity) * greyness
    places = [*_places(flickers, as_flame, "fire"), *_places(hazes, as_smoke, "smoke")]
    return sorted(places, key=lambda place: -place.promise)


def _places(cells: Cells, promise: Levels, label: Label) -> list[ActivePlace]:
    """The middle of a flame is steady, so cells that are one apart belong together."""
    grown = cells.copy()
    grown[1:] |= cells[:-1]
    grown[:, 1:] |= grown[:, :-1].copy()
    found, (rows, columns) = [], cells.shape
    for ys, xs in components(grown):
        own = cells[ys, xs]
        if (size := int(own.sum())) >= _FEWEST_CELLS[label]:
            ys, xs = ys[own], xs[own]
            edges = (
                xs.min() / columns,
                ys.min() / rows,
                (xs.max() + 1) / columns,
                (ys.max() + 1) / rows,
            )
            sure = size / (size + _FEWEST_CELLS[label] / 2)
            found.append(
                ActivePlace(Box(label, *map(float, edges)), sure * float(promise[ys, xs].mean()))
            )
    return sorted(found, key=lambda place: -place.promise)[:_MAX_PLACES]
