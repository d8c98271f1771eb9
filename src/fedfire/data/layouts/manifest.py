"""Reading a manifest, which is a CSV file of labels, and any boxes.csv beside it."""

from functools import lru_cache
from pathlib import Path

from fedfire.data.boxes import Box
from fedfire.data.labels import CLASSES, Label, Split, bare, split_named
from fedfire.data.layouts import limits, table_rows
from fedfire.data.layouts.collector import CollectedLabel, LabelCollector
from fedfire.data.layouts.documents import number, shown
from fedfire.data.layouts.shapes import Shape, Size
from fedfire.data.layouts.table_rows import COLUMNS as COLUMNS
from fedfire.data.layouts.table_rows import LabelRow
from fedfire.data.layouts.tables import CsvTable, NoHeaderError, read_table
from fedfire.data.layouts.written_paths import PathResolver
from fedfire.data.pictures import ListedPicture, Picture, Skipped
from fedfire.data.spellings import respellings
from fedfire.errors import DataError, PictureError
from fedfire.progress import some

LAYOUT = "CSV manifest"
_OF_CLASSES, _OF_BOXES = "CSV of class columns", "CSV of boxes"
ROW_A_PICTURE = (LAYOUT, _OF_CLASSES)
BOXES = "boxes.csv"
MARKS, ALWAYS_TRAIN = "marks.csv", "always train"
MARKED_FOLDER, MARK_PREFIX = "marked", "lesson-"
"""The manifest that the console keeps in a state folder, and the split of its rows."""

_NEARLY = {
    "site": ("sites", "sitename", "siteid"),
    "split": ("splits", "splitname", "datasplit"),
    "group": ("groups", "groupname", "groupid"),
    "onset_s": ("onset",),
}
_GONE = "no such file or directory"
_bare = lru_cache(256)(bare)
_split_named = lru_cache(256)(split_named)


def read_manifest(file: Path, collector: LabelCollector) -> None:
    layout, rows = _rows_of(file, collector)
    if not rows:
        raise DataError(f"{file} lists no pictures. Give each a row with its path and label.")
    drawn = _Drawn(file, collector) if layout != _OF_BOXES else None
    sites, groups = _sites(file, rows, collector), _groups(file, rows, collector)
    paths = PathResolver(file, collector.listings)
    files = paths.find_all(row.path for row in rows)
    found, disputed, kinds = [], 0, set()
    rows.reverse()
    while rows:
        row = rows.pop()  # The entries take the rows' place in memory.
        path = files.get(row.path) or paths.as_written(row.path)
        always = _bare(row.split) == _bare(ALWAYS_TRAIN)
        split = None if always else _split(file, row)
        try:
            label = collector.label_of(row.shapes)
        except PictureError as error:
            collector.leave_out(layout, path, str(error))
            continue
        site, group = row.site and sites[row.site], groups.get(row.group, row.group) or None
        onset_s, of_mistakes = _onset_s(file, row), always and label == "neutral"
        boxes: tuple[Box, ...] | None = ()
        if row.path in files and drawn:
            boxes = drawn.boxes(path, label, of_mistakes)
        elif row.path in files:
            boxes = collector.boxes(path, row.shapes, row.size, of_mistakes)
        elif (site, split, always) in kinds:
            # The first of its kind stays an entry, since it tells that the site has that split.
            collector.skipped.append(Skipped(path, _GONE))
            continue
        else:
            kinds.add((site, split, always))
        disputed += boxes is None
        entry = ListedPicture(path, label, site, split, group, boxes or (), onset_s, always)
        found.append(CollectedLabel(entry, layout, file))
    if disputed:
        collector.notes.append(
            f"{BOXES} contradicts the label of {disputed:,} of the pictures in {file}. Their labels"
            " are kept, and their boxes are not."
        )
    collector.found += [each for each in found if collector.claim(layout, each.entry.path)]


def _rows_of(file: Path, collector: LabelCollector) -> tuple[str, list[LabelRow]]:
    def is_header(names: set[str]) -> bool:
        return not names.isdisjoint(COLUMNS["path"]) and (
            not names.isdisjoint(COLUMNS["label"]) or any(map(collector.sense, names))
        )

    table = read_table(file, is_header, "'path' and 'label'")
    _note_near_misses(table, collector)
    if "label" not in table.columns(COLUMNS):
        return _OF_CLASSES, list(table_rows.ticked(table, collector))
    if table_rows.box_columns(table):
        return _OF_BOXES, list(table_rows.boxed(table, collector))
    if {"x", "left", "bbox", "bboxx", "xmin"}.intersection(map(bare, table.header)):
        collector.notes.append(
            f"{file} seems to hold boxes, which are not read. Give them as xmin, ymin, xmax and"
            " ymax in pixels, or as cx, cy, w and h in fractions."
        )
    return LAYOUT, list(table_rows.labelled(table, collector))


