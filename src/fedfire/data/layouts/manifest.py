"""CSV files of labels: a row a picture, a row a box, or a column a class."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fedfire.data.labels import CLASSES, Split, bare, split_named
from fedfire.data.layouts.documents import number
from fedfire.data.layouts.findings import Findings, Found
from fedfire.data.layouts.marks import Mark, Size, around, centred, stated_size
from fedfire.data.layouts.tables import NoHeaderError, Table, read_table
from fedfire.data.layouts.tree import fold
from fedfire.data.layouts.written_paths import Paths
from fedfire.data.pictures import Entry, Skipped
from fedfire.errors import DataError, PictureError

LAYOUT = "CSV manifest"
_OF_CLASSES, _OF_BOXES = "CSV of class columns", "CSV of boxes"
ROW_A_PICTURE = (LAYOUT, _OF_CLASSES)
BOXES = "boxes.csv"
MARKS, ALWAYS_TRAIN = "marks.csv", "always train"
"""The manifest that the console keeps in a state folder, and the split of its rows."""

COLUMNS = {
    "path": (
        *("path", "filepath", "imagepath", "file", "filename"),
        *("image", "imagename", "picture", "clip", "video"),
    ),
    "label": ("label", "class", "category", "classname", "labels"),
    "site": ("site",),
    "split": ("split", "subset"),
    "group": ("group",),
    "onset_s": ("onsets",),
}
_CENTRE = {
    "cx": ("cx", "xcenter", "xcentre"),
    "cy": ("cy", "ycenter", "ycentre"),
    "w": ("w", "width"),
    "h": ("h", "height"),
}
_FRACTIONS = {name: (name,) for name in ("x0", "y0", "x1", "y1")}
_PIXELS = {name: (name,) for name in ("xmin", "ymin", "xmax", "ymax")}
_NUMBERED = {"xmin": ("x1",), "ymin": ("y1",), "xmax": ("x2",), "ymax": ("y2",)}
_SIZE = {name: (name,) for name in ("width", "height")}
_TICKS = {"1": True, "true": True, "yes": True, "y": True, "x": True}
_TICKS |= {"0": False, "false": False, "no": False, "n": False, "": False}

_Row = tuple[str, dict[str, str], list[Mark], Size | None]


def read_manifest(file: Path, findings: Findings) -> None:
    def is_header(names: set[str]) -> bool:
        has_class = names.intersection(COLUMNS["label"]) or any(map(findings.sense, names))
        return bool(names.intersection(COLUMNS["path"]) and has_class)

    table = read_table(file, is_header, "'path' and 'label'")
    paths = Paths(file)
    if "label" not in table.columns(COLUMNS):
        layout, rows = _OF_CLASSES, _ticked(table, findings)
    elif _box_columns(table):
        layout, rows = _OF_BOXES, _merged(_boxed(table, findings))
    else:
        layout, rows = LAYOUT, _labelled(table, findings)
        if {"x", "left", "bbox", "bboxx", "xmin"}.intersection(map(bare, table.header)):
            findings.notes.append(
                f"{file} seems to hold boxes, which are not read. Give them as xmin, ymin, xmax and"
                " ymax in pixels, or as cx, cy, w and h in fractions."
            )
    drawn = _boxes_beside(file, findings) if layout != _OF_BOXES else {}
    spellings: dict[str, str] = {}
    found, listed, disputed = [], list(rows), 0
    files = paths.find_all([cells["path"] for _, cells, _, _ in listed])
    for path, (where, cells, marks, size) in zip(files, listed, strict=True):
        always = bare(cells.get("split", "")) == bare(ALWAYS_TRAIN)
        split = None if always else _split(where, cells)
        if cells.get("site") == "":
            raise DataError(
                f"{where} names no site. Fill in the site on every row, or drop the column."
            )
        try:
            label = findings.label_of(marks)
        except PictureError as error:
            findings.leave_out(layout, path, str(error))
            continue
        marks, size = drawn.get(paths.identity(path), (marks, size)) if drawn else (marks, size)
        boxes = findings.boxes(path, marks, size, of_mistakes=always and label == "neutral")
        if any(CLASSES.index(box.label) < CLASSES.index(label) for box in boxes):
            disputed, boxes = disputed + 1, ()
        site = spellings.setdefault(fold(cells["site"]), cells["site"]) if "site" in cells else None
        group = cells.get("group") or None
        entry = Entry(path, label, site, split, group, boxes, _onset_s(where, cells), always)
        found.append(Found(entry, layout, file))
    if not listed:
        raise DataError(f"{file} lists no pictures. Give each a row with its path and label.")
    if disputed:
        findings.notes.append(
            f"{BOXES} contradicts the label of {disputed:,} of the pictures in {file}. Their labels"
            " are kept, and their boxes are not."
        )
    findings.found += [each for each in found if findings.claim(layout, each.entry.path)]


def _complete(
    table: Table, columns: dict[str, int], needed: tuple[str, ...], findings: Findings
) -> Iterator[tuple[str, dict[str, str]]]:
    for line, cells in table.rows(columns):
        if lacks := next((name for name in needed if not cells[name]), None):
            findings.skipped.append(Skipped(table.file, f"line {line} has no {lacks}"))
        else:
            yield f"{table.file}, line {line}", cells


def _labelled(table: Table, findings: Findings) -> Iterator[_Row]:
    for where, cells in _complete(table, table.columns(COLUMNS), ("path", "label"), findings):
        names = [cells["label"]]
        if not findings.sense(names[0]):
            names = [name.strip() for name in re.split("[,;|+&]", names[0])]
        if not all(map(findings.sense, names)):
            raise DataError(
                f"{where}: {cells['label']!r:.60} is no class. Write fire, smoke or neutral, or say"
                " with --class-map what it means."
            )
        yield where, cells, [Mark(name) for name in names], None


def _ticked(table: Table, findings: Findings) -> Iterator[_Row]:
    """Roboflow's _classes.csv has a column of 0 and 1 for each class."""
    columns = table.columns(COLUMNS)
    classes = {
        f":{name}": at
        for at, name in enumerate(table.header)
        if name and at not in columns.values()
    }
    rows = list(_complete(table, columns | classes, ("path",), findings))
    for key in list(classes):
        odd = next(((w, c[key]) for w, c in rows if c[key].lower() not in _TICKS), None)
        if odd and findings.sense(key[1:]):
            raise DataError(f"{odd[0]}: {odd[1]!r:.40} under {key[1:]!r} is neither 0 nor 1.")
        if odd or not (findings.sense(key[1:]) or any(cells[key] for _, cells in rows)):
            del classes[key]
    has_neutral = any(findings.sense(key[1:]) == "neutral" for key in classes)
    for where, cells in rows:
        marks = [Mark(key[1:]) for key in classes if _TICKS[cells[key].lower()]]
        if marks or (not has_neutral and all(cells[key] for key in classes)):
            yield where, cells, marks, None
        else:
            findings.skipped.append(
                Skipped(table.file, f"{where.rpartition(', ')[2]} has no label")
            )


