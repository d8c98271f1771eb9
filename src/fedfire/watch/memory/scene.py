"""One camera's scene memory: the places that look like fire to the model, and are always there.

It must never learn a fire. So it takes in only what a person has marked as false, and what did not
move, was too faint to alarm, and was followed by hours in which the camera saw and raised no alarm.
Those hours are on the camera's own clock, so neither a restart nor a wrong date can shorten them.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from PIL import Image

from fedfire.data.boxes import Box
from fedfire.model.annotation import as_jpeg
from fedfire.watch.memory.places import Observation, SeenPlace

LEARNT_AFTER_S = 3 * 3600
NEAR_MISS_AFTER_S = 30
"""With an alarm any sooner, a sighting was only that alarm's beginning."""
MAX_PLACES = 200
_NEAR_MISS_GAP_S = 10
_SUSPECT_KEPT_S = 600
"""What may be fire is never learnt. It waits only so that it is not offered again and again."""
_MAX_WAITING = 100
_FRAME_PX = 1280


@dataclass(frozen=True)
class Sighting:
    place: SeenPlace
    time_s: float
    frame: bytes | None = None
    """As JPEG. Only a near miss has one, for a person to judge it by."""
    may_be_fire: bool = False
    has_alarmed: bool = False
    is_learnt: bool = False


class SceneMemory:
    """Another thread may call `news` and `restore`."""

    def __init__(self) -> None:
        self.places: tuple[SeenPlace, ...] = ()
        self._waiting: list[Sighting] = []
        self._news: deque[Sighting] = deque(maxlen=_MAX_WAITING)
        self._near_miss_s = float("-inf")
        self._drops_waiting = False

    def note(
        self, seen: Observation, frame: Image.Image, time_s: float, is_hot: bool, may_be_fire: bool
    ) -> None:
        """Something that raises no alarm. If it is hot all the same, it is a near miss. It
        `may_be_fire` if it would have alarmed, had it only lasted."""
        is_known = any(each.place.explains(seen, frame) for each in self._waiting)
        if is_known or len(self._waiting) >= _MAX_WAITING:
            return
        jpeg = None
        if is_hot and time_s - self._near_miss_s >= _NEAR_MISS_GAP_S:
            jpeg, self._near_miss_s = as_jpeg(frame, _FRAME_PX), time_s
        if jpeg or not may_be_fire:
            self._waiting.append(Sighting(SeenPlace.of(seen, frame), time_s, jpeg, may_be_fire))

    def note_flicker(self, box: Box) -> None:
        """A flame seems still in its first second, and a faint one at times."""
        self._waiting = [
            replace(each, may_be_fire=True) if each.place.seen.box.common_area(box) else each
            for each in self._waiting
        ]

    def note_alarm(self, causes: Iterable[Observation], frame: Image.Image, time_s: float) -> None:
        """Whatever came before an alarm may have been its beginning, and is never learnt. Its
        causes are kept in case a person marks it as false."""
        self._waiting = []
        self._news += [Sighting(SeenPlace.of(c, frame), time_s, has_alarmed=True) for c in causes]

    def tick(self, time_s: float, is_last: bool = False) -> None:
        if self._drops_waiting:
            self._waiting, self._drops_waiting = [], False
        waiting = []
        for sighting in self._waiting:
            age_s, is_suspect = time_s - sighting.time_s, sighting.may_be_fire
            if sighting.frame and (is_last or age_s >= NEAR_MISS_AFTER_S):
                self._news.append(sighting)
                sighting = replace(sighting, frame=None)
            if age_s < (_SUSPECT_KEPT_S if is_suspect else LEARNT_AFTER_S):
                waiting.append(sighting)
            elif not is_suspect:
                self.places = (*self.places, sighting.place)[-MAX_PLACES:]
                self._news.append(replace(sighting, is_learnt=True))
        self._waiting = waiting

    def note_blind(self, time_s: float) -> None:
        """Hours without an alarm prove nothing if the camera could not see."""
        self.tick(time_s, is_last=True)
        self._waiting = []

    def news(self) -> Iterator[Sighting]:
        """What there is to store. Each is given once."""
        while self._news:
            yield self._news.popleft()

    def restore(self, places: Iterable[SeenPlace], drops_waiting: bool) -> None:
        self.places = tuple(places)
        self._drops_waiting |= drops_waiting
