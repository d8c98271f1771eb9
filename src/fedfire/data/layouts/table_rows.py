"""The three kinds of label table: a row a picture, a row a box, or a column a class."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from fedfire.data.layouts import limits
from fedfire.data.layouts.collector import LabelCollector
from fedfire.data.layouts.documents import number, shown
from fedfire.data.layouts.shapes import Shape, Size, around, centred, stated_size
from fedfire.data.layouts.tables import CsvTable, by_name
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError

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


@dataclass(slots=True)
class LabelRow:
    """What a table says of one picture. `site` is None where there is no such column."""

    line: int
    shapes: list[Shape]
    path: str
    site: str | None
    split: str
    group: str
    onset_s: str
    size: Size | None = None


def labelled(table: CsvTable, collector: LabelCollector) -> Iterator[LabelRow]:
    @lru_cache(1024)
    def marks_in(label: str) -> list[Shape] | None:
        names = [label] if collector.sense(label) else re.split("[,;|+&]", label)
        names = list(dict.fromkeys(map(str.strip, names)))
        return list(map(Shape, names)) if all(map(collector.sense, names)) else None

    table.check_rows(limits.MAX_PICTURES)
    for line, cells in _complete(table, table.columns(COLUMNS), collector):
        if not (shapes := marks_in(cells["label"])):
            raise DataError(
                f"{table.file}, line {line}: {shown(cells['label'])} is not a class. Write fire,"
                " smoke or neutral, or say with --class-map what it means."
            )
        yield _row(line, shapes, cells)


def ticked(table: CsvTable, collector: LabelCollector) -> Iterator[LabelRow]:
    """Roboflow's _classes.csv has a column of 0 and 1 for each class."""
    table.check_rows(limits.MAX_PICTURES)
    columns = table.columns(COLUMNS)
    classes = _class_columns(table, set(columns.values()), collector)
    has_neutral = any(collector.sense(shape.name) == "neutral" for shape in classes.values())
    rows = unlabelled = 0
    for line, row in table.cells():
        cells = by_name(row, columns)
        given = [(classes[at], cell) for at, cell in enumerate(row) if cell and at in classes]
        shapes = [shape for shape, cell in given if _TICKS[cell.lower()]]
        rows += 1
        if not cells["path"]:
            collector.skipped.append(Skipped(table.file, f"line {line} has no path"))
        elif shapes or (not has_neutral and len(given) == len(classes)):
            yield _row(line, shapes, cells)
        else:
            unlabelled += 1
            collector.skipped.append(Skipped(table.file, f"line {line} has no label"))
    if rows and unlabelled == rows:
        raise DataError(
            f"No row of {table.file} has a class ticked. Write 1 under each picture's class, and"
            " 0 under the others."
        )


def box_columns(table: CsvTable) -> dict[str, int]:
    for form in (_PIXELS, _NUMBERED, _FRACTIONS, _CENTRE):
        if len(columns := table.columns(form)) == len(form):
            return columns | (table.columns(_SIZE) if "xmin" in form else {})
    return {}


def boxed(table: CsvTable, collector: LabelCollector) -> Iterator[LabelRow]:
    """One row for each picture, with all of its marks."""
    box = box_columns(table)
    sides = list(box)[:4]
    rows: dict[str, LabelRow] = {}
    names: dict[str, str] = {}
    for line, cells in _complete(table, table.columns(COLUMNS) | box, collector):
        if (path := cells["path"].replace("\\", "/")) not in rows:
            rows[path] = _row(line, [], cells)
            limits.check_count(table.file, len(rows), limits.MAX_PICTURES, "pictures")
        row, name = rows[path], names.setdefault(cells["label"], cells["label"])
        if not any(written := [cells[side] for side in sides]):
            row.shapes.append(Shape(name))
            continue
        try:
            values = list(map(number, written))
            size = stated_size(cells.get("width"), cells.get("height")) if "xmin" in box else None
        except ValueError as error:
            raise DataError(f"{table.file}, line {line}: {error}. Mend the box.") from error
        if size is None and max(map(abs, values)) > 1.5:
            raise DataError(
                f"{table.file}, line {line}: {', '.join(sides)} must be fractions of the picture."
                " For pixels, give the columns xmin, ymin, xmax and ymax."
            )
        row.shapes.append(Shape(name, centred(*values) if "cx" in box else around(values)))
        row.size = size or row.size
    return iter(rows.values())


def _row(line: int, shapes: list[Shape], cells: dict[str, str]) -> LabelRow:
    split, group, onset_s = cells.get("split", ""), cells.get("group", ""), cells.get("onset_s", "")
    return LabelRow(line, shapes, cells["path"], cells.get("site"), split, group, onset_s)


def _complete(
    table: CsvTable, columns: dict[str, int], collector: LabelCollector
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows with a path and a label."""
    rows, lacking = 0, Counter[str]()
    for line, cells in table.rows(columns):
        rows += 1
        if cells["path"] and cells["label"]:
            yield line, cells
        else:
            lacks = "label" if cells["path"] else "path"
            lacking[lacks] += 1
            collector.skipped.append(Skipped(table.file, f"line {line} has no {lacks}"))
    if not rows or lacking.total() < rows:
        return
    if len(lacking) > 1:
        raise DataError(f"No row of {table.file} has both a path and a label. Fill them in.")
    (lacks,) = lacking
    wanted = "fire, smoke or neutral" if lacks == "label" else "each picture's path"
    raise DataError(
        f"The column {shown(table.header[columns[lacks]])} of {table.file} is empty in every row,"
        f" so no picture has a {lacks}. Write {wanted} there."
    )


def _class_columns(table: CsvTable, taken: set[int], collector: LabelCollector) -> dict[int, Shape]:
    """Those named as classes, and any other that holds ticks and nothing else."""
    names = {at: name for at, name in enumerate(table.header) if name and at not in taken}
    known = {at for at, name in names.items() if collector.sense(name)}
    filled, path_at = set(), table.columns(COLUMNS)["path"]
    for line, row in table.cells():
        if path_at >= len(row) or not row[path_at]:
            continue
        for at, cell in enumerate(row):
            if not cell or at not in names:
                continue
            if cell.lower() in _TICKS:
                filled.add(at)
            elif at in known:
                raise DataError(
                    f"{table.file}, line {line}: {shown(cell)} under {names[at]!r} is neither 0"
                    " nor 1."
                )
            else:
                del names[at]
    return {at: Shape(name) for at, name in names.items() if at in known or at in filled}
