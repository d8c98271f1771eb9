"""One camera's watch, on whatever clock it is given: when to look, at what, and what came of it.

Files and live cameras go through it alike, so a recording shows what the camera would have raised.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.data.frames import is_damaged
from fedfire.data.video import upright
from fedfire.model.prediction import logit, sigmoid
from fedfire.model.predictor import Scanner, Sighting
from fedfire.model.tiles import WHOLE, Window
from fedfire.watch.capture.clip_buffer import Reel, Take
from fedfire.watch.config.masks import Mask
from fedfire.watch.config.settings import Camera
from fedfire.watch.events.event import Detail
from fedfire.watch.events.transition import Happening
from fedfire.watch.pipeline import alarm_rule
from fedfire.watch.pipeline.alarm_end import Ending
from fedfire.watch.pipeline.alarm_rule import Observation, Rule, State
from fedfire.watch.pipeline.detections import observe
from fedfire.watch.pipeline.health import Health
from fedfire.watch.pipeline.thumbnail import Glimpse

STILL_S = 3.5
"""Between looks at a view that has not changed."""
_GLIMPSE_S = 0.3
_SCORES_KEPT, _FRAMES_KEPT = 60, 4

Each = Callable[[Callable[[Window], Sighting], Iterable[Window]], Iterable[Sighting]]


@dataclass(frozen=True)
class Report:
    """A happening, with what there is to keep of it."""

    camera: str | None
    happening: Happening
    image: Image.Image | None = None
    take: Take | None = None
    detail: Detail | None = None
    frames: tuple[Image.Image, ...] = ()


@dataclass(frozen=True)
class Job:
    frame: VideoFrame
    time_s: float
    night: bool
    followed: tuple[Window, ...]
    """Tiles in which something is being tracked. They must be looked at."""
    spare_tiles: int
    turn: int


def rule_of(camera: Camera) -> Rule:
    named = camera.model_dump(include=set(Rule.__dataclass_fields__), exclude_none=True)
    return Rule(**named)


class Sentry:
    """`look` may run beside the other methods. Those must take turns."""

    def __init__(self, camera: Camera, scanner: Scanner, started_s: float = 0) -> None:
        self._adopt(camera, scanner)
        self.health = Health(camera.frozen_s, started_s)
        self.state = State()
        self.looked_s: float | None = None
        self.newest: tuple[float, VideoFrame] | None = None
        self.scores: deque[tuple[float, float]] = deque(maxlen=_SCORES_KEPT)
        self._evidence: deque[Image.Image] = deque(maxlen=_FRAMES_KEPT)
        self._reel, self._scaler = Reel(), VideoReformatter()
        self._is_fresh = self._changed = False
        self._glimpse: Glimpse | None = None
        self._looked_at: Glimpse | None = None
        self._glimpsed_s = float("-inf")
        self._turn = 0
        self._ending = Ending()
        self._shift = self._rule.shift(night=False)

    def retune(self, camera: Camera, scanner: Scanner) -> None:
        """An alarm that is open stays so, for as long as the new settings see it."""
        old_mask, old_scanner = self._mask, self._scanner
        self._adopt(camera, scanner)
        frame_s = self.newest[0] if self.newest else 0
        self._ending.remask(self.state, frame_s, old_mask, self._mask)
        if scanner is not old_scanner:
            self._ending.doubt("model changed", self.state, frame_s, old_mask)
        self._changed = True

    def _adopt(self, camera: Camera, scanner: Scanner) -> None:
        self.camera, self._scanner = camera, scanner
        self._rule, self._mask = rule_of(camera), Mask(camera.masks)
        self._masked_share = self._mask.share_of(WHOLE)

    @property
    def fault(self) -> str | None:
        """None only while the camera's frames arrive whole and are scored."""
        return self.health.fault or (None if self.health.is_proven else "starting")

    def see(self, frame: VideoFrame, time_s: float, damaged: bool = False) -> list[Report]:
        """Every decoded frame passes here, and only the newest is kept for a look.

        A frame that cannot be converted raises before anything has changed, so nothing is lost.
        """
        glimpse = None
        if time_s - self._glimpsed_s >= _GLIMPSE_S:
            glimpse = Glimpse.of(frame, self._scaler)
            self._reel.add(frame, time_s)
        said = self.health.frame(frame, time_s, damaged or is_damaged(frame))
        self.newest, self._is_fresh = (time_s, frame), True
        if glimpse:
            self._glimpse, self._glimpsed_s = glimpse, time_s
            self._changed |= self._looked_at is None or glimpse.differs_from(self._looked_at)
            said += self.health.glimpse(glimpse, time_s, self.camera.moves, self.state.is_alight)
        said += self.health.mask(self._masked_share, time_s)
        return self._of_health(said, time_s)

    def tick(self, time_s: float, cause: str | None, refused: bool = False) -> list[Report]:
        """`refused` says that the camera refuses the login, which no waiting will mend."""
        return self._of_health(self.health.tick(time_s, cause, refused), time_s)

    def urgency(self, time_s: float) -> float:
        """The time since the last look over the time that there should be. At 1 a look is due."""
        if not self._is_fresh or self.health.has_no_new_frames:
            return 0
        if self.looked_s is None:
            return float("inf")
        return (time_s - self.looked_s) / self.interval_s + 1e-6

    @property
    def interval_s(self) -> float:
        usual_s = 1 / self.camera.rate
        if self.state.is_suspicious:
            return min(usual_s, self._rule.persist_s) / 2
        return usual_s if self._changed or self.state.label else max(usual_s, STILL_S)

    def begin(self, time_s: float, spare_tiles: int) -> Job:
        assert self.newest
        frame_s, frame = self.newest
        self.looked_s, self._looked_at = time_s, self._glimpse
        self._is_fresh = self._changed = False
        followed = dict.fromkeys(t.seen_in for t in self.state.tracks if t.seen_in != WHOLE)
        job = Job(frame, frame_s, self.health.is_night, tuple(followed), spare_tiles, self._turn)
        self._turn += spare_tiles
        return job

    def look(self, job: Job, each: Each = map) -> tuple[Observation, Image.Image, int]:
        """The slow part. Also gives the picture, and the passes of the backbone that it took."""
        image, scanner, mask = upright(job.frame), self._scanner, self._mask
        masked, tiles = mask.over(image), scanner.tiles(image)
        spare = [tiles[(job.turn + at) % len(tiles)] for at in range(job.spare_tiles) if tiles]
        windows = dict.fromkeys([WHOLE, *job.followed, *spare])
        sightings = list(each(lambda window: scanner.sight(masked, window), windows))
        seen = observe(scanner.card, sightings, mask, job.time_s, job.night)
        return seen, image, len(sightings)

    def conclude(self, seen: Observation, image: Image.Image) -> list[Report]:
        if self.health.has_no_new_frames:
            return []
        said = self.health.scored(seen.time_s, seen.is_complete) + self._weigh(seen)
        self.scores.append((round(seen.time_s, 2), round(seen.score, 3)))
        if not self.state.tracks:
            self._evidence.clear()
        elif any(spot.margin + self._shift >= 0 for spot in seen.spots):
            self._evidence.append(image)
        return [self._report(happening, image) for happening in said]

    def _weigh(self, seen: Observation) -> list[Happening]:
        ending, shift = self._ending, self._rule.shift(seen.night)
        if shift < self._shift:
            ending.doubt("settings changed", self.state, self.state.time_s, self._mask)
        self._shift = shift
        ending.look(seen, shift, self._mask, self.health)
        state, said = alarm_rule.step(self._rule, self.state, seen)
        if self.state.label and not state.label:
            if self.health.may_be_frozen:  # The fault or a new picture will soon tell.
                return []
            reason = ending.reason(self.health, self._glimpse, self.camera.moves)
            said = [replace(happening, reason=reason) for happening in said]
        self.state = state
        ending.follow(state, self._glimpse)
        return said

    def stop(self, time_s: float, reason: str) -> list[Report]:
        self._reel.cut()
        self.state, said = alarm_rule.end(self.state, time_s, reason)
        self._ending = Ending()
        return [Report(self.camera.name, happening) for happening in said]

    def _of_health(self, said: Sequence[Happening], time_s: float) -> list[Report]:
        reports = [self._report(happening) for happening in said]
        # A covered or black view is still scored: smoke can cover it, and flame light it.
        blind = self.stop(time_s, "camera blind") if self.health.has_no_new_frames else []
        return reports + blind

    def _report(self, happening: Happening, image: Image.Image | None = None) -> Report:
        """The event must go, even if none of what goes with it can be made."""
        report = Report(self.camera.name, happening)
        if happening.is_alarm:
            with suppress(Exception):
                report = replace(report, detail=self._detail())
        if happening.kind.endswith("_end"):
            return report
        if image is None and self.newest:
            with suppress(Exception):
                image = upright(self.newest[1])
        if happening.is_alarm and happening.reason != "repeat":
            with suppress(Exception):
                report = replace(report, take=self._reel.take(happening.time_s))
                report = replace(report, frames=tuple(map(self._mask.over, self._evidence)))
        return replace(report, image=image)

    def _detail(self) -> Detail:
        shift = self._rule.shift(self.health.is_night)
        threshold = sigmoid(np.array(logit(self._scanner.card.threshold) - shift))
        return Detail(scores=tuple(self.scores), threshold=float(threshold), sensitivity=shift)
