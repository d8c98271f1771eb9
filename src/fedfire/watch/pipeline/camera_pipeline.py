"""One camera's way from frames to events, on whatever clock it is given.

Files and live cameras go through it alike, so a recording shows what the camera would have raised.
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image

from fedfire.data.boxes import WHOLE
from fedfire.data.frames import is_damaged
from fedfire.data.video import upright
from fedfire.model.prediction import logit, sigmoid
from fedfire.model.predictor import Predictor
from fedfire.model.tiles import TILES
from fedfire.parallel import parallel_map
from fedfire.watch.capture.clip_buffer import ClipBuffer
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.config.silences import Silence
from fedfire.watch.events.event import SILENCE_LABEL, AlarmDetail
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.transition import Transition
from fedfire.watch.pipeline import alarm_rule
from fedfire.watch.pipeline.alarm_end import EndReasonTracker
from fedfire.watch.pipeline.alarm_rule import AlarmRule, AlarmState, FrameDetections
from fedfire.watch.pipeline.camera_detector import CameraDetector
from fedfire.watch.pipeline.detection_job import DetectionJob
from fedfire.watch.pipeline.health import CameraHealth
from fedfire.watch.pipeline.sightings import note_sightings
from fedfire.watch.pipeline.silencer import Silencer
from fedfire.watch.pipeline.thumbnail import Thumbnail

_THUMBNAIL_S, _IDLE_THUMBNAIL_S = 0.3, 0.9
_SCORES_KEPT, _FRAMES_KEPT = 60, 4


def rule_of(camera: CameraConfig) -> AlarmRule:
    named = camera.model_dump(include=set(AlarmRule.__dataclass_fields__), exclude_none=True)
    return AlarmRule(**named)


class CameraPipeline:
    """A file calls `process` for each frame. A live camera takes its three steps apart, so that
    the slow one, `DetectionJob.detect`, can run beside these methods. These must take turns."""

    def __init__(self, camera: CameraConfig, predictor: Predictor, started_s: float = 0) -> None:
        self.detector = CameraDetector(camera, predictor)
        self._adopt(camera)
        self.health = CameraHealth(camera.frozen_s, started_s)
        self.state = AlarmState()
        """Of all that is seen, whether or not a silence holds it back."""
        self._silencer = Silencer()
        self._scores: deque[tuple[float, float]] = deque(maxlen=_SCORES_KEPT)
        self._hot_frames: deque[Image.Image] = deque(maxlen=_FRAMES_KEPT)
        self._clip_buffer, self._scaler = ClipBuffer(), VideoReformatter()
        self._thumbnail_s = float("-inf")
        self._end_reason = EndReasonTracker()
        self._shift = self._rule.shift(night=False)

    @property
    def fault(self) -> str | None:
        """None only while the camera's frames arrive whole and are scored."""
        return self.health.fault or (None if self.health.is_proven else "starting")

    @property
    def is_still(self) -> bool:
        """Nothing stirs, and nothing is amiss. It may be asked out of turn."""
        return self.detector.is_still and not (self.state.tracks or self.health.is_in_doubt)

    @property
    def alarm(self) -> AlarmState:
        """Of what no silence holds back."""
        return self._silencer.alarm_in(self.state)

    @property
    def silences(self) -> tuple[Silence, ...]:
        return self._silencer.silences

    def silence(self, silences: tuple[Silence, ...], time_s: float) -> list[PendingEvent]:
        """From now on, just these are in force."""
        return list(map(self._pending, self._silencer.change(silences, self.state, time_s)))

    def process(
        self, frame: VideoFrame, time_s: float
    ) -> tuple[list[PendingEvent], FrameDetections | None]:
        """All three steps, with the machine to itself. There are detections if a job was due."""
        events = self.add_frame(frame, time_s)
        if self.urgency(time_s) < 1:
            return events, None
        job = self.next_job(time_s, len(TILES))
        detections = job.detect(parallel_map)
        return events + self.update(detections, job.image), detections

    def is_analysis_due(self, time_s: float) -> bool:
        """Whether `add_frame` would now do its slower work. It may be asked out of turn."""
        return self._is_thumbnail_due(time_s) or self.detector.is_sample_due(time_s)

    def add_frame(
        self, frame: VideoFrame, time_s: float, damaged: bool = False, waited_s: float = 0
    ) -> list[PendingEvent]:
        """A frame that cannot be converted raises before anything has changed.

        `waited_s` is the part of `time_s` that passed after the frame had come.
        """
        thumbnail, health = None, self.health
        if self._is_thumbnail_due(time_s):
            thumbnail = Thumbnail.of(frame, self._scaler)
            self._clip_buffer.add(frame, time_s)
        transitions = health.add_frame(frame, time_s, damaged or is_damaged(frame))
        self.detector.add_frame(frame, time_s, thumbnail, waited_s)
        if thumbnail:
            self._thumbnail_s, is_alight = time_s, self.state.is_alight
            transitions += health.add_thumbnail(thumbnail, time_s, self.camera.moves, is_alight)
        transitions += health.note_masked(self._masked_share, time_s)
        return self._health_events(transitions, time_s)

    def urgency(self, time_s: float) -> float:
        """At 1 a job is due, and at 2 it is a whole interval late."""
        return 0 if self.health.has_no_new_frames else self.detector.urgency(time_s, self.state)

    def next_job(self, time_s: float, spare_tiles: int, lateness: float = 1) -> DetectionJob:
        is_night = self.health.is_night
        job = self.detector.next_job(time_s, self.state, is_night, spare_tiles, lateness)
        return replace(job, silenced=self._silencer.masks)

    def update(self, frame: FrameDetections, image: Image.Image) -> list[PendingEvent]:
        """Take in a job's detections, with the picture that they are of."""
        if self.health.has_no_new_frames:
            return []
        transitions = self.health.note_scored(frame.time_s, frame.is_complete)
        self.detector.note_found(frame, self._rule.shift(frame.night))
        seen = self._update_alarm(frame)
        self._note_sightings(frame, image, seen)
        transitions += self._silencer.update(self._rule, self.state, frame, seen)
        self._scores.append((round(frame.time_s, 2), round(frame.score, 3)))
        if not self.state.tracks:
            self._hot_frames.clear()
        elif any(detection.margin + self._shift >= 0 for detection in frame.detections):
            self._hot_frames.append(image)
        return [self._pending(transition, image) for transition in transitions]

    def tick(self, time_s: float, cause: str | None, refused: bool = False) -> list[PendingEvent]:
        """`refused` says that the camera refuses the login, which no waiting will mend."""
        return self._health_events(self.health.tick(time_s, cause, refused), time_s)

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> None:
        """An alarm that is open stays so, for as long as the new settings see it."""
        detector = self.detector
        old_mask, old_predictor = detector.mask, detector.predictor
        old_label_masks = detector.label_masks
        detector.reconfigure(camera, predictor)
        self._adopt(camera)
        frame_s = detector.newest[0] if detector.newest else 0
        self._end_reason.note_new_mask(self.state, frame_s, old_mask, detector.mask)
        for label, old in old_label_masks.items():
            self._end_reason.note_new_mask(self.state, frame_s, old, detector.label_masks[label])
        if predictor is not old_predictor:
            self._end_reason.note_change("model changed", self.state, frame_s, old_mask)
            self.state = alarm_rule.for_new_model(self.state)

    def stop(self, time_s: float, reason: str) -> list[PendingEvent]:
        self._clip_buffer.finish_clips()
        self.detector.memory.note_blind(time_s)
        transitions = self._silencer.end(self.state, time_s, reason)
        self.state, self._end_reason = AlarmState(time_s=time_s), EndReasonTracker()
        return list(map(self.bare_event, transitions))

    def bare_event(self, transition: Transition) -> PendingEvent:
        return PendingEvent(self.camera.name, transition, camera_id=self.camera.id)

    def _is_thumbnail_due(self, time_s: float) -> bool:
        interval_s = _IDLE_THUMBNAIL_S if self.detector.is_idle else _THUMBNAIL_S
        return time_s - self._thumbnail_s >= interval_s

    def _note_sightings(
        self, frame: FrameDetections, image: Image.Image, transitions: Sequence[Transition]
    ) -> None:
        is_announced = any(each.is_alarm and each.reason != "repeat" for each in transitions)
        with suppress(Exception):  # An alarm must go, even if it cannot be remembered.
            seen = self.detector.mask.over(image) if frame.detections else image
            note_sightings(self.detector.memory, frame, seen, self.state, self._shift, is_announced)

    def _adopt(self, camera: CameraConfig) -> None:
        self.camera, self._rule = camera, rule_of(camera)
        self._masked_share = self.detector.mask.share_of(WHOLE)

    def _update_alarm(self, frame: FrameDetections) -> list[Transition]:
        end_reason, shift = self._end_reason, self._rule.shift(frame.night)
        mask, thumbnail = self.detector.mask, self.detector.thumbnail
        if shift < self._shift:
            end_reason.note_change("settings changed", self.state, self.state.time_s, mask)
        self._shift = shift
        end_reason.note_memory(self.detector.memory.places, self.state, frame.time_s, mask)
        end_reason.note_frame(frame, shift, mask, self.health)
        state, transitions = alarm_rule.update(self._rule, self.state, frame)
        if self.state.label and not state.label:
            if self.health.may_be_frozen:  # The fault or a new picture will soon tell.
                return []
            reason = end_reason.reason(self.health, thumbnail, self.camera.moves)
            transitions = [replace(transition, reason=reason) for transition in transitions]
        self.state = state
        end_reason.note_state(state, thumbnail)
        return transitions

    def _health_events(
        self, transitions: Sequence[Transition], time_s: float
    ) -> list[PendingEvent]:
        events = [self._pending(transition) for transition in transitions]
        if any(transition.kind == "fault_start" for transition in transitions):
            self.detector.memory.note_blind(time_s)
        # A covered or black view is still scored: smoke can cover it, and flame light it.
        return events + (self.stop(time_s, "camera blind") if self.health.has_no_new_frames else [])

    def _pending(self, transition: Transition, image: Image.Image | None = None) -> PendingEvent:
        """The event must go, even if none of what goes with it can be made."""
        event = self.bare_event(transition)
        if transition.is_of_fire:
            with suppress(Exception):
                event = replace(event, detail=self._detail())
        # A silence shows people at work, and nothing that anybody need see.
        if transition.kind.endswith("_end") or transition.label == SILENCE_LABEL:
            return event
        if image is None and self.detector.newest:
            with suppress(Exception):
                image = upright(self.detector.newest[1])
        if transition.is_of_fire and transition.reason != "repeat":
            with suppress(Exception):
                event = replace(event, clip=self._clip_buffer.start_clip(transition.time_s))
                event = replace(event, frames=tuple(map(self.detector.mask.over, self._hot_frames)))
        return replace(event, image=image)

    def _detail(self) -> AlarmDetail:
        shift = self._rule.shift(self.health.is_night)
        threshold = sigmoid(np.array(logit(self.detector.predictor.card.threshold) - shift))
        return AlarmDetail(
            scores=tuple(self._scores), threshold=float(threshold), sensitivity=shift
        )
