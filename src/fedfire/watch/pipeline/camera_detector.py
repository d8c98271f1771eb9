"""One camera's detector: frames and times in, jobs that give detections out.

It chooses when to look, and whether at the whole frame, at tiles or at close-ups.
"""

from av import VideoFrame

from fedfire.data.boxes import WHOLE, Region
from fedfire.data.frames import shown_size
from fedfire.data.labels import Label
from fedfire.model.predictor import Predictor
from fedfire.model.tiles import tiles_at
from fedfire.progress import log
from fedfire.watch.capture.clip_buffer import TimedFrame
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.memory.scene import SceneMemory
from fedfire.watch.motion.active_places import active_places
from fedfire.watch.motion.history import Cells, MotionHistory
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, AlarmState, FrameDetections
from fedfire.watch.pipeline.close_ups import CloseUp, CloseUpPlanner
from fedfire.watch.pipeline.detection_job import DetectionJob
from fedfire.watch.pipeline.rescans import RescanPlanner
from fedfire.watch.pipeline.thumbnail import Thumbnail
from fedfire.watch.pipeline.tile_planner import TilePlanner

WHOLE_S = 3
"""The time between two looks at the whole frame, if close-ups see to what moves in it. It is also
the time between two tiles that take turns."""
_WAKING_S = 0.5
_WARMING_UP_S = 2
"""By then the frames have shown whether they give evidence of movement."""
_COLD = -2 * HYSTERESIS
"""Below this margin a detection is far from an alarm."""
_NEWCOMER_SHARE = 0.02
"""Something this large that appears and stands still gets no close-up, and so does not wait."""
_NEWCOMER_S = 10
"""The least time between two such early looks, since cars keep stopping at a junction."""


