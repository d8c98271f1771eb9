"""What the numbers in YOLO label files stand for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedfire.data.class_map import ClassMap
from fedfire.data.labels import Split, bare, split_named
from fedfire.data.layouts.documents import read_json, read_start, read_text, read_yaml
from fedfire.data.layouts.limits import MAX_BYTES, MAX_YAML_BYTES
from fedfire.errors import DataError

YAML = (".yaml", ".yml")
_LISTS = frozenset({"classes.txt", "classnames.txt", "class_names.txt", "_darknet.labels"})
_HOW = "Write, for example, names: [fire, smoke], in the order of the numbers."


@dataclass(frozen=True)
class ClassNames:
    file: Path
    by_number: dict[int, str]
    by_position: bool = False
    """Whether a line's place gives its number, so that a stray first line shifts them all."""
    base: str = ""
    places: tuple[tuple[Split, str], ...] = ()
    """The folders and lists that hold each split, from `base`."""
    is_pose: bool = False
    """Whether keypoints follow each box."""


def may_hold_names(file: Path) -> bool:
    name = file.name.lower()
    return name in _LISTS or name == "notes.json" or name.endswith((*YAML, ".names"))


def read_names(file: Path) -> ClassNames | None:
    """None for a file that is about something else."""
    if file.suffix.lower() in YAML:
        return _from_yaml(file)
    if file.suffix.lower() != ".json":
        return _from_lines(file)
    notes = read_json(file)
    try:
        return ClassNames(file, {int(c["id"]): str(c["name"]) for c in notes["categories"]})
    except (KeyError, TypeError, ValueError):
        return None


def agreed(sources: list[ClassNames], sense: ClassMap) -> dict[int, str]:
    """The names that several files give, if no number has two meanings among them."""
    first: dict[int, tuple[str, Path]] = {}
    for names in sources:
        for number, name in names.by_number.items():
            other, file = first.setdefault(number, (name, names.file))
            if (sense(name) or bare(name)) != (sense(other) or bare(other)):
                raise DataError(
                    f"Class {number} is {other!r} in {file} but {name!r} in {names.file}. Mend or"
                    " remove the one that is wrong."
                )
    return {number: name for number, (name, _) in first.items()}


def _from_lines(file: Path) -> ClassNames:
    lines = [line.strip() for line in read_text(file, MAX_YAML_BYTES).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) == 1:
        lines = [name.strip() for name in re.split("[,;\t]", lines[0]) if name.strip()]
    numbered = [re.fullmatch(r"(\d{1,6})[\s:,;=]+(\S.*)", line) for line in lines]
    if all(numbered):
        return ClassNames(file, {int(match[1]): match[2] for match in numbered if match})
    return ClassNames(file, dict(enumerate(lines)), by_position=True)


def _from_yaml(file: Path) -> ClassNames | None:
    is_usual = file.stem.lower() in ("data", "dataset")
    try:
        document = read_yaml(file)
    except DataError:
        if is_usual or re.search(r"(?im)^[ \t]*names[ \t]*:", read_start(file, MAX_BYTES)):
            raise
        return None
    if not isinstance(document, dict) or "names" not in document:
        return None
    by_number = _numbered(file, document["names"])
    stated = document.get("nc")
    if stated != str(len(by_number)):
        _check_apart(file, by_number.values())
    if stated and isinstance(stated, str) and stated != str(len(by_number)):
        raise DataError(f"{file} says nc: {stated:.40} but has {len(by_number)} names. Mend one.")
    places = tuple(
        (split, place)
        for key, value in document.items()
        if (split := split_named(key))
        for place in (value if isinstance(value, list) else [value])
        if place and isinstance(place, str)
    )
    base = document.get("path")
    base = base if isinstance(base, str) else ""
    return ClassNames(file, by_number, base=base, places=places, is_pose="kpt_shape" in document)


def _numbered(file: Path, names: Any) -> dict[int, str]:
    if isinstance(names, str) and ":" not in names:
        names = [name for name in re.split("[,;]", names) if name.strip()]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (
        names
        and isinstance(names, dict)
        and all(re.fullmatch(r"\d{1,6}", key) and isinstance(n, str) for key, n in names.items())
    ):
        raise DataError(f"The names in {file} are neither a list nor numbered. {_HOW}")
    return {int(key): name.strip() for key, name in names.items()}


def _check_apart(file: Path, names: Iterable[str]) -> None:
    for name in names:
        # Such a name is two, and the numbers of all that follow it would slip.
        if re.search(r"[;，\t]| - ", name):
            raise DataError(f"{file} has several names in one: {name!r:.60}. {_HOW}")
