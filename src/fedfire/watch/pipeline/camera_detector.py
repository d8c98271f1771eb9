"""One camera's detector: frames and times in, jobs that give detections out.

It chooses when to look, and whether at the whole frame, at tiles or at close-ups.
"""

from av import VideoFrame

from fedfire.data.boxes import WHOLE
from fedfire.data.labels import Label
from fedfire.model.predictor import Predictor
from fedfire.progress import log
from fedfire.watch.capture.clip_buffer import TimedFrame
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.memory.scene import SceneMemory
from fedfire.watch.motion.active_places import ActivePlace, active_places
from fedfire.watch.motion.history import Cells, MotionHistory
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, AlarmState, FrameDetections
from fedfire.watch.pipeline.close_ups import CloseUp, CloseUpPlanner
from fedfire.watch.pipeline.detection_job import DetectionJob
from fedfire.watch.pipeline.thumbnail import Thumbnail

WHOLE_S = 3
"""The time between two looks at the whole frame, if it has not changed or close-ups see to what
has."""
_NEWCOMER_SHARE = 0.02
"""Something this large that appears and stands still gets no close-up, and so does not wait."""


class CameraDetector:
    def __init__(self, camera: CameraConfig, predictor: Predictor) -> None:
        self.reconfigure(camera, predictor)
        self.memory, self._older = SceneMemory(), frozenset[str]()
        self.newest: TimedFrame | None = None
        self.thumbnail: Thumbnail | None = None
        """The newest that there is."""
        self.last_job_s: float | None = None
        self._history, self._planner = MotionHistory(), CloseUpPlanner()
        self._motion = self._history.now()
        self._places: list[ActivePlace] = []
        self._has_due_place = self._has_new_frame = self._has_newcomer = False
        self._settled: Cells | None = None
        """When the whole frame was last scored."""
        self._last_scored: Thumbnail | None = None
        self._whole_s, self._next_tile = float("-inf"), 0

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> None:
        self._camera, self.predictor, self.mask = camera, predictor, CameraMask(camera.masks)
        self.label_masks: dict[Label, CameraMask] = {
            "fire": CameraMask(camera.flame_masks),
            "smoke": CameraMask(camera.smoke_masks),
        }
        self._takes_close_ups = True
        """False once the model has shown that it gives no heat map."""
        self._has_changed = True

    def add_frame(self, frame: VideoFrame, time_s: float, thumbnail: Thumbnail | None) -> None:
        """Every frame comes here, and a few each second with a thumbnail. This must be quick."""
        self.newest, self._has_new_frame = (time_s, frame), True
        if thumbnail:
            before, self.thumbnail = self._last_scored, thumbnail
            self._has_changed |= before is None or thumbnail.differs_from(before)
        if self._history.add(frame, time_s):
            self._motion = motion = self._history.now()
            masked = self.mask.cells(*motion.colours.shape[1:])
            self._places = active_places(motion, masked) if self._takes_close_ups else []
            self._has_newcomer = self._sees_movement and self._newly_settled() > _NEWCOMER_SHARE
            self._has_due_place = bool(self._planner.due(self._places, time_s))

    def urgency(self, time_s: float, alarm: AlarmState) -> float:
        """The time since the last job over the time that there should be. At 1 a job is due."""
        if not self._has_new_frame:
            return 0
        if self.last_job_s is None:
            return float("inf")
        since_s, usual_s = time_s - self.last_job_s, 1 / self._camera.rate
        urgencies = [self._whole_urgency(time_s)]
        if alarm.is_suspicious or self._has_due_place:
            urgencies.append(since_s / (min(usual_s, self._camera.persist_s) / 2))
        elif alarm.tracks:
            urgencies.append(since_s / usual_s)
        return max(urgencies) + 1e-6

    def next_job(
        self, time_s: float, alarm: AlarmState, is_night: bool, spare_tiles: int
    ) -> DetectionJob:
        """For the newest frame. Whatever is being tracked is looked at again."""
        assert self.newest
        frame_s, frame = self.newest
        if not alarm.label:
            self._older = frozenset(place.id for place in self.memory.places)
        places = self._planner.take(self._places, alarm.tracks, time_s)
        regions = [track.region for track in alarm.tracks if not isinstance(track.region, CloseUp)]
        is_due = self._whole_urgency(time_s) >= 1 - 1e-6 or not (places or regions)
        if is_due or (regions and not self._sees_movement):
            regions.insert(0, WHOLE)
            self._whole_s, self._last_scored, self._has_changed = time_s, self.thumbnail, False
            self._settled = self._motion.settled if self._sees_movement else None
            self._has_newcomer = False
        else:
            spare_tiles = 0
        spare = range(self._next_tile, self._next_tile + spare_tiles)
        spare = spare[:1] if self._sees_movement else spare
        self.last_job_s, self._next_tile = time_s, spare.stop
        self._has_new_frame = self._has_due_place = False
        return DetectionJob(
            frame,
            frame_s,
            is_night,
            self.predictor,
            self.mask,
            self.label_masks,
            self._motion,
            self.memory.places,
            tuple(regions),
            spare,
            tuple(places),
            tuple(track.box for track in alarm.tracks if track.is_open),
            self._older,
        )

    def note_found(self, found: FrameDetections, shift: float) -> None:
        camera = self._camera
        if self._takes_close_ups > found.has_places and (camera.flame_masks or camera.smoke_masks):
            log.warning(
                "The model gives no boxes, so %s's masks for flame or smoke alone hide nothing.",
                camera.name,
            )
        self._takes_close_ups = found.has_places
        for each in found.detections:
            if isinstance(each.region, CloseUp) and each.margin + shift >= -HYSTERESIS / 2:
                self._planner.look_again(each.region.place)

    @property
    def _sees_movement(self) -> bool:
        """Close-ups will find whatever flickers or hazes, so the rest needs fewer looks."""
        return self._takes_close_ups and self._motion.shows_flicker

    def _newly_settled(self) -> float:
        """As a share of the view."""
        now, before = self._motion.settled, self._settled
        return float((now if before is None or before.shape != now.shape else now & ~before).mean())

    def _whole_urgency(self, time_s: float) -> float:
        usual_s = 1 / self._camera.rate
        if not self._has_changed:
            interval_s = max(usual_s, WHOLE_S)
        elif self._sees_movement and not self._has_newcomer:
            interval_s = max(usual_s, WHOLE_S * min(usual_s, 1))
        else:
            interval_s = usual_s
        return (time_s - self._whole_s) / interval_s
