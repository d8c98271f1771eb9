"""A folder's files by kind, and which picture a label file speaks of."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from fedfire.data.clips import is_clip
from fedfire.data.decoding import SUFFIXES
from fedfire.data.folders import is_picture, walk
from fedfire.data.labels import Split, bare, split_of_file, split_of_folder
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

_PICTURE_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "pictures"})
LABEL_FOLDERS = frozenset({"labels", "label", "annotations", "annotation", "xml", "xmls"})
_UPLOAD = re.compile(r"^[0-9a-f]{8}(-|__)")
"""What Label Studio puts before the name of an uploaded picture."""


class MissingError(PictureError):
    """No picture has the name that a label file gives."""


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: list[Skipped] = []
        self.folders: list[Path] = []
        self.pictures: list[Path] = []
        self.clips: list[Path] = []
        self.others: list[Path] = []
        self.contested: set[Path] = set()
        """Pictures that a label file may speak of, where it could mean another."""
        self._below: dict[Path, list[Path]] = defaultdict(list)
        self._indexes: dict[Path, _Index] = {}
        self._scopes: dict[Path, Path] = {}
        for folder, files in walk(root, self._on_circle):
            self.folders.append(folder)
            before = len(self.pictures)
            for file in files:
                kind = self.clips if is_clip(file) else self.others
                (self.pictures if kind is self.others and is_picture(file) else kind).append(file)
            if found := self.pictures[before:]:
                for above in self.upwards(folder):
                    self._below[above] += found

    def _on_circle(self, link: Path) -> None:
        self.skipped.append(Skipped(link, "it links back to a folder above it"))

    def files(self, *suffixes: str) -> list[Path]:
        return [file for file in self.others if file.suffix.lower() in suffixes]

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def upwards(self, folder: Path) -> list[Path]:
        """The folder and those above it, as far as the root."""
        return [folder, *folder.parents[: len(self.parts(folder))]]

    def scope(self, file: Path) -> Path:
        """The nearest folder above a label file that holds pictures. It speaks of no others."""
        folder = file.parent
        if folder not in self._scopes:
            above = self.upwards(folder) if folder.is_relative_to(self.root) else []
            self._scopes[folder] = next((up for up in above if up in self._below), self.root)
        return self._scopes[folder]

    def listed(self, written: str, by: Path, split: Split | None = None) -> Path:
        """The picture that `by` names, by a path that may stem from another machine."""
        *folders, name = [p for p in written.strip().replace("\\", "/").split("/") if p] or [""]
        folders = [folder for folder in folders if folder not in (".", "..")]
        split = split or split_of_file(by.stem) or split_in(self.parts(by.parent))
        return self._best(self._index(by).named(name, folders), name, folders, by, split)

    def beside(self, label_file: Path) -> Path:
        """The picture with the label file's stem, in its folder or in one that mirrors it."""
        between = label_file.parts[len(self.scope(label_file).parts) : -1]
        folders = [part for part in between if bare(part) not in LABEL_FOLDERS]
        split = split_in(between)
        found = [
            picture
            for picture in self._index(label_file).named(label_file.stem, folders)
            if not split or split_in(self.parts(picture)[:-1]) in (None, split)
        ]
        return self._best(found, label_file.stem, folders, label_file, split)

    def _index(self, file: Path) -> "_Index":
        scope = self.scope(file)
        if scope not in self._indexes:
            self._indexes[scope] = _Index(self._below.get(scope, []), len(scope.parts))
        return self._indexes[scope]

    def _best(
        self, found: list[Path], name: str, folders: list[str], by: Path, split: Split | None
    ) -> Path:
        def fit(picture: Path) -> tuple[int, ...]:
            own = self.parts(picture)[:-1]
            pairs = zip(reversed(own), reversed(folders), strict=False)
            return (
                name in (picture.name, picture.stem),
                len(list(takewhile(lambda pair: fold(pair[0]) == fold(pair[1]), pairs))),
                picture.parent == by.parent,
                split is not None and split_in(own) == split,
                any(bare(part) in _PICTURE_FOLDERS for part in own),
                -len(own),
            )

        if not found:
            raise MissingError(f"the picture {name!r} is not there")
        if len(found) == 1:
            return found[0]
        best, second, *_ = sorted(found, key=fit, reverse=True)
        if fit(best) == fit(second):
            self.contested.update(found)
            raise PictureError(f"{name!r} could mean {best} or {second}")
        return best


class _Index:
    """Pictures by name and by stem, then by the folders that they lie in."""

    def __init__(self, pictures: Iterable[Path], depth: int) -> None:
        self._depth = depth
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._within: dict[str, dict[str, list[Path]]] = {}
        parents = set()
        for picture in pictures:
            parents.add(picture.parts[depth:-1])
            for key in {fold(picture.name), fold(picture.stem)}:
                self._named[key].append(picture)
        self._folders = {fold(parts[-1]) for parts in parents if parts} - _PICTURE_FOLDERS
        # A date looks like the prefix too, and then belongs to the name.
        self._has_prefixes = any(map(_UPLOAD.match, self._named))

    def named(self, name: str, folders: Sequence[str]) -> list[Path]:
        key = fold(name) if self._has_prefixes else _UPLOAD.sub("", fold(name))
        stem, dot, suffix = key.rpartition(".")
        if key not in self._named and dot + suffix in SUFFIXES:
            key = stem  # It was converted after it was labelled.
        found = self._named.get(key, [])
        if not folders or fold(folders[-1]) not in self._folders:
            return found
        # If north/1.jpg is gone, south/1.jpg must not get its label.
        if key not in self._within:
            self._within[key] = defaultdict(list)
            for picture in found:
                for part in set(map(fold, picture.parts[self._depth : -1])):
                    self._within[key][part].append(picture)
        return self._within[key].get(fold(folders[-1]), [])


def fold(name: str) -> str:
    """Windows ignores letter case in names, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(4096)
def split_in(folders: tuple[str, ...]) -> Split | None:
    return next(filter(None, map(split_of_folder, reversed(folders))), None)


@lru_cache(4096)
def is_fitting(folder: str) -> bool:
    """Whether the folder is part of a layout, and so names no site."""
    return bare(folder) in _PICTURE_FOLDERS | LABEL_FOLDERS or bool(split_of_folder(folder))
