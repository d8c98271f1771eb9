"""A short while of one camera's frames, live or from a file, for jobs that do not watch it."""

import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from av import VideoFrame

from fedfire.data.frames import is_damaged
from fedfire.errors import DataError
from fedfire.watch.capture.errors import ConnectionClosed, StreamError
from fedfire.watch.capture.streams import frames_from
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.replay import frames_of

_WHOLE_FRAME_S = 30


def footage_of(camera: CameraConfig) -> Generator[tuple[float, VideoFrame], None, None]:
    """Whole frames with their times. A live camera's never end, so close this when done."""
    source = camera.source
    if not source.is_live:
        yield from frames_of(Path(source.target), camera.fps)
        return
    try:
        while True:
            yield from _one_connection(camera)
            time.sleep(0.5 / camera.rate)
    except StreamError as failure:
        raise DataError(f"Cannot read {camera.name} at {source.shown}: {failure}.") from None


def _one_connection(camera: CameraConfig) -> Generator[tuple[float, VideoFrame], None, None]:
    """It ends without an error only at an address that gives one picture for each request."""
    count, whole_s = 0, time.monotonic()
    try:
        with closing(frames_from(camera)) as frames:
            for frame, _ in frames:
                if not is_damaged(frame):
                    count, whole_s = count + 1, time.monotonic()
                    yield whole_s, frame
                elif time.monotonic() - whole_s > _WHOLE_FRAME_S:
                    raise StreamError("all its frames arrive damaged")
    except ConnectionClosed:
        if count != 1 or camera.source.kind != "http":
            raise
    if count != 1 or camera.source.kind != "http":
        raise StreamError("its video has ended" if count else "it sends no video")
