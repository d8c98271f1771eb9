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
from fedfire.watch.capture.streams import StreamFault, frames_from
from fedfire.watch.config import calibration
from fedfire.watch.config.calibration import Calibrated
from fedfire.watch.config.masks import Mask
from fedfire.watch.config.settings import Camera
from fedfire.watch.pipeline.alarm_rule import Observation
from fedfire.watch.pipeline.camera_pipeline import rule_of
from fedfire.watch.replay import frames_of, replay
from fedfire.watch.scheduler import Live
from fedfire.watch.service import Watcher, output_file


def preview(camera: Camera, folder: Path) -> Path:
    source = camera.source
    try:
        if source.is_live:
            frames = (frame for frame, _ in frames_from(camera) if not is_damaged(frame))
        else:
            frames = (frame for _, frame in frames_of(Path(source.target)))
        with closing(frames):
            if (frame := next(frames, None)) is None:
                raise StreamFault("it sends no video")
    except StreamFault as fault:
        raise DataError(f"Cannot preview {camera.name} at {source.shown}: {fault}.") from None
    target = output_file(folder, camera, ".jpg")
    Mask(camera.masks).preview(upright(frame)).save(target, quality=92)
    return target


def calibrate(watcher: Watcher, minutes: float) -> Iterator[tuple[str, Calibrated | FedfireError]]:
    """Nothing is delivered meanwhile. A file is gone through whole."""
    # A higher sensitivity makes the sentry follow all that any sensitivity could find suspicious.
    keen = {"sensitivity": calibration.KEENEST, "night_sensitivity": None}
    watcher.outfit.refresh()
    cameras = [camera.model_copy(update=keen) for camera in watcher.outfit.cameras]
    footage = _record(watcher, cameras, minutes) if watcher.is_live else {}
    for camera in cameras:
        try:
            if not watcher.is_live:
                looks = replay(camera, watcher.scanner, lambda report: None).looks
                footage[camera.name] = [seen for seen, _ in looks]
            quiet = footage[camera.name]
            found = calibration.calibrate(camera.name, rule_of(camera), quiet, watcher.outfit.model)
        except DataError as error:
            yield camera.name, error
            continue
        if watcher.config.state:
            calibration.save(watcher.config.state, camera.name, found)
        yield camera.name, found


def _record(
    watcher: Watcher, cameras: list[Camera], minutes: float
) -> dict[str, list[Observation]]:
    log.warning("Calibrating for %g minutes. Until then this raises no alarm.", minutes)
    footage: dict[str, list[Observation]] = defaultdict(list)
    live = Live(
        cameras,
        watcher.scanner,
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
