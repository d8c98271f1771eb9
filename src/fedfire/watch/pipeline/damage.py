"""Whether enough of a camera's frames arrive damaged, or not at all, to hide a fire."""

from collections import deque

from av import VideoFrame
from av.video.frame import PictureType

_RECENT_S, _RECENT_FRAMES = 10, 10
"""Frames count for this long, and those of a slow camera until this many have followed."""
_BEGINS_SHARE, _ENDS_SHARE = 0.2, 0.05
_GLITCH_S, _GLITCH_FRAMES = 2, 2
"""Damage that is over so soon, or that hits so few frames, is one glitch."""
_SMEAR_S = 2
"""The longest that damage is taken to spread, since some streams heal without a key frame."""
_RELAPSE_S, _LONGEST_WAIT_S = 120, 60
_BREAKS_S, _MIN_BREAK_S = 60, 3
"""Breaks count for a minute. A camera that hangs up by design is back sooner than the least."""


def is_predicted(frame: VideoFrame) -> bool:
    return frame.pict_type in (PictureType.P, PictureType.B)


class DamageMeter:
    """A decoder flags only the frame that lost data. Those predicted from it are smeared too."""

    def __init__(self) -> None:
        self.is_damaged = self.is_smeared = False
        self._recent: deque[tuple[float, bool]] = deque()
        self._flagged_s: deque[float] = deque()
        self._spoiled = 0
        self._smeared_until_s = self._bad_s = self._ended_s = float("-inf")
        self._wait_s = 0.0

    @property
    def has_recent_damage(self) -> bool:
        return bool(self._flagged_s)

    def update(self, frame: VideoFrame, time_s: float, flagged: bool) -> None:
        if flagged:
            self._flagged_s.append(time_s)
            self._smeared_until_s = time_s + _SMEAR_S
        elif not is_predicted(frame):
            self._smeared_until_s = float("-inf")
        self.is_smeared = time_s < self._smeared_until_s
        share = self._spoiled_share(time_s, self.is_smeared)
        if share > _ENDS_SHARE and not self._is_one_glitch():
            self._bad_s = time_s
            if share >= _BEGINS_SHARE and not self.is_damaged:
                self._begin(time_s)
        elif self.is_damaged and time_s - self._bad_s >= self._wait_s:
            self.is_damaged, self._ended_s = False, time_s

    def _begin(self, time_s: float) -> None:
        """A link that fails in bursts must stay sound for longer each time, so it cannot flap."""
        is_relapse = time_s - self._ended_s < _RELAPSE_S
        self._wait_s = min(2 * self._wait_s + _RECENT_S * 2, _LONGEST_WAIT_S) if is_relapse else 2
        self.is_damaged = True

    def _spoiled_share(self, time_s: float, spoiled: bool) -> float:
        recent = self._recent
        recent.append((time_s, spoiled))
        self._spoiled += spoiled
        while len(recent) > _RECENT_FRAMES and recent[0][0] <= time_s - _RECENT_S:
            self._spoiled -= recent.popleft()[1]
        while self._flagged_s and self._flagged_s[0] < recent[0][0]:
            self._flagged_s.popleft()
        return self._spoiled / len(recent)

    def _is_one_glitch(self) -> bool:
        flagged_s = self._flagged_s
        return len(flagged_s) <= _GLITCH_FRAMES or flagged_s[-1] - flagged_s[0] < _GLITCH_S


class BreakMeter:
    """A connection that breaks again and again is not well in between."""

    def __init__(self) -> None:
        self.keeps_breaking = False
        self._breaks: deque[tuple[float, float]] = deque()
        """When each ended, and how long it was."""

    def add(self, time_s: float, length_s: float) -> None:
        if length_s >= _MIN_BREAK_S:
            self._breaks.append((time_s, length_s))

    def update(self, time_s: float) -> None:
        while self._breaks and self._breaks[0][0] <= time_s - _BREAKS_S:
            self._breaks.popleft()
        is_much = sum(length_s for _, length_s in self._breaks) >= _BEGINS_SHARE * _BREAKS_S
        is_often = len(self._breaks) > 1
        self.keeps_breaking = is_often and (is_much or self.keeps_breaking)