def _note_near_misses(table: CsvTable, collector: LabelCollector) -> None:
    for column in _NEARLY.keys() - table.columns(COLUMNS).keys():
        if cell := next((cell for cell in table.header if bare(cell) in _NEARLY[column]), None):
            collector.notes.append(
                f"The column {cell!r} of {table.file} is not read. Name it {column!r} to have it"
                " count."
            )


def _sites(file: Path, rows: list[LabelRow], collector: LabelCollector) -> dict[str, str]:
    """The site that each spelling stands for."""
    if unnamed := next((row for row in rows if row.site == ""), None):
        raise DataError(
            f"{file}, line {unnamed.line} names no site. Fill in the site on every row, or drop the"
            " column."
        )
    written = {row.site: row.site for row in rows if row.site}
    limits.check_count(file, len(written), limits.MAX_SITES, "sites")
    cased, slips = respellings(written)
    _note_slips(file, "site", slips, collector)
    return written | cased | slips


def _groups(file: Path, rows: list[LabelRow], collector: LabelCollector) -> dict[str, str]:
    """The group for each spelling that is not its usual one."""
    _, slips = respellings(dict.fromkeys(row.group for row in rows if row.group))
    _note_slips(file, "group", slips, collector)
    return slips


def _note_slips(file: Path, column: str, slips: dict[str, str], collector: LabelCollector) -> None:
    if slips:
        pairs = some((f"{shown(slip)} as {shown(name)}" for slip, name in slips.items()), 3)
        collector.notes.append(
            f"{file} spells a {column} in more than one way, so these are taken as one: {pairs}."
            " If they differ, give them names that differ by more than a closing mark or a space."
        )


class _Drawn:
    """The boxes in a boxes.csv beside a manifest."""

    def __init__(self, manifest: Path, collector: LabelCollector) -> None:
        self._findings = collector
        self._paths = PathResolver(manifest.with_name(BOXES), collector.listings)
        self._shapes: dict[str, tuple[list[Shape], Size | None]] = {}
        self._boxes: dict[tuple[str, Label, bool], tuple[Box, ...] | None] = {}
        if (file := self._paths.beside(BOXES)) and file != manifest:
            self._read(file, manifest)

    def boxes(self, picture: Path, label: Label, of_mistakes: bool) -> tuple[Box, ...] | None:
        """None if they contradict the label."""
        if not self._shapes or (identity := self._paths.identity(picture)) not in self._shapes:
            return ()
        if (key := (identity, label, of_mistakes)) not in self._boxes:
            boxes = self._findings.boxes(picture, *self._shapes[identity], of_mistakes)
            is_graver = any(CLASSES.index(box.label) < CLASSES.index(label) for box in boxes)
            self._boxes[key] = None if is_graver else boxes
        return self._boxes[key]

    def _read(self, file: Path, manifest: Path) -> None:
        self._findings.used.add(file)
        rows = list(table_rows.boxed(_table_of_boxes(file), self._findings))
        pictures = self._paths.find_all(row.path for row in rows)
        if rows and not pictures:
            self._findings.notes.append(
                f"{file} names no picture that exists, so no box is used. Write its paths as in"
                f" {manifest.name}."
            )
        for row in rows:
            self._findings.meet(m for m in row.shapes if not self._findings.sense(m.name))
            if picture := pictures.get(row.path):
                self._shapes[self._paths.identity(picture)] = row.shapes, row.size


def _table_of_boxes(file: Path) -> CsvTable:
    wanted = "path, label, cx, cy, w and h"
    needed = COLUMNS["path"], COLUMNS["label"]
    try:
        table = read_table(file, lambda names: all(map(names.intersection, needed)), wanted)
    except NoHeaderError as error:  # Unlike other tables that lie about, this one is meant.
        raise DataError(str(error)) from error
    if not table_rows.box_columns(table):
        raise DataError(f"{file} needs the columns {wanted}. Add them, or rename the file.")
    return table


def _split(file: Path, row: LabelRow) -> Split | None:
    split = _split_named(row.split)
    if row.split and split is None:
        raise DataError(
            f"{file}, line {row.line}: {shown(row.split)} is not a split. Write train, val or test."
        )
    return split


def _onset_s(file: Path, row: LabelRow) -> float:
    try:
        return number(row.onset_s) if row.onset_s else 0.0
    except ValueError as error:
        raise DataError(
            f"{file}, line {row.line}: {error}. Give onset_s in seconds, or leave it empty."
        ) from error


def is_mark(picture: Picture) -> bool:
    """Whether the console made it from an alarm that a person marked."""
    path = picture.path
    return path.name.startswith(MARK_PREFIX) and path.parent.parent.name == MARKED_FOLDER
