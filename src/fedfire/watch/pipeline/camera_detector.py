"""One camera's detector: frames and times in, detections out. Its memory of the scene goes here.

It chooses which frames and tiles to score.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from av import VideoFrame
from PIL import Image

from fedfire.data.boxes import WHOLE, Box, Region
from fedfire.data.video import upright
from fedfire.model.prediction import Prediction
from fedfire.model.predictor import Predictor
from fedfire.watch.capture.clip_buffer import TimedFrame
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, AlarmState, Detection, FrameDetections
from fedfire.watch.pipeline.thumbnail import Thumbnail

STILL_S = 3.5
"""The time between two scored frames of a scene that has not changed."""
_COLDEST = -3 - HYSTERESIS
"""Below this margin no sensitivity could make a detection warm."""
_MAX_HEAT = 0.85

RegionMap = Callable[[Callable[[Region], Prediction], Iterable[Region]], Iterable[Prediction]]


@dataclass(frozen=True)
class DetectionJob:
    """The slow work on one frame. It shares nothing with its camera, so any thread may run it."""

    frame: VideoFrame
    time_s: float
    is_night: bool
    predictor: Predictor
    mask: CameraMask
    tracked: tuple[Region, ...]
    """The tiles in which something is being tracked. They must be scored."""
    spare: range
    """The numbers of the other tiles that there is time for. The tiles take turns."""

    @cached_property
    def image(self) -> Image.Image:
        return upright(self.frame)

    def detect(self, each: RegionMap = map) -> FrameDetections:
        masked, tiles = self.mask.over(self.image), self.predictor.tiles(self.image)
        spare = [tiles[number % len(tiles)] for number in self.spare if tiles]
        regions = dict.fromkeys([WHOLE, *self.tracked, *spare])
        predictions = list(each(lambda region: self.predictor.infer(masked, region), regions))
        sound = [prediction for prediction in predictions if prediction.is_finite]
        found = [detection for one in sound for detection in self._detections_in(one)]
        if predictions[0].heat is not None:  # Otherwise a box is a whole region, and says little.
            found = [detection for detection in found if not self.mask.hides(detection.box)]
        return FrameDetections(
            self.time_s,
            max((prediction.score for prediction in sound), default=0),
            tuple(found),
            self.is_night,
            is_complete=len(sound) == len(predictions),
            passes=len(predictions),
        )

    def _detections_in(self, prediction: Prediction) -> Iterator[Detection]:
        predictor, region = self.predictor, prediction.region
        if (margin := predictor.margin(prediction)) < _COLDEST:
            return
        label, boxes = predictor.alarm_label(prediction), predictor.boxes([prediction], _MAX_HEAT)
        if not boxes:
            yield Detection(Box(label, *map(float, region.corners)), margin, region)
        for box in boxes:
            # Either head may be the first to see flame. With several boxes, only the patches can.
            own = label if label == "fire" and len(boxes) == 1 else box.label
            yield Detection(Box(own, *box.corners), margin, region)


class CameraDetector:
    def __init__(self, camera: CameraConfig, predictor: Predictor) -> None:
        self.reconfigure(camera, predictor)
        self.newest: TimedFrame | None = None
        self.thumbnail: Thumbnail | None = None
        """The newest that there is."""
        self.last_job_s: float | None = None
        self._last_scored: Thumbnail | None = None
        self._has_new_frame = False
        self._next_tile = 0

    def reconfigure(self, camera: CameraConfig, predictor: Predictor) -> None:
        self._camera, self.predictor, self.mask = camera, predictor, CameraMask(camera.masks)
        self._has_changed = True

    def add_frame(self, frame: VideoFrame, time_s: float, thumbnail: Thumbnail | None) -> None:
        """Every frame comes here, and a few each second with a thumbnail. This must be quick."""
        self.newest, self._has_new_frame = (time_s, frame), True
        if thumbnail:
            before, self.thumbnail = self._last_scored, thumbnail
            self._has_changed |= before is None or thumbnail.differs_from(before)

    def urgency(self, time_s: float, alarm: AlarmState) -> float:
        """The time since the last job over the time that there should be. At 1 a job is due."""
        if not self._has_new_frame:
            return 0
        if self.last_job_s is None:
            return float("inf")
        return (time_s - self.last_job_s) / self._interval_s(alarm) + 1e-6

    def next_job(
        self, time_s: float, alarm: AlarmState, is_night: bool, spare_tiles: int
    ) -> DetectionJob:
        """For the newest frame."""
        assert self.newest
        frame_s, frame = self.newest
        self.last_job_s, self._last_scored = time_s, self.thumbnail
        self._has_new_frame = self._has_changed = False
        tracked = dict.fromkeys(track.region for track in alarm.tracks if not track.region.is_whole)
        spare = range(self._next_tile, self._next_tile + spare_tiles)
        self._next_tile = spare.stop
        return DetectionJob(
            frame, frame_s, is_night, self.predictor, self.mask, tuple(tracked), spare
        )

    def _interval_s(self, alarm: AlarmState) -> float:
        usual_s = 1 / self._camera.rate
        if alarm.is_suspicious:
            return min(usual_s, self._camera.persist_s) / 2
        return usual_s if self._has_changed or alarm.label else max(usual_s, STILL_S)
