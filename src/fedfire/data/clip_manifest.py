"""Reading a manifest of labelled clips, each with the time at which its fire begins."""

from collections.abc import Iterator
from pathlib import Path

from fedfire.data.class_map import ClassMap
from fedfire.data.clips import is_clip
from fedfire.data.labels import Label
from fedfire.data.layouts.documents import number
from fedfire.data.layouts.manifest import COLUMNS
from fedfire.data.layouts.tables import read_table
from fedfire.data.layouts.written_paths import PathResolver
from fedfire.errors import DataError
from fedfire.storage.records import Record


class LabelledClip(Record):
    path: str
    label: Label
    onset_s: float | None


def lists_clips(data: Path) -> bool:
    """Whether this is a manifest of clips alone."""
    try:
        paths = [cells["path"] for _, cells in _rows(data)] if data.is_file() else []
    except DataError:
        return False
    return bool(paths) and all(is_clip(Path(path)) for path in paths if path)


def _rows(manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    wanted = {name: COLUMNS[name] for name in ("path", "label", "onset_s")}

    def is_header(names: set[str]) -> bool:
        return all(names.intersection(wanted[name]) for name in ("path", "label"))

    table = read_table(manifest, is_header, "'path' and 'label'")
    return table.rows(table.columns(wanted))


def clips_in(manifest: Path, class_map: str | None) -> list[LabelledClip]:
    paths, sense, clips = PathResolver(manifest), ClassMap(class_map), []
    rows = list(_rows(manifest))
    files = paths.find_all(cells["path"] for _, cells in rows if cells["path"])
    for line, cells in rows:
        where, label = f"{manifest}, line {line}", sense(cells["label"])
        if label is None or not cells["path"]:
            raise DataError(f"{where} needs a path, and fire, smoke or neutral as its label.")
        path = files.get(cells["path"]) or paths.as_written(cells["path"])
        if not path.is_file():
            raise DataError(f"{where}: there is no file at {path}. Check the path.")
        if label != "skip":
            onset_s = None if label == "neutral" else _onset(where, cells.get("onset_s"))
            clips.append(LabelledClip(path=str(path), label=label, onset_s=onset_s))
    return clips


def _onset(where: str, text: str | None) -> float:
    try:
        return max(0.0, number(text or "0"))
    except ValueError as error:
        raise DataError(f"{where}: the onset {text!r} is not a number of seconds.") from error
