"""What the file names of Durham's set, D-Fire, FASDD and Roboflow's exports give away."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from fedfire.data.labels import Label, label_named

DURHAM_FRAMES, DURHAM_PATCHES = "images-224x224", "superpixels"

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")
_VIDEO_FRAME = re.compile(r"(?i)(.+_(?:mp4|avi|mov|mkv|webm))-(?:t-)?\d+_[a-z]+")
_FASDD = re.compile(r"(?i)(fire|smoke|bothFireAndSmoke|neitherFireNorSmoke)_(CV|UAV|RS)_?\d+")
_D_FIRE = re.compile(r"(?i)(AoF|PublicDataset|WEB)\d{5}")
_AUGMENTED = re.compile(r"(?i)((?<![\W_])[\W_]+)?(mirror|noise)[a-z]*[\W_]*")
_NUMBER_BACKWARDS = re.compile(r"^\d+[\W_]*")
_NUMBERS = {"D-Fire": {0: "smoke", 1: "fire"}, "FASDD": {0: "fire", 1: "smoke"}}


def origin_of(picture: Path) -> str | None:
    stem = picture.stem
    if _ROBOFLOW.fullmatch(stem):
        return "Roboflow"
    if _FASDD.match(stem):
        return "FASDD"
    if _D_FIRE.search(stem):
        return "D-Fire"
    return _origin_of_folder(os.path.split(picture)[0])


@lru_cache(1024)
def _origin_of_folder(folder: str) -> str | None:
    for part in reversed(Path(folder).absolute().parts[-4:]):
        if part == DURHAM_FRAMES:
            return "Durham"
        if re.fullmatch(r"(?i)d[-_ ]?fire([-_ ]?dataset)?", part):
            return "D-Fire"
        if re.fullmatch(r"(?i)fasdd([-_ ](cv|uav|rs))?", part):
            return "FASDD"
    return None


def known_numbers(pictures: Sequence[Path]) -> tuple[str, dict[int, str]] | None:
    """The class numbers of a public set, if every picture is from it."""
    origins = set(map(origin_of, pictures))
    origin = origins.pop() if len(origins) == 1 else None
    return (origin, _NUMBERS[origin]) if origin in _NUMBERS else None


def group_of(picture: Path, origin: str | None) -> str | None:
    """Ties augmented copies to their original, and frames to their video."""
    if copy := _ROBOFLOW.fullmatch(picture.stem):
        frame = _VIDEO_FRAME.fullmatch(copy[1])
        return frame[1] if frame else copy[1]
    if origin == "Durham":
        return _NUMBER_BACKWARDS.sub("", picture.stem[::-1])[::-1] or None
    if origin == "D-Fire":
        return _AUGMENTED.sub("", picture.stem) or None
    return None


def label_in_name(picture: Path) -> Label | None:
    named = _FASDD.match(picture.stem)
    return label_named(named[1]) if named else None
