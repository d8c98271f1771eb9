"""Finds the places that deserve a close-up: where something flickers or hazes in one spot."""

from dataclasses import dataclass

import numpy as np

from fedfire.data.boxes import Box
from fedfire.data.components import Indices, component_numbers
from fedfire.data.labels import Label
from fedfire.watch.motion.history import (
    FAINT_FLICKER,
    RECENT,
    WARM,
    Cells,
    Levels,
    RecentMotion,
    glowing,
)

_FLICKERING, _SHIFTING, _STAYING = 0.7, 0.3, 5
"""In how many of the recent samples a cell of flame changes, and one of smoke changes and departs
from the background."""
_FEWEST_CELLS: dict[Label, int] = {"fire": 1, "smoke": 8}
_STRONG = 10
_FAINT = FAINT_FLICKER / _STRONG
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
    changes = np.array([sample.change for sample in recent])
    activity = (changes > 0).sum(axis=0, dtype=np.uint8) / np.float32(len(recent))
    if not (active := (activity >= _SHIFTING) & ~masked).any():
        return []
    # Few cells are active, so all that follows is worked out for those alone.
    ys, xs = np.nonzero(active)
    activity = activity[ys, xs]
    stays = np.all([sample.departed[ys, xs] for sample in recent[-_STAYING:]], axis=0)
    _, blue, red = colours = motion.colours[:, ys, xs]
    _, was_blue, was_red = motion.background[:, ys, xs]
    warmth = (red - blue) * (red > 128)
    warmer = np.clip((warmth - np.maximum(was_red - was_blue, 0)) / WARM, 0, 1) * stays
    glows = glowing(colours)
    strength = np.minimum(changes[:, ys, xs], _STRONG).mean(axis=0) / _STRONG
    flickers = glows & ((warmer > 0.4) | ((activity >= _FLICKERING) & (strength >= _FAINT)))
    as_flame = (
        0.2 * activity + 0.3 * strength + 0.2 * np.clip(warmth / (2 * WARM), 0, 1) + 0.3 * warmer
    )
    greyness = np.clip(1.2 - np.hypot(red - 128, blue - 128) / 25, 0.3, 1)
    as_smoke = (0.35 + 0.3 * activity) * greyness

    def places(chosen: Cells, promise: Levels, label: Label) -> list[ActivePlace]:
        return _places(active.shape, ys[chosen], xs[chosen], promise[chosen], label)

    found = [*places(flickers, as_flame, "fire"), *places(stays, as_smoke, "smoke")]
    return sorted(found, key=lambda place: -place.promise)


def _places(
    shape: tuple[int, ...], ys: Indices, xs: Indices, promise: Levels, label: Label
) -> list[ActivePlace]:
    """The middle of a flame is steady, so cells that are one apart belong together."""
    if len(ys) < (fewest := _FEWEST_CELLS[label]):
        return []
    (rows, columns), grown = shape, np.zeros(shape, bool)
    grown[ys, xs] = True
    grown[1:] |= grown[:-1].copy()
    grown[:, 1:] |= grown[:, :-1].copy()
    owners = component_numbers(grown, ys, xs)
    order = owners.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    sizes, cells = np.diff(starts, append=len(order)), np.array([xs[order], ys[order]]).T
    corners = np.hstack(
        [np.minimum.reduceat(cells, starts), np.maximum.reduceat(cells, starts) + 1]
    )
    corners = corners / (columns, rows, columns, rows)
    promises = np.add.reduceat(promise[order], starts) / (sizes + fewest / 2)
    best = [at for at in (-promises).argsort(kind="stable") if sizes[at] >= fewest][:_MAX_PLACES]
    return [ActivePlace(Box(label, *corners[at].tolist()), float(promises[at])) for at in best]