def _box_columns(table: Table) -> dict[str, int]:
    for form in (_PIXELS, _NUMBERED, _FRACTIONS, _CENTRE):
        if len(columns := table.columns(form)) == len(form):
            return columns | (table.columns(_SIZE) if "xmin" in form else {})
    return {}


def _boxed(table: Table, findings: Findings) -> Iterator[_Row]:
    box = _box_columns(table)
    sides = list(box)[:4]
    for where, cells in _complete(table, table.columns(COLUMNS) | box, ("path", "label"), findings):
        if not any(cells[side] for side in sides):
            yield where, cells, [Mark(cells["label"])], None
            continue
        try:
            values = [number(cells[side]) for side in sides]
            size = stated_size(cells.get("width"), cells.get("height")) if "xmin" in box else None
        except ValueError as error:
            raise DataError(f"{where}: {error}. Mend the box.") from error
        if size is None and max(map(abs, values)) > 1.5:
            raise DataError(
                f"{where}: {', '.join(sides)} must be fractions of the picture. For pixels, give"
                " the columns xmin, ymin, xmax and ymax."
            )
        corners = centred(*values) if "cx" in box else around(values)
        yield where, cells, [Mark(cells["label"], corners)], size


def _merged(rows: Iterator[_Row]) -> Iterator[_Row]:
    """One row for each picture, with all of its marks."""
    first: dict[str, tuple[str, dict[str, str]]] = {}
    marks: dict[str, list[Mark]] = defaultdict(list)
    sizes: dict[str, Size | None] = {}
    for where, cells, own, size in rows:
        path = cells["path"].replace("\\", "/")
        first.setdefault(path, (where, cells))
        marks[path] += own
        sizes[path] = size or sizes.get(path)
    return ((*first[path], marks[path], sizes[path]) for path in first)


def _boxes_beside(
    manifest: Path, findings: Findings
) -> dict[tuple[str, str], tuple[list[Mark], Size | None]]:
    paths = Paths(manifest.with_name(BOXES))
    file = paths.beside(BOXES)
    if not file or file == manifest:
        return {}
    findings.used.add(file)
    wanted = "path, label, cx, cy, w and h"
    needed = COLUMNS["path"], COLUMNS["label"]
    try:
        table = read_table(file, lambda names: all(map(names.intersection, needed)), wanted)
    except NoHeaderError as error:  # Unlike other tables that lie about, this one is meant.
        raise DataError(str(error)) from error
    if not _box_columns(table):
        raise DataError(f"{file} needs the columns {wanted}. Add them, or rename the file.")
    drawn = {}
    rows = list(_merged(_boxed(table, findings)))
    pictures = paths.find_all([cells["path"] for _, cells, _, _ in rows])
    if pictures and not any(map(os.path.lexists, pictures)):
        findings.notes.append(
            f"{file} names no picture that is there, so no box is used. Write its paths as in"
            f" {manifest.name}."
        )
    for picture, (_, _, marks, size) in zip(pictures, rows, strict=True):
        findings.meet(mark for mark in marks if not findings.sense(mark.name))
        drawn[paths.identity(picture)] = marks, size
    return drawn


def _split(where: str, cells: dict[str, str]) -> Split | None:
    split = split_named(cells.get("split", ""))
    if cells.get("split") and split is None:
        raise DataError(f"{where}: {cells['split']!r} is no split. Write train, val or test.")
    return split


def _onset_s(where: str, cells: dict[str, str]) -> float:
    try:
        return number(cells.get("onset_s") or 0)
    except ValueError as error:
        raise DataError(f"{where}: {error}. Give onset_s in seconds, or leave it empty.") from error
