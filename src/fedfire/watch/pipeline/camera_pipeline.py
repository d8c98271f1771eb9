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
from fedfire.model.predictor import Predictor, RegionPrediction
from fedfire.model.tiles import WHOLE, Region
from fedfire.watch.capture.clip_buffer import ClipBuffer, PendingClip
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.events.event import AlarmDetail
from fedfire.watch.events.transition import Transition
from fedfire.watch.pipeline import alarm_rule
from fedfire.watch.pipeline.alarm_end import EndReasonTracker
from fedfire.watch.pipeline.alarm_rule import AlarmRule, AlarmState, FrameDetections
from fedfire.watch.pipeline.detections import detections_in
from fedfire.watch.pipeline.health import CameraHealth
from fedfire.watch.pipeline.thumbnail import Thumbnail

STILL_S = 3.5
"""Between looks at a view that has not changed."""
_THUMBNAIL_S = 0.3
_SCORES_KEPT, _FRAMES_KEPT = 60, 4

Each = Callable[
    [Callable[[Region], RegionPrediction], Iterable[Region]], Iterable[RegionPrediction]
]


@dataclass(frozen=True)
class PendingEvent:
    """A happening, with what there is to keep of it."""

    camera: str | None
    transition: Transition
    image: Image.Image | None = None
    take: PendingClip | None = None
    detail: AlarmDetail | None = None
    frames: tuple[Image.Image, ...] = ()


@dataclass(frozen=True)
class DetectionJob:
    frame: VideoFrame
    time_s: float
    night: bool
    followed: tuple[Region, ...]
    """Tiles in which something is being tracked. They must be looked at."""
    spare_tiles: int
    turn: int


def rule_of(camera: CameraConfig) -> AlarmRule:
    named = camera.model_dump(include=set(AlarmRule.__dataclass_fields__), exclude_none=True)
    return AlarmRule(**named)


