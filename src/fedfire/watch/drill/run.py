"""Laying drawn fires into a camera's footage, and finding the smallest that would alarm."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product

import numpy as np
from av import VideoFrame
from PIL import Image

from fedfire.data.boxes import Box, Region
from fedfire.data.drawn_fire import ASPECT, DrawnFire
from fedfire.data.labels import Label
from fedfire.data.video import upright
from fedfire.errors import DataError
from fedfire.model.predictor import Predictor
from fedfire.model.tiles import TILES
from fedfire.parallel import parallel_map
from fedfire.progress import log, track
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.footage import footage_of
from fedfire.watch.memory.places import SeenPlace
from fedfire.watch.pipeline.alarm_rule import same_place
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline

SIZES: dict[Label, tuple[float, ...]] = {
    "fire": (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4),
    "smoke": (1 / 8, 1 / 4, 1 / 2),
}
"""Heights, as shares of the frame's."""
_FIRST_TRIED = {"fire": 1 / 32, "smoke": 1 / 4}
AREAS = tuple(
    Region(column / 3, row / 3, (column + 1) / 3, (row + 1) / 3)
    for row, column in product(range(3), repeat=2)
)
_LEAD_S, _ALLOWED_S = 2, 6
"""Before the fire is lit, and then for the alarm, beside the camera's own `persist_s`."""
_FOOTAGE_S, _GAP_S = 10, 0.15
_MAX_LINES = 1080


@dataclass(frozen=True)
class DrillResult:
    frame: Image.Image
    smallest: dict[Label, tuple[float | None, ...]]
    """For each of `AREAS`. None where even the largest raised no alarm."""

    def typical(self, label: Label) -> float | None:
        """The smallest that is caught in more than half of the areas."""
        ranked = sorted(self.smallest[label], key=lambda size: size or np.inf)
        return ranked[len(ranked) // 2]


@dataclass(frozen=True)
class Drill:
    """Its alarms stay inside it: it has no destination, and stores nothing."""

    camera: CameraConfig
    predictor: Predictor
    remembered: tuple[SeenPlace, ...]
    frames: Sequence[Image.Image]
    gap_s: float

    @classmethod
    def on_footage(
        cls, camera: CameraConfig, predictor: Predictor, remembered: Sequence[SeenPlace]
    ) -> "Drill":
        times_s: list[float] = []
        frames = []
        with closing(footage_of(camera)) as footage:
            for time_s, frame in footage:
                if not times_s or time_s - times_s[-1] >= _GAP_S:
                    times_s.append(time_s)
                    frames.append(image := upright(frame))
                    scale = _MAX_LINES / min(image.size)
                    image.thumbnail((scale * image.width, scale * image.height))
                if time_s - times_s[0] >= _FOOTAGE_S:
                    break
        if len(frames) < 2:
            raise DataError(
                f"{camera.name} gave only one frame. A drill needs some seconds of video."
            )
        gap_s = (times_s[-1] - times_s[0]) / (len(frames) - 1)
        return cls(camera, predictor, tuple(remembered), frames + frames[-2:0:-1], gap_s)

    def run(self) -> DrillResult:
        if self._alarms(None):
            raise DataError(
                f"{self.camera.name} raises an alarm with nothing drawn into it. If there is no"
                " fire, mark that alarm as false or mask its cause, and drill again."
            )
        tasks = list(product(SIZES, range(len(AREAS))))
        log.info("Drilling %s. No real alarm is raised.", self.camera.name)
        each = parallel_map(lambda task: self._smallest(*task), tasks)
        found = dict(zip(tasks, track(each, "Drilling", len(tasks)), strict=True))
        smallest = {label: tuple(found[label, at] for at in range(len(AREAS))) for label in SIZES}
        return DrillResult(self.frames[0], smallest)

    def _smallest(self, label: Label, area: int) -> float | None:
        """Down from a likely size for as long as it is caught, or else up until it is."""

        def is_caught(size: float) -> bool:
            return self._alarms(DrawnFire(self._box(label, AREAS[area], size), seed=area))

        sizes, smallest = SIZES[label], _FIRST_TRIED[label]
        if not is_caught(smallest):
            return next((size for size in sizes if size > smallest and is_caught(size)), None)
        while smallest / 2 in sizes and is_caught(smallest / 2):
            smallest /= 2
        return smallest

    def _box(self, label: Label, area: Region, high: float) -> Box:
        width, height = self.frames[0].size
        wide = min(ASPECT[label] * high * height / width, 1)
        x = min(max((area.x0 + area.x1 - wide) / 2, 0), 1 - wide)
        y = min(max((area.y0 + area.y1 - high) / 2, 0), 1 - high)
        return Box(label, x, y, x + wide, y + high)

    def _alarms(self, fire: DrawnFire | None) -> bool:
        """Whether the watch's own pipeline alarms at the fire's place, or with none, at all."""
        pipeline = CameraPipeline(self.camera, self.predictor)
        pipeline.detector.memory.restore(self.remembered, drops_waiting=False)
        length_s = _LEAD_S + max(_ALLOWED_S + self.camera.persist_s, 4 * self.gap_s)
        for number in range(round(length_s / self.gap_s) + 1):
            image, time_s = self.frames[number % len(self.frames)], number * self.gap_s
            if fire and time_s >= _LEAD_S:
                fire.paste(image := image.copy(), time_s - _LEAD_S)
            pipeline.add_frame(VideoFrame.from_ndarray(np.asarray(image), format="rgb24"), time_s)
            if time_s >= _LEAD_S and pipeline.urgency(time_s) >= 1:
                job = pipeline.next_job(time_s, len(TILES))
                pipeline.update(job.detect(), job.image)
            alight = [each for each in pipeline.state.tracks if each.is_open]
            if any(not fire or same_place(each, fire.box) for each in alight):
                return True
        return False
