"""A camera's last few seconds, and which cells of its picture changed in each frame."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedfire.data.boxes import Rectangle
from fedfire.data.frames import converted, shown_size, skipped_before
from fedfire.watch.motion.quantile import quantile

CELL_PX = 6
RECENT = 8
"""The samples that make up "just now", which is about a second and a half."""
_MAX_LINES = 720
_SAMPLE_S = 0.15
"""The least time between samples, which gives five to seven a second."""
_IDLE_SAMPLE_S, _IDLE_AFTER_S = 0.55, 3
"""In a view where nothing new has stirred for a while, two samples a second show when it does."""
_STILL_AFTER_S, _CLOCK_SHARE = 10, 0.005
"""A fire is slow to show in cells that keep stirring, so a still view has no more than a clock."""
WARM, _LIT, _GLARING = 24, 60, 190
FAINT_FLICKER = 3
"""Levels beyond the noise. A glow that changes less, and is not new, gets no close-up."""
_SLOWEST_S = 0.3
"""Frames that lie further apart cannot show flicker."""
_KEPT_S, _KEPT_GREYS = 4.5, 12
_LONG_S, _MOSTLY_REPEATS = 21, 0.85
_FEWEST = 6
_RESTLESS_SPELLS, _RESTLESS_SAMPLES, _GOING_ON_S = 3, 5, 1.1
_JUMP = 3
"""A change that comes by fits must be this much larger, since each key frame makes a small one."""
_STIR = 10
"""A change this large is not noise."""
_CHANGED, _NOISE_TIMES = 2.0, 2
"""A cell has changed if its pixels did by this many levels more than that multiple of the noise."""
_MAX_NOISE = 4
"""When the whole view moves, even its calmest part seems noisier than this."""
_BACKGROUND_S, _FOREGROUND_S = 5, 40
"""How long the background takes to follow the light, and to take in something that stays."""
DEPARTED = 7
"""Levels by which a cell differs from the background when something stands in front of that."""
_PASSING_S = 2
_EDGE = 8
_MOST_EDGES = 0.7
_FEWEST_MOVED = 12
"""Fewer cells cannot be most of four edges in each of four ninths."""

Cells = NDArray[np.bool_]
Levels = NDArray[np.float32]
Plane = NDArray[np.uint8]


@dataclass(frozen=True)
class MotionSample:
    time_s: float
    gap_s: float
    """From the sample before, to the first frame that could have been the next."""
    change: Plane
    """Since the sample before, in levels beyond the noise."""
    departed: Cells
    """From the background, which is what each cell usually looks like."""
    is_view_changed: bool
    is_repeat: bool
    """Of the very picture before."""

    @property
    def changed(self) -> Cells:
        return self.change > 0


@dataclass(frozen=True)
class RecentMotion:
    """The history as it was at one moment. Nothing changes it, so any thread may read it."""

    samples: tuple[MotionSample, ...]
    greys: tuple[Plane, ...]
    """Of the last samples, upright."""
    colours: Levels
    """Y, Cb and Cr in the newest sample, each by row and column."""
    background: Levels
    jumped_twice: Cells
    """In the last `_LONG_S`."""
    has_stayed: Cells
    """Something has stood in front of the background for longer than a passer-by does."""

    @cached_property
    def lasting(self) -> Levels:
        """The colours without what merely passes."""
        if not self.shows_flicker:
            return self.colours
        return np.where(self.has_stayed, self.colours, self.background)

    @cached_property
    def is_steady(self) -> bool:
        """The view has been watched for long enough, and does not itself move."""
        recent = self.samples[-RECENT:]
        return len(recent) >= _FEWEST and sum(each.is_view_changed for each in recent) < 3

    @cached_property
    def shows_flicker(self) -> bool:
        """Only then does it mean anything that a place is still."""
        gaps_s = [sample.gap_s for sample in self.samples[-RECENT:][1:]]
        return self.is_steady and sum(gaps_s) <= _SLOWEST_S * len(gaps_s)

    @cached_property
    def changes(self) -> Cells:
        """By sample, row and column."""
        return np.array([sample.changed for sample in self.samples])

    @cached_property
    def restless(self) -> Cells:
        """The cells that keep changing. A passer-by changes a cell as it comes and as it goes."""
        changes, now_s = self.changes, self.samples[-1].time_s
        jumps = np.array([sample.change > _JUMP for sample in self.samples])
        spells = jumps[0] + (jumps[1:] & ~jumps[:-1]).sum(axis=0)
        if np.mean([sample.is_repeat for sample in self.samples]) > _MOSTLY_REPEATS:
            return self.jumped_twice  # The camera has a new picture only every few seconds.
        has_news = changes.mean(axis=(1, 2)) > 0
        if has_news.sum() >= 2 and not (has_news[1:] & has_news[:-1]).any():
            return np.asarray(spells >= 2)  # The camera repeats each of its few pictures.
        is_late = [now_s - sample.time_s < _GOING_ON_S for sample in self.samples]
        often = (spells >= _RESTLESS_SPELLS) | (changes.sum(axis=0) >= _RESTLESS_SAMPLES)
        return np.asarray(often & changes[is_late].any(axis=0))

    @cached_property
    def settled(self) -> Cells:
        """The cells in which something has appeared, and now stands still."""
        last = self.samples[-2:]
        return np.asarray(np.all([each.departed & ~each.changed for each in last], axis=0))

    def cells_of(self, box: Rectangle) -> tuple[slice, slice]:
        """The rows and the columns that the box touches."""
        _, rows, columns = self.colours.shape
        top, left = min(int(box.y0 * rows), rows - 1), min(int(box.x0 * columns), columns - 1)
        bottom, right = np.ceil([box.y1 * rows, box.x1 * columns]).astype(int).tolist()
        return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))


class MotionHistory:
    def __init__(self) -> None:
        self._scaler = VideoReformatter()
        self._samples: deque[MotionSample] = deque()
        self._greys: deque[Plane] = deque(maxlen=_KEPT_GREYS)
        self._planes: list[Plane] = []
        self._colours: Levels = np.zeros((3, 1, 1), np.float32)
        self._background = self._colours
        self._sampled_s = self._stirred_s = self._came_s = float("-inf")
        self._cell_stirred_s: NDArray[np.float64] = np.zeros((1, 1))
        self._gap_s: float | None = None
        self._hinted_s = float("-inf")
        """When the view last showed what is too slight to end its idleness, but may be a fire."""
        self._jumped_s = np.full((2, 1, 1), -np.inf)
        """When each cell last jumped, and when before that."""
        self._clear_s: NDArray[np.float64] = np.zeros((1, 1))
        """When each cell last showed the background."""

    def now(self) -> RecentMotion:
        twice = self._jumped_s[1] > self._sampled_s - _LONG_S
        has_stayed = self._clear_s < self._sampled_s - _PASSING_S
        samples, greys = tuple(self._samples), tuple(self._greys)
        return RecentMotion(samples, greys, self._colours, self._background, twice, has_stayed)

    @property
    def is_idle(self) -> bool:
        return self._sampled_s - self._stirred_s > _IDLE_AFTER_S

    @property
    def is_still(self) -> bool:
        return self._sampled_s > max(self._stirred_s, self._hinted_s) + _STILL_AFTER_S

    def stay_alert(self) -> None:
        """Something is being followed, so every sample is wanted."""
        self._stirred_s = self._sampled_s

    def is_due(self, time_s: float) -> bool:
        return time_s - self._sampled_s >= (_IDLE_SAMPLE_S if self.is_idle else _SAMPLE_S)

    def add(self, frame: VideoFrame, time_s: float, waited_s: float = 0) -> bool:
        """Whether it was taken as a sample. Its wait for the CPU is no gap of the camera's, and
        nor are frames that were skipped."""
        before_s, self._came_s = self._came_s, time_s - waited_s
        if (passed_s := time_s - self._sampled_s) < _SAMPLE_S:
            return False
        if (skipped := skipped_before(frame)) and self._came_s > before_s > -math.inf:
            frame_s = (self._came_s - before_s) / (1 + skipped)
            self._gap_s = self._gap_s or frame_s * math.ceil(_SAMPLE_S / frame_s)
        self._gap_s = gap_s = self._gap_s or self._came_s - min(self._sampled_s, before_s)
        if not self.is_due(time_s):
            return False
        planes = self._planes_of(frame)
        columns = planes[0].shape[1] // CELL_PX
        colours = np.array([_cell_means(plane, columns) for plane in planes])
        if passed_s > _KEPT_S or colours.shape != self._colours.shape:
            self._samples.clear()
            self._greys.clear()
            self._stirred_s, self._cell_stirred_s = time_s, np.full(colours.shape[1:], -np.inf)
            self._jumped_s = np.full((2, *colours.shape[1:]), -np.inf)
            self._background, self._clear_s = colours, np.full(colours.shape[1:], time_s, float)
        else:
            self._samples.append(self._compare(planes, colours, time_s, gap_s))
        self._planes, self._colours, self._sampled_s = planes, colours, time_s
        self._greys.append(planes[0])
        while self.is_idle and len(self._greys) > _FEWEST:  # They are most of a camera's memory.
            self._greys.popleft()
        self._gap_s = None
        while len(self._samples) > RECENT and self._samples[0].time_s < time_s - _KEPT_S:
            self._samples.popleft()
        return True

    def _planes_of(self, frame: VideoFrame) -> list[Plane]:
        """Y, and Cb and Cr at half its size: upright, and in whole cells."""
        size = np.array(shown_size(frame))
        cells = np.maximum(np.rint(size * min(1, _MAX_LINES / size.min()) / CELL_PX), 1)
        width, height = (CELL_PX * cells).astype(int).tolist()
        small = converted(frame, "yuv420p", (width, height), self._scaler, interpolation="AREA")
        pixels = small.to_ndarray()
        planes = (pixels[:height], *pixels[height:].reshape(2, height // 2, width // 2))
        turns = round(frame.rotation / 90)
        return [np.array(np.rot90(plane, turns), np.uint8, order="C") for plane in planes]

    def _compare(
        self, planes: list[Plane], colours: Levels, time_s: float, gap_s: float
    ) -> MotionSample:
        """A flame before a pale wall is hardly brighter than that, so colour counts too."""
        luma = colours[0]
        change = sum(
            _cell_means(np.maximum(now, before) - np.minimum(now, before), luma.shape[1])
            for now, before in zip(planes, self._planes, strict=True)
        )
        assert isinstance(change, np.ndarray)
        # The calmest part of the view shows the noise, unless it is black or burnt out.
        exposed = change[(luma > 24) & (luma < 228)][::7]
        noise = quantile(exposed, 0.2) if exposed.size else 0
        if is_view_changed := _has_view_changed(
            change > 2 * _CHANGED + min(noise, _MAX_NOISE), luma
        ):
            self._background = colours
        offset = colours - self._background
        overall = np.array([[[quantile(each[::3, ::3], 0.5)]] for each in offset], np.float32)
        departed = np.abs(offset - overall).sum(axis=0) > DEPARTED
        self._clear_s[~departed] = time_s
        follow_s = np.where(departed, _FOREGROUND_S, _BACKGROUND_S).astype(np.float32)
        followed = offset * (time_s - self._sampled_s) / follow_s
        self._background = np.add(self._background, followed, dtype=np.float32)
        beyond = np.ceil(change - _CHANGED - _NOISE_TIMES * noise).clip(0, 255).astype(np.uint8)
        jumps, (last_s, before_s) = beyond > _JUMP, self._jumped_s
        stirs = departed | (beyond > _STIR)
        if is_view_changed or (self._cell_stirred_s[stirs] < time_s - _LONG_S).any():
            self._stirred_s = time_s  # A clock's digits have stirred before, and so do not count.
        self._cell_stirred_s[stirs] = time_s
        if self.is_idle and self._hints_at_fire(beyond, colours, time_s):
            self._hinted_s = time_s
        np.copyto(before_s, last_s, where=jumps & (last_s < self._sampled_s))
        last_s[jumps] = time_s
        return MotionSample(time_s, gap_s, beyond, departed, is_view_changed, not change.any())

    def _hints_at_fire(self, change: Plane, colours: Levels, time_s: float) -> bool:
        """More stirs than a clock, or a cell that glows has flickered in two samples running."""
        if np.count_nonzero(self._cell_stirred_s >= time_s - _LONG_S) > _CLOCK_SHARE * change.size:
            return True
        flickers = np.minimum(change, self._samples[-1].change) >= FAINT_FLICKER
        return bool(glowing(colours[:, flickers]).any())


def glowing(colours: Levels) -> Cells:
    """Of cells' Y, Cb and Cr. In infrared, a flame has no colour and only glares."""
    luma, blue, red = colours
    return np.asarray(((red - blue > WARM / 2) & (red > 128) & (luma > _LIT)) | (luma > _GLARING))


def _cell_means(plane: Plane, columns: int) -> Levels:
    side = plane.shape[1] // columns
    rows = plane.reshape(-1, side, plane.shape[1]).sum(axis=1, dtype=np.uint16)
    return np.asarray(sum(rows[:, at::side] for at in range(side)) / side**2, np.float32)


def _has_view_changed(changed: Cells, luma: Levels) -> bool:
    """Most edges have changed in nearly every ninth of the view. A crowd leaves some ninths calm,
    and a flame in the dark, which may be all the edges that there are, fills too few."""
    if np.count_nonzero(changed) < _FEWEST_MOVED:
        return False
    edges = np.abs(np.diff(luma, axis=0, append=luma[-1:])) > _EDGE
    edges |= np.abs(np.diff(luma, axis=1, append=luma[:, -1:])) > _EDGE
    rows, columns = (np.arange(side) * 3 // side for side in luma.shape)
    ninths = (3 * rows[:, None] + columns)[edges]
    totals, moved = np.bincount(ninths, minlength=9), np.bincount(ninths, changed[edges], 9)
    shares = moved[totals >= 4] / totals[totals >= 4]
    return bool((shares > _MOST_EDGES).sum() >= max(4, 0.7 * len(shares)))
