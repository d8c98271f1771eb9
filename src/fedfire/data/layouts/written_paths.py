"""Finding the file behind a path in a table that may have been typed on another system."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from fedfire.data.decoding import SUFFIXES
from fedfire.data.layouts.tree import fold


class Paths:
    def __init__(self, table: Path) -> None:
        self._folder = table.parent
        self._homes = ("images", table.stem)
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._real: dict[Path, str] = {}

    def find(self, written: str) -> Path:
        """The path as written, unless nothing is there and its meaning is plain."""
        path = self._folder / written.replace("\\", "/")
        if os.path.lexists(path):
            return path
        foreign = PureWindowsPath(written)
        if foreign.drive:
            tries = [foreign.parts[at:] for at in range(1, len(foreign.parts))]
        elif foreign.root:
            return path
        else:
            tries = [foreign.parts, *((home, *foreign.parts) for home in self._homes)]
        return next(filter(None, map(self._in_any_case, tries)), path)

    def find_all(self, written: Sequence[str]) -> list[Path]:
        """Bare names are sought further only if none is found: one that is gone has no stand-in."""
        paths = [self.find(each) for each in written]
        if any(map(os.path.lexists, paths)):
            return paths
        named = defaultdict(list)
        for pattern in ("*", "*/*", "*/*/*"):
            for file in self._folder.glob(pattern):
                if file.suffix.lower() in SUFFIXES:
                    named[fold(file.name)].append(file)
                    named[fold(file.stem)].append(file)
        fitting = (named[fold(each)] for each in written)
        return [fit[0] if len(fit) == 1 else path for fit, path in zip(fitting, paths, strict=True)]

    def beside(self, name: str) -> Path | None:
        return self._in_any_case((name,))

    def identity(self, path: Path) -> tuple[str, str]:
        """Equal for an absolute and a relative path to one picture."""
        if path.parent not in self._real:
            self._real[path.parent] = str(path.parent)
            with suppress(ValueError):
                self._real[path.parent] = os.path.realpath(path.parent)
        return self._real[path.parent], path.name

    def _in_any_case(self, parts: tuple[str, ...]) -> Path | None:
        path = self._folder
        for part in parts:
            if path not in self._listings:
                self._listings[path] = {"..": [".."]}
                with suppress(OSError):
                    for child in path.iterdir():
                        self._listings[path].setdefault(fold(child.name), []).append(child.name)
            names = self._listings[path].get(fold(part), [])
            if part not in names and len(names) != 1:
                return None
            path /= part if part in names else names[0]
        return path
