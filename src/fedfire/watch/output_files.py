"""The name of a picture or video that is written for one camera."""

from pathlib import Path

from fedfire.errors import UsageError
from fedfire.watch.config.settings import CameraConfig


def output_file(folder: Path, camera: CameraConfig, suffix: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    stem = "".join(c if c.isalnum() or c in " -_" else "_" for c in camera.name)
    target = folder / f"{stem}{suffix}"
    if target.exists() and not camera.source.is_live and target.samefile(camera.source.target):
        raise UsageError(f"{target} is the file that is being watched. Name another folder.")
    return target
