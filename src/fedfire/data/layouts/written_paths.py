"""Finding the file behind a path in a table that may have been typed on another system."""

import ntpath
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fedfire.data.decoding import SUFFIXES
from fedfire.data.folders import MAX_DEPTH
from fedfire.data.labels import fold


class FolderCache:
    """What folders hold. Tables share one, since a folder may have a table for each picture."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, list[str]]] = {}
        self._below: dict[Path, dict[str, list[Path]]] = {}

    def in_any_case(self, folder: str, parts: Sequence[str]) -> str | None:
        for part in parts:
            if folder not in self._names:
                self._names[folder] = {"..": [".."]}
                with suppress(OSError):
                    for child in Path(folder).iterdir():
                        self._names[folder].setdefault(fold(child.name), []).append(child.name)
            names = self._names[folder].get(fold(part), [])
            if part not in names and len(names) != 1:
                return None
            folder = f"{folder}/{part if part in names else names[0]}"
        return folder

    def pictures_below(self, folder: Path) -> dict[str, list[Path]]:
        """By name and by stem, two folders deep."""
        if folder not in self._below:
            named = self._below[folder] = defaultdict(list)
            for pattern in ("*", "*/*", "*/*/*"):
                for file in folder.glob(pattern):
                    if file.suffix.lower() in SUFFIXES:
                        named[fold(file.name)].append(file)
                        named[fold(file.stem)].append(file)
        return self._below[folder]


class PathResolver:
    def __init__(self, table: Path, listings: FolderCache | None = None) -> None:
        self._folder = table.parent
        self._homes = ("images", table.stem)
        self._listings = listings or FolderCache()
        self._real: dict[str, str] = {}

    def as_written(self, written: str) -> Path:
        return self._folder / written.replace("\\", "/")

    def find_all(self, written: Iterable[str]) -> dict[str, Path]:
        """The files that are there.

        They are sought further only if none is found: one that is gone has no stand-in.
        """
        sought = dict.fromkeys(written)
        found = {each: path for each in sought if (path := self._found(each))}
        if found := found or self._moved(sought):
            return found
        named = self._listings.pictures_below(self._folder)
        return {each: fit[0] for each in sought if len(fit := named.get(fold(each), [])) == 1}

    def beside(self, name: str) -> Path | None:
        found = self._listings.in_any_case(str(self._folder), [name])
        return Path(found) if found else None

    def identity(self, path: Path) -> str:
        """Equal for an absolute and a relative path to one picture."""
        folder, name = os.path.split(path)
        if folder not in self._real:
            self._real[folder] = os.path.realpath(folder)
        return f"{self._real[folder]}/{name}"

    def _moved(self, written: Iterable[str]) -> dict[str, Path]:
        """Absolute paths from another machine, of which a shared start is now the table's folder.

        Only folders that all share are dropped, or north/1.jpg and south/1.jpg could become one.
        """
        absolute, folder = [each for each in written if each.startswith("/")], str(self._folder)
        shared = os.path.commonprefix(absolute)  # noqa: RUF071
        for slash in islice(re.finditer("/", shared), MAX_DEPTH):
            found = {
                each: Path(path)
                for each in absolute
                if (path := self._listings.in_any_case(folder, each[slash.end() :].split("/")))
            }
            if found:
                return found
        return {}

    def _found(self, written: str) -> Path | None:
        written = written.replace("\\", "/")
        if os.path.lexists(os.path.join(self._folder, written)):  # noqa: PTH118
            return self._folder / written
        drive, rest = ntpath.splitdrive(written)
        parts = [part for part in rest.split("/") if part not in ("", ".")]
        if drive:
            tries = [parts[at:] for at in range(max(0, len(parts) - MAX_DEPTH), len(parts))]
        elif rest.startswith("/") or len(parts) > MAX_DEPTH:
            return None
        else:
            tries = [parts, *([home, *parts] for home in self._homes)]
        for each in tries:
            if found := self._listings.in_any_case(str(self._folder), each):
                return Path(found)
        return None
