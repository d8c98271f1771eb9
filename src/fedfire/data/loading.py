"""Reading DATA for a command, and telling the user what was left out."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from fedfire.data.dataset import Dataset, load_dataset
from fedfire.data.pictures import Picture, Skipped
from fedfire.progress import log

PathArgument: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathArgument | Sequence[PathArgument]

_NAMED = 20


def as_paths(data: Data) -> list[Path]:
    return [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]


def load_and_warn(sources: Sequence[Path], class_map: str | None = None) -> Dataset:
    dataset = load_dataset(sources, class_map)
    _name(dataset.skipped)
    for note in dataset.notes:
        log.warning(note)
    return dataset


def without_skipped(pictures: Sequence[Picture], skipped: Sequence[Skipped]) -> list[Picture]:
    _name(skipped)
    paths = {skip.path for skip in skipped}
    return [picture for picture in pictures if picture.path not in paths]


def _name(skipped: Sequence[Skipped]) -> None:
    for at, skip in enumerate(skipped):
        (log.warning if at < _NAMED else log.debug)("Skipped %s: %s.", skip.path, skip.reason)
    if len(skipped) > _NAMED:
        log.warning("Skipped %d more. --verbose names them.", len(skipped) - _NAMED)
