"""Splits that a set gives apart from its labels: in train.txt and its like, or in data.yaml."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.data.folders import MAX_DEPTH
from fedfire.data.labels import SPLITS, Split, split_named
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import read_lines
from fedfire.data.layouts.tree import FileTree
from fedfire.data.layouts.yolo_names import ClassNames
from fedfire.errors import PictureError
from fedfire.progress import count


def listed_splits(
    tree: FileTree, names: Sequence[ClassNames], collector: LabelCollector
) -> dict[Path, Split]:
    """A picture that is listed twice goes to the earlier split, so that none is scored unfairly."""
    lists = {file: split for file in tree.files(".txt") if (split := split_named(file.stem))}
    lists = {
        place: split for split, place in _places(names, tree) if place.suffix.lower() == ".txt"
    } | lists
    splits: dict[Path, Split] = {}
    for file, split in sorted(lists.items(), key=lambda pair: SPLITS.index(pair[1])):
        collector.used.add(file)
        lost = 0
        for line in filter(str.strip, read_lines(file)):
            try:
                splits.setdefault(tree.listed(line, file, split), split)
            except PictureError:
                lost += 1
        if lost:
            collector.notes.append(f"{file} has {count(lost, 'line')} with no picture to match.")
    return splits


def folder_splits(tree: FileTree, names: Sequence[ClassNames]) -> dict[Path, Split]:
    """The folders that data.yaml gives to one split alone."""
    splits = defaultdict(set)
    for split, place in _places(names, tree):
        splits[place].add(split)
    return {place: named.pop() for place, named in splits.items() if len(named) == 1}


def find_place(names: ClassNames, written: str) -> Path | None:
    """Such paths often start one folder too high, or on the machine where they were written."""
    parts = written.replace("\\", "/").split("/")
    starts = [0, *range(max(1, len(parts) - MAX_DEPTH), len(parts))]
    tails = ["/".join(parts[at:]) for at in starts]
    inside = [names.file.parent / tail for tail in tails if ".." not in tail and tail[:1] != "/"]
    for place in [names.file.parent / names.base / tails[0]] * bool(names.base) + [
        *inside,
        names.file.parent / tails[0],
    ]:
        with suppress(OSError, ValueError):
            if place.exists():
                return place.resolve()
    return None


def _places(names: Sequence[ClassNames], tree: FileTree) -> list[tuple[Split, Path]]:
    root = tree.root.resolve()
    found = [(split, find_place(each, place)) for each in names for split, place in each.places]
    return [
        (split, tree.root / place.relative_to(root))
        for split, place in found
        if place and place.is_relative_to(root)
    ]
