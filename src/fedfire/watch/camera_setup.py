"""Setting a camera up: previewing its masks, and calibrating it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from fedfire.data.frames import is_damaged
from fedfire.data.video import upright
from fedfire.errors import DataError, FedfireError
from fedfire.progress import log
from fedfire.watch.capture.errors import StreamError
from fedfire.watch.capture.streams import frames_from
from fedfire.watch.config import calibration
from fedfire.watch.config.calibration import CameraCalibration
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.pipeline.alarm_rule import FrameDetections
from fedfire.watch.pipeline.camera_pipeline import rule_of
from fedfire.watch.replay import frames_of, replay
from fedfire.watch.scheduler import Scheduler
from fedfire.watch.service import WatchService, output_file


def preview(camera: CameraConfig, folder: Path) -> Path:
    source = camera.source
    try:
        if source.is_live:
            frames = (frame for frame, _ in frames_from(camera) if not is_damaged(frame))
        else:
            frames = (frame for _, frame in frames_of(Path(source.target)))
        with closing(frames):
            if (frame := next(frames, None)) is None:
                raise StreamError("it sends no video")
    except StreamError as failure:
        raise DataError(f"Cannot preview {camera.name} at {source.shown}: {failure}.") from None
    target = output_file(folder, camera, ".jpg")
    CameraMask(camera.masks).preview(upright(frame)).save(target, quality=92)
    return target


def calibrate(
    watcher: WatchService, minutes: float
) -> Iterator[tuple[str, CameraCalibration | FedfireError]]:
    """Nothing is delivered meanwhile. A file is gone through whole."""
    # A higher sensitivity makes the pipeline follow all that any sensitivity could find suspicious.
    keen = {"sensitivity": calibration.MAX_SENSITIVITY, "night_sensitivity": None}
    watcher.reloader.refresh()
    cameras = [camera.model_copy(update=keen) for camera in watcher.reloader.cameras]
    footage = _record(watcher, cameras, minutes) if watcher.is_live else {}
    for camera in cameras:
        try:
            if not watcher.is_live:
                looks = replay(camera, watcher.predictor, lambda report: None).looks
                footage[camera.name] = [seen for seen, _ in looks]
            quiet = footage[camera.name]
            found = calibration.calibrate(
                camera.name, rule_of(camera), quiet, watcher.reloader.model
            )
        except DataError as error:
            yield camera.name, error
            continue
        if watcher.config.state:
            calibration.save(watcher.config.state, camera.name, found)
        yield camera.name, found


def _record(
    watcher: WatchService, cameras: list[CameraConfig], minutes: float
) -> dict[str, list[FrameDetections]]:
    log.warning("Calibrating for %g minutes. Until then this raises no alarm.", minutes)
    footage: dict[str, list[FrameDetections]] = defaultdict(list)
    live = Scheduler(
        cameras,
        watcher.predictor,
        lambda report: None,
        lambda look: footage[look.camera].append(look.seen),
    )
    live.start()
    try:
        while live.now_s() < 60 * minutes:
            live.tick()
            time.sleep(0.5)
    finally:
        live.stop()
    return footage
