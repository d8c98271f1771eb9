"""Which of the tiles that need scoring get it next.

A busy view keeps all its tiles changing, so they take turns until something hints at a fire.
"""

from collections import deque

from fedfire.data.boxes import Region
from fedfire.watch.motion.history import RecentMotion
from fedfire.watch.pipeline.alarm_rule import FrameDetections
from fedfire.watch.pipeline.rescans import RescanPlanner

_RISE, _RISE_LOOKS = 0.75, 3
"""A fire that only a tile can see still lifts the whole frame's score by this many logits, over the
lowest of that many looks before."""
_BETWEEN_RISES_S = 6
"""A flame that a mask hides still flickers in that score."""
_NEAR_S = 6
"""For this long after a detection near an alarm, the tiles may use any time to spare."""


class TilePlanner:
    def __init__(self, rescans: RescanPlanner) -> None:
        self.tiles: tuple[Region, ...] = ()
        self._rescans = rescans
        self._whole_margins: deque[float] = deque(maxlen=_RISE_LOOKS)
        self._taken_s = self._near_s = self._next_rise_s = float("-inf")
        self._risen_s: float | None = None

    def urgency(self, time_s: float, pace_s: float) -> float:
        """`pace_s` is the time between two turns."""
        if not (waiting := self._rescans.awake(self.tiles)):
            return 0
        if (risen_s := self._risen_s) is not None:
            return 1 + (time_s - risen_s) / pace_s
        turn = (time_s - self._taken_s) / pace_s
        return min(self._rescans.urgency(waiting[0], time_s, pace_s), turn)

    def is_near(self, time_s: float) -> bool:
        return time_s - self._near_s <= _NEAR_S

    def take(
        self, count: int, motion: RecentMotion, time_s: float, lateness: float
    ) -> list[Region]:
        """After a rise it gives all that need scoring, whatever the count."""
        if self._risen_s is not None:
            count, self._risen_s = len(self.tiles), None
            self._next_rise_s = time_s + _BETWEEN_RISES_S * max(lateness, 1)
        if tiles := self._rescans.in_turn(self.tiles, motion)[:count] if count else []:
            self._taken_s = time_s
        return tiles

    def note_found(self, found: FrameDetections, is_near: bool, sees_movement: bool) -> None:
        if is_near:
            self._near_s = found.time_s
        if (margin := found.whole_margin) is not None:
            has_risen = margin > min(self._whole_margins, default=margin) + _RISE
            self._whole_margins.append(margin)
            unscored = set(self._rescans.awake(self.tiles)) - set(found.regions)
            if has_risen and unscored and sees_movement and found.time_s >= self._next_rise_s:
                self._risen_s = found.time_s