class CameraPipeline:
    """`look` may run beside the other methods. Those must take turns."""

    def __init__(self, camera: CameraConfig, predictor: Predictor, started_s: float = 0) -> None:
        self._adopt(camera, predictor)
        self.health = CameraHealth(camera.frozen_s, started_s)
        self.state = AlarmState()
        self.looked_s: float | None = None
        self.newest: tuple[float, VideoFrame] | None = None
        self.scores: deque[tuple[float, float]] = deque(maxlen=_SCORES_KEPT)
        self._evidence: deque[Image.Image] = deque(maxlen=_FRAMES_KEPT)
        self._clip_buffer, self._scaler = ClipBuffer(), VideoReformatter()
        self._is_fresh = self._changed = False
        self._thumbnail: Thumbnail | None = None
        self._looked_at: Thumbnail | None = None
        self._thumbnail_s = float("-inf")
        self._turn = 0
        self._ending = EndReasonTracker()
        self._shift = self._rule.shift(night=False)

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> None:
        """An alarm that is open stays so, for as long as the new settings see it."""
        old_mask, old_predictor = self._mask, self._predictor
        self._adopt(camera, predictor)
        frame_s = self.newest[0] if self.newest else 0
        self._ending.remask(self.state, frame_s, old_mask, self._mask)
        if predictor is not old_predictor:
            self._ending.doubt("model changed", self.state, frame_s, old_mask)
        self._changed = True

    def _adopt(self, camera: CameraConfig, predictor: Predictor) -> None:
        self.camera, self._predictor = camera, predictor
        self._rule, self._mask = rule_of(camera), CameraMask(camera.masks)
        self._masked_share = self._mask.share_of(WHOLE)

    @property
    def fault(self) -> str | None:
        """None only while the camera's frames arrive whole and are scored."""
        return self.health.fault or (None if self.health.is_proven else "starting")

    def see(self, frame: VideoFrame, time_s: float, damaged: bool = False) -> list[PendingEvent]:
        """Every decoded frame passes here, and only the newest is kept for a look.

        A frame that cannot be converted raises before anything has changed, so nothing is lost.
        """
        thumbnail = None
        if time_s - self._thumbnail_s >= _THUMBNAIL_S:
            thumbnail = Thumbnail.of(frame, self._scaler)
            self._clip_buffer.add(frame, time_s)
        said = self.health.frame(frame, time_s, damaged or is_damaged(frame))
        self.newest, self._is_fresh = (time_s, frame), True
        if thumbnail:
            self._thumbnail, self._thumbnail_s = thumbnail, time_s
            self._changed |= self._looked_at is None or thumbnail.differs_from(self._looked_at)
            said += self.health.thumbnail(
                thumbnail, time_s, self.camera.moves, self.state.is_alight
            )
        said += self.health.mask(self._masked_share, time_s)
        return self._of_health(said, time_s)

    def tick(self, time_s: float, cause: str | None, refused: bool = False) -> list[PendingEvent]:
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

    def begin(self, time_s: float, spare_tiles: int) -> DetectionJob:
        assert self.newest
        frame_s, frame = self.newest
        self.looked_s, self._looked_at = time_s, self._thumbnail
        self._is_fresh = self._changed = False
        followed = dict.fromkeys(t.region for t in self.state.tracks if t.region != WHOLE)
        job = DetectionJob(
            frame, frame_s, self.health.is_night, tuple(followed), spare_tiles, self._turn
        )
        self._turn += spare_tiles
        return job

    def look(self, job: DetectionJob, each: Each = map) -> tuple[FrameDetections, Image.Image, int]:
        """The slow part. Also gives the picture, and the passes of the backbone that it took."""
        image, predictor, mask = upright(job.frame), self._predictor, self._mask
        masked, tiles = mask.over(image), predictor.tiles(image)
        spare = [tiles[(job.turn + at) % len(tiles)] for at in range(job.spare_tiles) if tiles]
        windows = dict.fromkeys([WHOLE, *job.followed, *spare])
        predictions = list(each(lambda window: predictor.sight(masked, window), windows))
        seen = detections_in(predictor.card, predictions, mask, job.time_s, job.night)
        return seen, image, len(predictions)

    def conclude(self, seen: FrameDetections, image: Image.Image) -> list[PendingEvent]:
        if self.health.has_no_new_frames:
            return []
        said = self.health.scored(seen.time_s, seen.is_complete) + self._weigh(seen)
        self.scores.append((round(seen.time_s, 2), round(seen.score, 3)))
        if not self.state.tracks:
            self._evidence.clear()
        elif any(detection.margin + self._shift >= 0 for detection in seen.detections):
            self._evidence.append(image)
        return [self._report(transition, image) for transition in said]

    def _weigh(self, seen: FrameDetections) -> list[Transition]:
        ending, shift = self._ending, self._rule.shift(seen.night)
        if shift < self._shift:
            ending.doubt("settings changed", self.state, self.state.time_s, self._mask)
        self._shift = shift
        ending.look(seen, shift, self._mask, self.health)
        state, said = alarm_rule.update(self._rule, self.state, seen)
        if self.state.label and not state.label:
            if self.health.may_be_frozen:  # The fault or a new picture will soon tell.
                return []
            reason = ending.reason(self.health, self._thumbnail, self.camera.moves)
            said = [replace(transition, reason=reason) for transition in said]
        self.state = state
        ending.follow(state, self._thumbnail)
        return said

    def stop(self, time_s: float, reason: str) -> list[PendingEvent]:
        self._clip_buffer.cut()
        self.state, said = alarm_rule.end(self.state, time_s, reason)
        self._ending = EndReasonTracker()
        return [PendingEvent(self.camera.name, transition) for transition in said]

    def _of_health(self, said: Sequence[Transition], time_s: float) -> list[PendingEvent]:
        reports = [self._report(transition) for transition in said]
        # A covered or black view is still scored: smoke can cover it, and flame light it.
        blind = self.stop(time_s, "camera blind") if self.health.has_no_new_frames else []
        return reports + blind

    def _report(self, transition: Transition, image: Image.Image | None = None) -> PendingEvent:
        """The event must go, even if none of what goes with it can be made."""
        report = PendingEvent(self.camera.name, transition)
        if transition.is_alarm:
            with suppress(Exception):
                report = replace(report, detail=self._detail())
        if transition.kind.endswith("_end"):
            return report
        if image is None and self.newest:
            with suppress(Exception):
                image = upright(self.newest[1])
        if transition.is_alarm and transition.reason != "repeat":
            with suppress(Exception):
                report = replace(report, take=self._clip_buffer.take(transition.time_s))
                report = replace(report, frames=tuple(map(self._mask.over, self._evidence)))
        return replace(report, image=image)

    def _detail(self) -> AlarmDetail:
        shift = self._rule.shift(self.health.is_night)
        threshold = sigmoid(np.array(logit(self._predictor.card.threshold) - shift))
        return AlarmDetail(scores=tuple(self.scores), threshold=float(threshold), sensitivity=shift)
