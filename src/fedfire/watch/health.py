"""Whether a camera can see. Blind is not safe, so each way of being blind is a fault."""

import zlib
from collections import OrderedDict, deque

import numpy as np
from numpy.typing import NDArray

from fedfire.watch.glimpse import Glimpse
from fedfire.watch.happening import Fault, Happening

LOST_S = 15
_DARK_S = 10
_WELL_S = 2
_REMEMBERED_FRAMES = 2048
_RECENT_FRAMES = 64
_FAINT_MEAN, _FAINT_MOST = 0.4, 6
"""Grey levels. An encoder that polishes a frozen picture changes it by less than a sensor would."""
_LEAST_DETAIL = 3.5
_COLLAPSE = 0.25
"""A view that has less than this share of its usual detail is covered, or far out of focus."""
_USUAL_S = 120
_MODE_S = 20
"""A switch restarts an alarm's evidence, so a flickering flame must not cause many."""
_GREY, _COLOURED = 1.0, 1.6


class Health:
    def __init__(self, frozen_s: float, started_s: float) -> None:
        self.lost, self.frozen = Fault("lost"), Fault("frozen", over_s=_WELL_S)
        self.black = Fault("black", _DARK_S, _WELL_S)
        self.covered = Fault("covered", _DARK_S, _WELL_S)
        self.damaged, self.unscored = Fault("damaged"), Fault("unscored")
        self.is_night = False
        self.is_obscured = False
        """Black or covered just now, even if not for long enough to be a fault."""
        self._frozen_s, self._switched_s = frozen_s, float("-inf")
        self._frame_s = self._alive_s = self._glimpse_s = started_s
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._recent: deque[int] = deque(maxlen=_RECENT_FRAMES)
        self._alive_rows: NDArray[np.uint8] | None = None
        self._usual_detail: float | None = None

    @property
    def fault(self) -> str | None:
        faults = (self.lost, self.frozen, self.damaged, self.black, self.covered, self.unscored)
        return next((fault.label for fault in faults if fault.is_open), None)

    @property
    def has_no_new_frames(self) -> bool:
        return self.lost.is_open or self.frozen.is_open

    def frame(self, rows: NDArray[np.uint8], time_s: float) -> list[Happening]:
        """A still scene has fresh sensor noise at every key frame at least. A frozen camera sends
        the same few frames again and again, and a looped recording many."""
        self._recent.append(fingerprint := zlib.crc32(rows.data))
        varied = len(set(self._recent)) > _RECENT_FRAMES * 3 // 4
        is_new = (varied or fingerprint not in self._seen) and not self._is_faint(rows)
        if is_new or self.black.is_open:
            self._alive_s, self._alive_rows = time_s, rows
        self._seen[fingerprint] = None
        self._seen.move_to_end(fingerprint)
        if len(self._seen) > _REMEMBERED_FRAMES:
            self._seen.popitem(last=False)
        self._frame_s = time_s
        frozen = time_s - self._alive_s >= self._frozen_s
        reason = f"it has sent the same picture for {self._frozen_s:g} s"
        return [*self.frozen.note(frozen, time_s, reason), *self.lost.note(False, time_s)]

    def _is_faint(self, rows: NDArray[np.uint8]) -> bool:
        if self._alive_rows is None or rows.shape != self._alive_rows.shape:
            return False
        change = np.maximum(rows, self._alive_rows) - np.minimum(rows, self._alive_rows)
        return bool(change.max() <= _FAINT_MOST and change.mean() < _FAINT_MEAN)

    def glimpse(self, glimpse: Glimpse, time_s: float) -> list[Happening]:
        night = glimpse.colour < (_COLOURED if self.is_night else _GREY)
        detail, black = glimpse.detail, glimpse.is_black
        usual = self._usual_detail or 0
        covered = not black and detail < max(_LEAST_DETAIL, _COLLAPSE * usual)
        if not (black or covered):  # Dusk is slow, and the usual follows it.
            weight = min(1, (time_s - self._glimpse_s) / _USUAL_S) if usual else 1
            self._usual_detail = usual + weight * (detail - usual)
        if night != self.is_night and time_s - self._switched_s >= _MODE_S:
            self.is_night, self._switched_s = night, time_s
        self.is_obscured, self._glimpse_s = black or covered, time_s
        return [
            *self.black.note(black, time_s, "its picture is black"),
            *self.covered.note(covered, time_s, "it is covered, fogged or far out of focus"),
        ]

    def tick(self, time_s: float, cause: str | None, refused: bool) -> list[Happening]:
        if refused:
            return self.lost.note(True, time_s, cause or "it refuses the login")
        if time_s - self._frame_s < LOST_S:
            return []
        return self.lost.note(True, time_s, cause or f"it has sent no frame for {LOST_S} s")
