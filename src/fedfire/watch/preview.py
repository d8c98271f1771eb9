"""`fedfire watch --preview`: one of a camera's frames, with its masks drawn on it."""

from contextlib import closing
from pathlib import Path

from fedfire.data.frames import is_damaged
from fedfire.data.video import upright
from fedfire.errors import DataError
from fedfire.watch.capture.errors import StreamError
from fedfire.watch.capture.streams import frames_from
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.config.settings import CameraConfig
from fedfire.watch.replay import frames_of
from fedfire.watch.service import output_file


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
