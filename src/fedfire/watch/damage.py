"""Whether enough of a camera's frames arrive damaged to hide a fire."""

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
