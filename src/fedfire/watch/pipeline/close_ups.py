"""Which active places get a close-up next, and how each is cropped."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedfire.data.boxes import Box, Region
from fedfire.watch.motion.active_places import ActivePlace
from fedfire.watch.pipeline.alarm_rule import Track, same_place

NEW_AT_ONCE = 2
"""Close-ups in one job, beside those of what is already being tracked."""
_TRACKED_AT_ONCE = 3
_ZOOM = {"fire": 1.6, "smoke": 1.4, "neutral": 1.6}
"""A crop's side over the longer side of its place."""
_LEAST_PX = {"fire": 32, "smoke": 72, "neutral": 32}
"""Without its surroundings, a wisp of cloud looks like a plume."""
_AGAIN_S = 1.4
"""The least time between looks at a place that showed nothing."""
_SAME_OVERLAP, _FOLLOWED_OVERLAP = 0.35, 0.5
_LEAST_PROMISE = 0.2
_AGEING_PER_S, _WAITING_OVERLAP = 0.15, 0.1
"""A place gains promise while it waits, so that none is passed over for ever."""


@dataclass(frozen=True, slots=True)
class CloseUp(Region):
    """A square crop round a place."""

    place: Box

    @classmethod
    def around(cls, place: Box, size: tuple[int, int]) -> "CloseUp":
        """`size` is that of the upright frame, in pixels."""
        width, height = size
        longer = max((place.x1 - place.x0) * width, (place.y1 - place.y0) * height)
        side = max(_LEAST_PX[place.label], _ZOOM[place.label] * longer)
        wide, high = min(side / width, 1), min(side / height, 1)
        x = min(max((place.x0 + place.x1 - wide) / 2, 0), 1 - wide)
        y = min(max((place.y0 + place.y1 - high) / 2, 0), 1 - high)
        return cls(x, y, min(x + wide, 1), min(y + high, 1), place)


class CloseUpPlanner:
    """The places take turns, so that busy traffic cannot keep a flame from being looked at."""

    def __init__(self) -> None:
        self._looked: list[tuple[float, Box]] = []
        self._waiting: list[tuple[float, Box]] = []

    def due(self, places: Sequence[ActivePlace], time_s: float) -> list[Box]:
        chosen: list[Box] = []
        for _, place in self._queue(places, time_s):
            if len(chosen) < NEW_AT_ONCE and _is_apart(place.box, chosen):
                chosen.append(place.box)
        return chosen

    def take(
        self, places: Sequence[ActivePlace], tracks: Sequence[Track], time_s: float
    ) -> list[Box]:
        """The places of the tracks that were found in close-ups, and then those that are due."""
        tracked = list(dict.fromkeys(filter(None, (_place_of(each, places) for each in tracks))))
        self._note(tracked, time_s)
        due = self.due(places, time_s)[: max(1, NEW_AT_ONCE + _TRACKED_AT_ONCE - len(tracked))]
        self._note(due, time_s)
        self._waiting = [(since_s, place.box) for since_s, place in self._queue(places, time_s)]
        return tracked + due

    def look_again(self, place: Box) -> None:
        """It nearly scored as fire or smoke, so it does not wait for its turn."""
        self._looked = [each for each in self._looked if each[1].corners != place.corners]

    def _queue(
        self, places: Sequence[ActivePlace], time_s: float
    ) -> list[tuple[float, ActivePlace]]:
        """Those that could have a close-up, best first, each with the time when its wait began."""
        recent = [box for looked_s, box in self._looked if time_s - looked_s < _AGAIN_S]
        queue = []
        for place in places:
            if place.promise >= _LEAST_PROMISE and _is_apart(place.box, recent):
                near = (s for s, box in self._waiting if place.box.overlap(box) > _WAITING_OVERLAP)
                queue.append((min(near, default=time_s), place))
        return sorted(queue, key=lambda each: _AGEING_PER_S * each[0] - each[1].promise)

    def _note(self, boxes: Sequence[Box], time_s: float) -> None:
        self._looked = [each for each in self._looked if time_s - each[0] < _AGAIN_S]
        self._looked += [(time_s, box) for box in boxes]


def _is_apart(box: Box, others: Sequence[Box]) -> bool:
    return all(box.overlap(other) < _SAME_OVERLAP for other in others)


def _place_of(track: Track, places: Sequence[ActivePlace]) -> Box | None:
    """Where it is active now. A flame may rest for a moment, or a car may pass behind it."""
    if not isinstance(track.region, CloseUp):
        return None
    before = track.region.place
    near = [place.box for place in places if same_place(track, place.box)]
    now = max(
        near, key=lambda box: before.overlap(box) + (box.label == before.label), default=before
    )
    return now if now.overlap(before) >= _FOLLOWED_OVERLAP else before
