"""Running a detector over files, folders and globs."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from fedfire.data.folders import is_picture, walk
from fedfire.detector.detector import Detector, as_image
from fedfire.errors import PictureError
from fedfire.model.annotation import annotate_result, as_jpeg
from fedfire.model.predictor import DetectionResult
from fedfire.parallel import parallel_map
from fedfire.storage.atomic import write_atomically

_MARK = ".detected"
"""Ends the name of every annotated copy, so that none can take the place of an original."""


@dataclass(frozen=True)
class FileResult:
    path: Path
    found: DetectionResult | str
    """The detection, or the reason why there is none."""
    annotated: Path | None = None


def detect_all(
    detector: Detector, paths: Sequence[Path], annotations: Path | None = None
) -> Iterator[FileResult]:
    """Each picture in order. A copy of each, with its boxes, goes into the folder `annotations`."""

    def attempt(job: tuple[Path, str]) -> FileResult:
        path, name = job
        if path.is_dir():
            return FileResult(path, f"There are no pictures in {path}.")
        if _is_glob(path):
            return FileResult(path, f"No picture matches {path}.")
        try:
            image = as_image(path)
        except PictureError as error:
            return FileResult(path, str(error))
        found = detector.detect(image)
        if annotations is None:
            return FileResult(path, found)
        write_atomically(annotations / name, as_jpeg(annotate_result(image, found)))
        return FileResult(path, found, annotations / name)

    files = [file for path in paths for file in _pictures_in(path, annotations) or [path]]
    if annotations:
        annotations.mkdir(parents=True, exist_ok=True)
    return parallel_map(attempt, zip(files, _copy_names(files), strict=True))


def _is_glob(path: Path) -> bool:
    """Windows leaves patterns to the program, and a long list does not fit a command line."""
    return any(sign in str(path) for sign in "*?[") and not path.exists()


def _pictures_in(path: Path, annotations: Path | None) -> list[Path]:
    named = glob.glob(str(path), recursive=True) if _is_glob(path) else [path] * path.is_dir()  # noqa: PTH207
    files: list[Path] = []
    for match in sorted(map(Path, named)):
        files += [f for _, held in walk(match) for f in held] if match.is_dir() else [match]
    return [
        file
        for file in dict.fromkeys(files)
        if is_picture(file) and not (annotations and file.stem.endswith(_MARK))
    ]


def _copy_names(files: Iterable[Path]) -> Iterator[str]:
    """Cameras number their pictures alike, so a name that is taken gets a number."""
    taken: set[str] = set()
    numbers: dict[str, Iterator[int]] = {}
    for file in files:
        stem = first = file.stem
        while stem.casefold() in taken:
            stem = f"{first}-{next(numbers.setdefault(first.casefold(), count(2)))}"
        taken.add(stem.casefold())
        yield f"{stem}{_MARK}.jpg"