class CameraDetector:
    def __init__(self, camera: CameraConfig, predictor: Predictor) -> None:
        self._rescans = RescanPlanner()
        self.newest: TimedFrame | None = None
        self.last_job_s: float | None = None
        self.reconfigure(camera, predictor)
        self.memory, self._older = SceneMemory(), frozenset[str]()
        self.thumbnail: Thumbnail | None = None
        """The newest that there is."""
        self.has_near_close_up = False
        """The last job had a close-up that was not far from an alarm."""
        self._history, self._planner = MotionHistory(), CloseUpPlanner()
        self._motion = self._history.now()
        self._place_due_s: float | None = None
        """Since when a close-up has been due."""
        self._has_new_frame = self._has_newcomer = False
        self._settled: Cells | None = None
        """When the whole frame was last scored."""
        self._last_scored: Thumbnail | None = None
        self._first_s: float | None = None
        self._woken_s = self._newcomer_s = float("-inf")
        self._tiles = TilePlanner(self._rescans)

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> None:
        self._camera, self.predictor, self.mask = camera, predictor, CameraMask(camera.masks)
        self.label_masks: dict[Label, CameraMask] = {
            "fire": CameraMask(camera.flame_masks),
            "smoke": CameraMask(camera.smoke_masks),
        }
        self._takes_close_ups = True
        """False once the model has shown that it gives no heat map."""
        self._has_changed = True
        self._rescans.wake_all(self.newest[0] if self.newest else 0)

    def add_frame(
        self, frame: VideoFrame, time_s: float, thumbnail: Thumbnail | None, waited_s: float = 0
    ) -> None:
        """Every frame comes here, and a few each second with a thumbnail. This must be quick."""
        self.newest, self._has_new_frame = (time_s, frame), True
        if thumbnail:
            before, self.thumbnail = self._last_scored, thumbnail
            self._has_changed |= before is None or thumbnail.differs_from(before)
        if self._history.add(frame, time_s, waited_s):
            self._motion = motion = self._history.now()
            masked = self.mask.cells(*motion.colours.shape[1:])
            places = active_places(motion, masked) if self._takes_close_ups else []
            self._planner.note_places(places, time_s)
            self._has_newcomer = (
                self._sees_movement
                and time_s - self._newcomer_s >= _NEWCOMER_S
                and self._newly_settled() > _NEWCOMER_SHARE
            )
            is_due = self._planner.has_due(time_s)
            self._place_due_s = (self._place_due_s or time_s) if is_due else None
            if is_due or not self._sees_movement:
                self._history.stay_alert()
            if self._has_newcomer or (self._has_changed and not self._sees_movement):
                self._rescans.wake_all(time_s)
            elif time_s - self._woken_s >= _WAKING_S:
                self._rescans.wake(motion, time_s)
                self._woken_s = time_s

    @property
    def is_idle(self) -> bool:
        """Nothing new has stirred for some seconds, and nothing is being followed."""
        return self._history.is_idle

    @property
    def is_still(self) -> bool:
        """A frame every two seconds would show when that ends. Some settings ask for more haste."""
        camera = self._camera
        return self._history.is_still and camera.rate <= 1 and camera.persist_s >= 2

    def is_sample_due(self, time_s: float) -> bool:
        return self._history.is_due(time_s)

    def urgency(self, time_s: float, alarm: AlarmState) -> float:
        """The time since the last job over the time that there should be. At 1 a job is due."""
        if not self._has_new_frame:
            return 0
        if self.last_job_s is None:
            return float("inf")
        since_s, usual_s = time_s - self.last_job_s, 1 / self._camera.rate
        urgencies = [self._whole_urgency(time_s), self._tiles.urgency(time_s, self._tile_pace_s)]
        quick_s = min(usual_s, self._camera.persist_s) / 2
        if alarm.is_suspicious or alarm.tracks:
            urgencies.append(since_s / (quick_s if alarm.is_suspicious else usual_s))
            urgencies.append(1 + (since_s - self._until_alarm_s(alarm)) / quick_s)
        if (due_s := self._place_due_s) is not None:
            urgencies.append(min(since_s, time_s - due_s + quick_s) / quick_s)
        return max(urgencies) + 1e-6

    def next_job(
        self,
        time_s: float,
        alarm: AlarmState,
        is_night: bool,
        spare_tiles: int,
        lateness: float = 1,
    ) -> DetectionJob:
        """For the newest frame. Whatever is being tracked is looked at again.

        When all jobs come `lateness` times too seldom, the whole frame and the tiles wait as much
        longer. They would otherwise be due in every job, and take the close-ups' time.
        """
        assert self.newest
        (frame_s, frame), camera = self.newest, self._camera
        if alarm.tracks:
            self._history.stay_alert()
        if not alarm.label:
            self._older = frozenset(place.id for place in self.memory.places)
        places = self._planner.take(alarm.tracks, time_s)
        regions = _tracked_regions(alarm)
        has_tiles = self.predictor.card.tile_threshold
        self._tiles.tiles = tiles_at(shown_size(frame)) if has_tiles else ()
        tile_count = int(self._tiles.urgency(time_s, self._tile_pace_s) >= lateness - 1e-6)
        is_due = self._whole_urgency(time_s) >= lateness - 1e-6 or not (
            places or regions or tile_count
        )
        if is_due or (regions and not self._sees_movement):
            regions.insert(0, WHOLE)
            self._last_scored, self._has_changed = self.thumbnail, False
            self._settled = self._motion.settled if self._sees_movement else None
            if self._has_newcomer:
                self._has_newcomer, self._newcomer_s = False, time_s
            if self._wants_spare_tiles(time_s):
                tile_count = max(tile_count, spare_tiles)
        regions += self._tiles.take(tile_count, self._motion, time_s, lateness)
        self._rescans.note_scanned(regions, self._motion, time_s)
        self.last_job_s, self._first_s = time_s, time_s if self._first_s is None else self._first_s
        self._has_new_frame, self._place_due_s = False, None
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
            tuple(places),
            tuple(track.box for track in alarm.tracks if track.is_open),
            tuple(track.box for track in alarm.tracks if track.is_in_sight(time_s)),
            self._older,
            _COLD - max(camera.sensitivity or 0, camera.night_sensitivity or 0),
        )

    def note_found(self, found: FrameDetections, shift: float) -> None:
        camera = self._camera
        if self._takes_close_ups > found.has_places and (camera.flame_masks or camera.smoke_masks):
            log.warning(
                "The model gives no boxes, so %s's masks for flame or smoke alone hide nothing.",
                camera.name,
            )
        self._takes_close_ups = found.has_places
        detections = [each for each in found.detections if each.margin + shift >= _COLD]
        self._planner.note_near(detections, found.time_s)
        near = {each.region for each in detections}
        self.has_near_close_up = any(isinstance(region, CloseUp) for region in near)
        if found.is_complete:
            self._rescans.note_cold(set(found.regions) - near)
        self._tiles.note_found(found, bool(detections), self._sees_movement)

    @property
    def _sees_movement(self) -> bool:
        """Close-ups will find whatever flickers or hazes, so the rest needs fewer looks."""
        return self._takes_close_ups and self._motion.shows_flicker

    def _until_alarm_s(self, alarm: AlarmState) -> float:
        """From the last job, if what was hot then stays so."""
        evidence_s = [
            track.evidence_s
            for track in alarm.tracks
            if track.was_hot and not track.is_open and track.still_since_s is None
        ]
        return self._camera.persist_s - max(evidence_s, default=float("-inf"))

    def _wants_spare_tiles(self, time_s: float) -> bool:
        if self._sees_movement:
            return self._tiles.is_near(time_s)
        return not self._is_warming_up(time_s)

    def _newly_settled(self) -> float:
        """As a share of the view."""
        now, before = self._motion.settled, self._settled
        return float((now if before is None or before.shape != now.shape else now & ~before).mean())

    def _is_warming_up(self, time_s: float) -> bool:
        has_frames = len(self._motion.samples) >= 3 and not self._motion.is_steady
        return has_frames and time_s - (self._first_s or 0) < _WARMING_UP_S

    @property
    def _pace_s(self) -> float:
        usual_s = 1 / self._camera.rate
        return max(usual_s, WHOLE_S * min(usual_s, 1) if self._has_changed else WHOLE_S)

    @property
    def _tile_pace_s(self) -> float:
        """Tiles that take turns would leave still smoke unseen for too long at a low `rate`."""
        return min(self._pace_s, WHOLE_S) if self._sees_movement else self._pace_s

    def _whole_urgency(self, time_s: float) -> float:
        is_urgent = self._has_changed and (self._has_newcomer or not self._sees_movement)
        interval_s = 1 / self._camera.rate if is_urgent else self._pace_s
        return self._rescans.urgency(WHOLE, time_s, interval_s)


def _tracked_regions(alarm: AlarmState) -> list[Region]:
    """Apart from close-ups. One good close-up does not show that the next will see as much, so
    until a track alarms, the wider view in which it began is kept too."""
    regions = [track.region for track in alarm.tracks]
    regions += [track.first_region for track in alarm.tracks if not track.is_open]
    return [region for region in dict.fromkeys(regions) if not isinstance(region, CloseUp)]
