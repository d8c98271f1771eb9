"""Which active places get a close-up next, and how each is cropped."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fedfire.data.boxes import Box, Region
from fedfire.watch.motion.active_places import ActivePlace
from fedfire.watch.pipeline.alarm_rule import Detection, Track, same_place
from fedfire.watch.pipeline.token_bucket import TokenBucket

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
_AGEING_PER_S, _WAITING_OVERLAP, _ABSENT_S = 0.15, 0.1, 3
"""A place gains promise while it waits, so that none is passed over for ever."""
_MOMENT_S, _STAYING_OVERLAP, _PASSING_WEIGHT = 0.5, 0.6, 0.5
_LIKELY, _NEAR_S = 0.6, 3
"""A place is likely from this promise on, or for this long after it scored near an alarm."""
_UNLIKELY_S, _UNLIKELY_AT_ONCE = 1, 3
"""The other places share one close-up in this time, and can save up this many."""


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


@dataclass(frozen=True, slots=True)
class _Wait:
    box: Box
    since_s: float
    seen_s: float

    def is_at(self, box: Box) -> bool:
        return self.box.overlap(box) > _WAITING_OVERLAP


class CloseUpPlanner:
    """The places take turns, so that busy traffic cannot keep a flame from being looked at.

    Most of what stirs is only passing, so the close-ups of unlikely places are rationed.
    """

    def __init__(self) -> None:
        self._places: list[ActivePlace] = []
        self._earlier: deque[tuple[float, Sequence[ActivePlace]]] = deque()
        self._looked: list[tuple[float, Box]] = []
        self._waiting: list[_Wait] = []
        self._near: list[tuple[float, Box]] = []
        self._ration = TokenBucket(_UNLIKELY_S, _UNLIKELY_AT_ONCE)

    def note_places(self, places: Sequence[ActivePlace], time_s: float) -> None:
        """Those of the newest sample. One that was elsewhere a moment ago has less promise."""
        earlier = self._earlier
        earlier.append((time_s, places))
        while len(earlier) > 1 and earlier[1][0] <= time_s - _MOMENT_S:
            earlier.popleft()
        before = earlier[0][1] if earlier[0][0] <= time_s - _MOMENT_S else ()
        self._places = [
            ActivePlace(place.box, place.promise * _weight_for_staying(place.box, before))
            for place in places
            if place.promise >= _LEAST_PROMISE
        ]

    def note_near(self, detections: Sequence[Detection], time_s: float) -> None:
        """They are not far from an alarm, so their places are likely ones, and need not wait."""
        self._near = _within(self._near, _NEAR_S, time_s)
        self._near += [(time_s, each.box) for each in detections]
        again = [each.region.place for each in detections if isinstance(each.region, CloseUp)]
        self._looked = [each for each in self._looked if each[1] not in again]

    def has_due(self, time_s: float) -> bool:
        """Whether `due` would give any. It is asked for each sample, and need not rank them."""
        has_ration = self._ration.tokens(time_s) > 0
        return any(has_ration or self._is_likely(each, time_s) for each in self._unseen(time_s))

    def due(self, time_s: float) -> list[ActivePlace]:
        chosen: list[ActivePlace] = []
        ration = self._ration.tokens(time_s)
        for _, place in self._queue(time_s):
            if len(chosen) < NEW_AT_ONCE and _is_apart(place.box, [each.box for each in chosen]):
                is_likely = self._is_likely(place, time_s)
                if is_likely or ration:
                    chosen.append(place)
                    ration -= not is_likely
        return chosen

    def take(self, tracks: Sequence[Track], time_s: float) -> list[Box]:
        """The places of the tracks that were found in close-ups, and then those that are due."""
        active = self._earlier[-1][1] if self._earlier else ()
        tracked = list(dict.fromkeys(filter(None, (_place_of(each, active) for each in tracks))))
        self._note(tracked, time_s)
        due = self.due(time_s)[: max(1, NEW_AT_ONCE + _TRACKED_AT_ONCE - len(tracked))]
        self._ration.take(sum(not self._is_likely(place, time_s) for place in due), time_s)
        self._note(boxes := [place.box for place in due], time_s)
        self._note_waiting(tracked + boxes, time_s)
        return tracked + boxes

    def _note_waiting(self, taken: Sequence[Box], time_s: float) -> None:
        """Thin smoke comes and goes, so a place keeps its turn through a short absence."""
        waiting = [_Wait(place.box, since_s, time_s) for since_s, place in self._queue(time_s)]
        present = [*taken, *(each.box for each in waiting)]
        self._waiting = waiting + [
            each
            for each in self._waiting
            if time_s - each.seen_s < _ABSENT_S and not any(map(each.is_at, present))
        ]

    def _is_likely(self, place: ActivePlace, time_s: float) -> bool:
        near = _within(self._near, _NEAR_S, time_s)
        return place.promise >= _LIKELY or any(place.box.common_area(box) for _, box in near)

    def _queue(self, time_s: float) -> list[tuple[float, ActivePlace]]:
        """Those that could have a close-up, best first, each with the time when its wait began."""
        queue = []
        for place in self._unseen(time_s):
            near = (each.since_s for each in self._waiting if each.is_at(place.box))
            queue.append((min(near, default=time_s), place))
        return sorted(queue, key=lambda each: _AGEING_PER_S * each[0] - each[1].promise)

    def _unseen(self, time_s: float) -> Iterator[ActivePlace]:
        recent = [box for _, box in _within(self._looked, _AGAIN_S, time_s)]
        return (place for place in self._places if _is_apart(place.box, recent))

    def _note(self, boxes: Sequence[Box], time_s: float) -> None:
        self._looked = _within(self._looked, _AGAIN_S, time_s) + [(time_s, box) for box in boxes]


def _within(
    timed: Sequence[tuple[float, Box]], span_s: float, time_s: float
) -> list[tuple[float, Box]]:
    return [each for each in timed if time_s - each[0] < span_s]


def _weight_for_staying(box: Box, before: Sequence[ActivePlace]) -> float:
    overlap = max((box.overlap(o.box) for o in before if o.box.label == box.label), default=0)
    return _PASSING_WEIGHT + (1 - _PASSING_WEIGHT) * min(1, overlap / _STAYING_OVERLAP)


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
