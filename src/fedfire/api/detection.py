"""Running a detector over files and folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from fedfire.data.folders import is_picture, walk
from fedfire.detector.detector import Detection, Detector
from fedfire.errors import PictureError
from fedfire.parallel import parallel_map


def detect_all(detector: Detector, paths: Sequence[Path]) -> Iterator[tuple[Path, Detection | str]]:
    """Each picture in order, with its detection or the reason why there is none."""

    def attempt(path: Path) -> tuple[Path, Detection | str]:
        if path.is_dir():
            return path, f"There are no pictures in {path}."
        try:
            return path, detector.detect(path)
        except PictureError as error:
            return path, str(error)

    return parallel_map(attempt, (file for path in paths for file in _pictures_in(path) or [path]))


def _pictures_in(path: Path) -> list[Path]:
    return (
        [file for _, files in walk(path) for file in files if is_picture(file)]
        if path.is_dir()
        else []
    )
