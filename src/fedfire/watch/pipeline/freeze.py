"""Whether a camera sends one picture again and again, bare or under a running clock."""

import zlib
from collections import OrderedDict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.uint8]
Strips = NDArray[np.int16]

_REMEMBERED_FRAMES = 2048
_RECENT_FRAMES = 64
_ALIVE_S = 0.3
"""A camera that has just shown a new picture need not prove it again for this long."""
_FAINT_MEAN, _FAINT_MOST = 0.4, 6
"""Grey levels. An encoder that polishes a frozen picture changes it by less than a sensor would."""

_SAMPLE_S = 0.9
_STRIP_PX = 16
_MOTION, _TEXTURE, _NOISE = 10, 8, 0.55
"""Grey levels: a strip's mean change that no encoder makes; the least range of a strip that an
encoder does not flatten; and the mean change of such strips under sensor noise."""
_NOISY_SHARE = 0.7
"""Of those strips, noise changes nearly all in a key frame. A clock stirs only some."""
_CLOCK_SHARE = 0.1
_TICK_S = 5
_POLISH_S = 5
"""An encoder at a fixed bit rate goes on refining a key frame for about this long."""
_PICTURES_KEPT = 4
_UNPROVEN_S = 10
"""The further wait when no two key frames have come that could be compared."""


class RepeatedFrameDetector:
    """A still scene has fresh sensor noise at every key frame at least. A frozen camera sends the
    same few frames again and again, and a looped recording many."""

    def __init__(self, started_s: float) -> None:
        self.alive_s = started_s
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._recent: deque[int] = deque(maxlen=_RECENT_FRAMES)
        self._alive_rows: Rows | None = None

    def skip(self, gap_s: float) -> None:
        self.alive_s += gap_s

    def update(self, rows: Rows, time_s: float, excused: bool) -> None:
        self._recent.append(fingerprint := zlib.crc32(rows.data))
        is_due = time_s - self.alive_s >= _ALIVE_S or self._alive_rows is None
        if excused or (is_due and self._is_new(fingerprint) and not self._is_faint(rows)):
            self.alive_s, self._alive_rows = time_s, rows
        elif not is_due:
            self._alive_rows = rows
        self._seen[fingerprint] = None
        self._seen.move_to_end(fingerprint)
        if len(self._seen) > _REMEMBERED_FRAMES:
            self._seen.popitem(last=False)

    def _is_new(self, fingerprint: int) -> bool:
        return fingerprint not in self._seen or len(set(self._recent)) > _RECENT_FRAMES * 3 // 4

    def _is_faint(self, rows: Rows) -> bool:
        if self._alive_rows is None or rows.shape != self._alive_rows.shape:
            return False
        change = np.maximum(rows, self._alive_rows) - np.minimum(rows, self._alive_rows)
        return bool(change.max() <= _FAINT_MOST and change.mean() < _FAINT_MEAN)


class FrozenUnderClockDetector:
    """A clock lies in the top or bottom quarter, so the middle half must show motion or noise.

    The clock also stirs the encoder, which changes every pixel a little. So noise counts only
    between frames that were encoded alike: two key frames, or two frames long after one.
    """

    def __init__(self, frozen_s: float, started_s: float) -> None:
        self.is_frozen = False
        self._frozen_s, self._alive_s = frozen_s, started_s
        self._sampled_s = self._key_s = self._ticked_s = float("-inf")
        self._alive: Strips | None = None
        self._last: Strips | None = None
        self._keys: deque[Strips] = deque(maxlen=_PICTURES_KEPT)
        self._settled: deque[Strips] = deque(maxlen=_PICTURES_KEPT)
        self._was_key = self._is_proven = self._had_noise = False

    def still_s(self, time_s: float) -> float:
        """For how long nothing but a clock has changed."""
        return time_s - self._alive_s if time_s - self._ticked_s <= _TICK_S else 0

    def skip(self, gap_s: float) -> None:
        self._alive_s += gap_s

    def update(self, rows: Rows, time_s: float, is_key: bool, excused: bool) -> None:
        follows_others, self._was_key = is_key and not self._was_key, is_key
        if time_s - self._sampled_s < _SAMPLE_S and not follows_others:
            return
        whole = rows.shape[1] // _STRIP_PX
        strips = rows[:, : whole * _STRIP_PX].reshape(len(rows), whole, _STRIP_PX).astype(np.int16)
        moved = excused or self._has_moved(strips, time_s)
        if moved:
            self._keys.clear()
            self._settled.clear()
        if self._has_noise(_middle(strips), time_s, is_key) or moved:
            self._alive, self._alive_s = strips, time_s
            self.is_frozen = self._is_proven = False
        self._last, self._sampled_s = strips, time_s
        self.is_frozen |= self.still_s(time_s) >= self._frozen_s + _UNPROVEN_S * (
            not self._is_proven
        )

    def _has_moved(self, strips: Strips, time_s: float) -> bool:
        alive, last = self._alive, self._last
        if alive is None or last is None or strips.shape != alive.shape or not strips.size:
            return True
        changed = np.abs(strips - alive).sum(axis=2) > _MOTION * _STRIP_PX
        if _middle(changed).any() or changed.mean() > _CLOCK_SHARE:
            return True
        change = np.abs(strips - last)
        if change.max() > max(_FAINT_MOST, 2 * _middle(change).max()):
            self._ticked_s = time_s
        return False

    def _has_noise(self, middle: Strips, time_s: float, is_key: bool) -> bool:
        if is_key:
            self._key_s = time_s
            self._settled.clear()
        elif time_s - self._key_s < _POLISH_S:
            return False
        alike = self._keys if is_key else self._settled
        has_noise = False
        if alike:
            had_noise, self._had_noise = self._had_noise, _is_noisy(middle, alike, is_key)
            # An encoder may change its quality once, which must not end the fault.
            has_noise = self._had_noise and (had_noise or not self.is_frozen)
            self._is_proven |= is_key
        alike.appendleft(middle)
        return has_noise


def _middle(strips: NDArray[Any]) -> NDArray[Any]:
    return strips[len(strips) // 4 : len(strips) - len(strips) // 4]


def _is_noisy(strips: Strips, others: deque[Strips], is_key: bool) -> bool:
    """Flat and overexposed parts show no noise. A view of little else gets the benefit of the
    doubt."""
    spread = strips.max(axis=2) - strips.min(axis=2)
    textured = spread >= max(_TEXTURE, float(np.median(spread)))
    if textured.mean() < 0.05:
        return True
    own = strips[textured]
    changes = (np.abs(own - other[textured]).mean(axis=1) for other in others)
    return all(c.mean() >= _NOISE and (c > 0).mean() >= _NOISY_SHARE * is_key for c in changes)
