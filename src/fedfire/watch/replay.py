"""Watching a file by its own timestamps, as a camera with a machine to itself is watched."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from av import VideoFrame

from fedfire.data.video import opened, stated_length_s, timed
from fedfire.detector.scanner import Scanner
from fedfire.detector.tiles import TILES
from fedfire.errors import DataError, PictureError
from fedfire.parallel import parallel_map
from fedfire.progress import log
from fedfire.watch.alarm import Observation, State
from fedfire.watch.config import Camera
from fedfire.watch.sentry import Report, Sentry


@dataclass
class Replayed:
    length_s: float = 0
    looks: list[tuple[Observation, State]] = field(default_factory=list)


def frames_of(file: Path) -> Iterator[tuple[float, VideoFrame]]:
    time_s = None
    try:
        with opened(file) as container:
            stated_s = stated_length_s(container)
            for time_ms, frame in timed(container):
                yield (time_s := time_ms / 1000), frame
    except PictureError as error:
        if time_s is None:
            raise DataError(f"Cannot watch {file}: {error}.") from error
        stated_s = None
        log.warning("%s is damaged after %.1f s. The rest is not watched.", file, time_s)
    if time_s is None:
        raise DataError(f"Cannot watch {file}: it has no video frame that can be decoded.")
    if stated_s and time_s < 0.9 * stated_s - 1:
        log.warning("%s is cut short: its video ends at %.1f s of %.1f.", file, time_s, stated_s)


def replay(camera: Camera, scanner: Scanner, report: Callable[[Report], None]) -> Replayed:
    sentry, replayed = Sentry(camera, scanner), Replayed()
    try:
        for time_s, frame in frames_of(Path(camera.source.target)):
            reports, replayed.length_s = sentry.see(frame, time_s), time_s
            if sentry.urgency(time_s) >= 1:
                seen, image, _ = sentry.look(sentry.begin(time_s, len(TILES)), parallel_map)
                reports += sentry.conclude(seen, image)
                replayed.looks.append((seen, sentry.state))
            for each in reports:
                report(each)
    finally:
        for each in sentry.stop(replayed.length_s, "end of file"):
            report(each)
    return replayed
