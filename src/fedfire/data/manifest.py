"""A CSV manifest: a row a picture, with `path`, `label` and perhaps `site`, `split`, `group`."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fedfire.data.labels import bare, label_named, split_named
from fedfire.data.pictures import Entry, Listing, Skipped
from fedfire.errors import DataError

MAX_BYTES = 256 * 2**20
_HEADER_WITHIN_ROWS = 50
_END = "\uffff"
_SEPARATORS = ",;\t|"
_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image", "picture"),
    "label": ("label", "class", "category"),
    "site": ("site",),
    "split": ("split", "subset"),
    "group": ("group",),
}

_Rows = Iterator[tuple[int, list[str]]]


def read_manifest(file: Path) -> Listing:
    entries: list[Entry] = []
    skipped: list[Skipped] = []
    header, rows = _find_header(file, _read_text(file))
    columns = _columns(file, header)
    spellings: dict[str, str] = {}
    for line, row in rows:
        if not any(row) or row == header:
            continue
        where = f"{file}, line {line}"
        if any(row[len(header) :]):
            raise DataError(
                f"{where} has more cells than the header. Quote any that holds the separator."
            )
        cells = {name: row[at] if at < len(row) else "" for name, at in columns.items()}
        if not (cells["path"] and cells["label"]):
            lacks = "label" if cells["path"] else "path"
            skipped.append(Skipped(file, f"line {line} has no {lacks}"))
            continue
        if "site" in cells:
            cells["site"] = spellings.setdefault(cells["site"].casefold(), cells["site"])
        entries.append(_entry(where, file.parent, cells))
    if not entries:
        raise DataError(f"{file} lists no pictures. Give each a row with its path and label.")
    return Listing(entries, skipped, [])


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


def _read_text(file: Path) -> str:
    if file.stat().st_size > MAX_BYTES:
        raise DataError(f"{file} is over {MAX_BYTES >> 20} MiB. Split it into several manifests.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"{file} is not UTF-8 text. Pass a folder, or a manifest saved as 'CSV UTF-8'."
        ) from error


def _rows(file: Path, text: str, separator: str) -> _Rows:
    # An unclosed quotation mark swallows the rest of the file, and so this last row too.
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                raise csv.Error
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{file}, line {line} opens a quotation that never ends, or is far too long. Mend it."
        ) from error


def _find_header(file: Path, text: str) -> tuple[list[str], _Rows]:
    """The first row that names a path and a label, under any separator, and the rows after it."""
    for separator in _SEPARATORS:
        rows = _rows(file, text, separator)
        for _, row in islice(rows, _HEADER_WITHIN_ROWS):
            names = {bare(cell) for cell in row}
            if all(names.intersection(_COLUMNS[needed]) for needed in ("path", "label")):
                return row, rows
    raise DataError(
        f"{file} has no header row with the columns 'path' and 'label'. Add one, with commas,"
        " semicolons or tabs between the names."
    )


def _columns(file: Path, header: list[str]) -> dict[str, int]:
    names = [bare(cell) for cell in header]
    columns = {}
    for column, spellings in _COLUMNS.items():
        if spelling := next((s for s in spellings if s in names), None):
            if names.count(spelling) > 1:
                raise DataError(f"{file} has two columns named {spelling!r}. Remove one.")
            columns[column] = names.index(spelling)
    return columns
