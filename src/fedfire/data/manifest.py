"""A CSV manifest: a row a picture, with `path`, `label` and perhaps `site`, `split`, `group`."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fedfire.data.labels import label_named, split_named
from fedfire.data.pictures import Box, Entry, Listing, Skipped
from fedfire.data.tables import read_table
from fedfire.errors import DataError

_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image", "picture"),
    "label": ("label", "class", "category"),
    "site": ("site",),
    "split": ("split", "subset"),
    "group": ("group",),
}
_BOX = {name: (name,) for name in ("cx", "cy", "w", "h")}


def read_manifest(file: Path) -> Listing:
    entries: list[Entry] = []
    skipped: list[Skipped] = []
    table = read_table(file, _is_header, "'path' and 'label'")
    spellings: dict[str, str] = {}
    for line, cells in table.rows(table.columns(_COLUMNS)):
        if not (cells["path"] and cells["label"]):
            lacks = "label" if cells["path"] else "path"
            skipped.append(Skipped(file, f"line {line} has no {lacks}"))
            continue
        if "site" in cells:
            cells["site"] = spellings.setdefault(cells["site"].casefold(), cells["site"])
        entries.append(_entry(f"{file}, line {line}", file.parent, cells))
    if not entries:
        raise DataError(f"{file} lists no pictures. Give each a row with its path and label.")
    if (beside := file.with_name("boxes.csv")).is_file():
        boxes = _read_boxes(beside)
        entries = [replace(e, boxes=tuple(boxes[os.path.realpath(e.path)])) for e in entries]
    return Listing(entries, skipped, [])


def _is_header(names: set[str]) -> bool:
    return all(names.intersection(_COLUMNS[needed]) for needed in ("path", "label"))


def _read_boxes(file: Path) -> dict[str, list[Box]]:
    table = read_table(
        file, lambda names: _is_header(names) and names >= _BOX.keys(), "path, label, cx, cy, w, h"
    )
    boxes = defaultdict(list)
    for line, cells in table.rows(table.columns(_COLUMNS | _BOX)):
        where = f"{file}, line {line}"
        entry = _entry(where, file.parent, cells)
        try:
            x, y, w, h = (float(cells[name].replace(",", ".")) for name in _BOX)
        except ValueError as error:
            raise DataError(f"{where}: cx, cy, w and h must be numbers.") from error
        corners = (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
        if entry.label != "neutral":
            box = Box(entry.label, *(round(min(1.0, max(0.0, c)), 6) for c in corners))
            boxes[os.path.realpath(entry.path)].append(box)
    return boxes


def _entry(where: str, folder: Path, cells: dict[str, str]) -> Entry:
    label = label_named(cells["label"])
    if label is None:
        raise DataError(f"{where}: {cells['label']!r} is no class. Write fire, smoke or neutral.")
    split = split_named(cells.get("split", ""))
    if cells.get("split") and split is None:
        raise DataError(f"{where}: {cells['split']!r} is no split. Write train, val or test.")
    if cells.get("site") == "":
        raise DataError(
            f"{where} names no site. Fill in the site on every row, or drop the column."
        )
    path = folder / cells["path"].replace("\\", "/")
    return Entry(path, label, cells.get("site"), split, cells.get("group") or None)
