"""An index of a folder's files, which finds the picture that a label file names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from itertools import groupby
from pathlib import Path

from fedfire.data.clips import is_clip
from fedfire.data.decoding import SUFFIXES
from fedfire.data.folders import MAX_DEPTH, is_picture, walk
from fedfire.data.labels import Split, bare, fold, split_of_file, split_of_folder
from fedfire.data.layouts.documents import shown
from fedfire.data.layouts.same_names import SameNameIndex
from fedfire.data.layouts.segmentation import masks_among
from fedfire.data.pictures import Skipped
from fedfire.errors import PictureError

_PICTURE_FOLDERS = frozenset({"images", "image", "imgs", "img", "jpegimages", "pictures"})
LABEL_FOLDERS = frozenset(
    {"labels", "label", "annotations", "annotation", "xml", "xmls", "json", "jsons"}
)
_UPLOAD = re.compile(r"^[0-9a-f]{8}(-|__)")
"""What Label Studio puts before the name of an uploaded picture."""


class NoSuchPicture(PictureError):
    """No picture has the name that a label file gives."""


class FileTree:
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
            for file in files:
                kind = self.clips if is_clip(file) else self.others
                (self.pictures if kind is self.others and is_picture(file) else kind).append(file)
        masks = masks_among(self.pictures, root)
        self.masks = sorted(masks)
        self.pictures = [picture for picture in self.pictures if picture not in masks]
        for _, group in groupby(self.pictures, lambda picture: picture.parts[:-1]):
            found = list(group)
            for above in self.upwards(found[0].parent):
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

    def spoken_of_by(self, file: Path) -> list[Path]:
        return self._below.get(self.scope(file), [])

    def in_label_folder(self, file: Path) -> bool:
        return any(bare(part) in LABEL_FOLDERS for part in self.parts(file)[:-1])

    def at(self, written: str, by: Path) -> Path | None:
        """The picture at exactly that path from `by`, which may lie outside the tree."""
        with suppress(OSError, ValueError):
            inside = os.path.relpath(by.parent / written[:4096].replace("\\", "/"), self.root)
            picture = self.root / inside
            if inside.startswith(os.pardir):
                return picture if picture.is_file() and is_picture(picture) else None
            return picture if picture in self._all else None
        return None

    @cached_property
    def _all(self) -> set[Path]:
        return set(self.pictures)

    def listed(self, written: str, by: Path, split: Split | None = None) -> Path:
        """The picture that `by` names, by a path that may stem from another machine."""
        parts = written.strip().replace("\\", "/").rsplit("/", 2 * MAX_DEPTH)
        *folders, name = [part for part in parts if part] or [""]
        folders = [folder for folder in folders if folder not in (".", "..")]
        split = split or split_of_file(by.stem) or split_in(self.parts(by.parent))
        return self._best(self._index(by).named(name, folders), name, folders, by, split)

    def beside(self, label_file: Path) -> Path:
        """The picture with the label file's stem, in its folder or in one that mirrors it."""
        between = label_file.parts[len(self.scope(label_file).parts) : -1]
        folders = [part for part in between if bare(part) not in LABEL_FOLDERS]
        split = split_in(between)
        found = self._index(label_file).named(label_file.stem, folders)
        if split:
            found = found.having(split, lambda p: [self._split(p) in (None, split)], True)
        return self._best(found, label_file.stem, folders, label_file, split)

    def _index(self, file: Path) -> "_Index":
        scope = self.scope(file)
        if scope not in self._indexes:
            self._indexes[scope] = _Index(self.spoken_of_by(file), len(scope.parts))
        return self._indexes[scope]

    def _split(self, picture: Path) -> Split | None:
        return split_in(self.parts(picture)[:-1])

    def _best(
        self, found: SameNameIndex, name: str, folders: list[str], by: Path, split: Split | None
    ) -> Path:
        def folder_above(steps: int, picture: Path) -> Iterable[str]:
            return map(fold, self.parts(picture)[-steps - 1 : -steps])

        def among_pictures(picture: Path) -> list[bool]:
            return [any(bare(part) in _PICTURE_FOLDERS for part in self.parts(picture)[:-1])]

        if not found.pictures:
            raise NoSuchPicture(f"the picture {shown(name)} is not there")
        if len(found.pictures) == 1:
            return found.pictures[0]
        best = found.preferring("name", lambda picture: (picture.name, picture.stem), name)
        for steps, folder in enumerate(reversed(folders), 1):
            wider = best
            best = best.preferring(f"{steps} up", partial(folder_above, steps), fold(folder))
            if best is wider:
                break
        best = best.preferring("folder", lambda picture: [picture.parent], by.parent)
        if split:
            best = best.preferring("split", lambda picture: [self._split(picture)], split)
        fitting = best.preferring("among pictures", among_pictures, True).shallowest
        if len(fitting) > 1:
            if not found.is_contested:
                found.is_contested = True
                self.contested.update(found.pictures)
            raise PictureError(f"{shown(name)} could mean {fitting[0]} or {fitting[1]}")
        return fitting[0]


class _Index:
    """Pictures by name and by stem, then by the folders that they lie in."""

    def __init__(self, pictures: Iterable[Path], depth: int) -> None:
        self._depth = depth
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._shared: dict[str, SameNameIndex] = {}
        parents = set()
        for picture in pictures:
            parents.add(picture.parts[depth:-1])
            for key in {fold(picture.name), fold(picture.stem)}:
                self._named[key].append(picture)
        self._folders = {fold(parts[-1]) for parts in parents if parts} - _PICTURE_FOLDERS
        # A date looks like the prefix too, and then belongs to the name.
        self._has_prefixes = any(map(_UPLOAD.match, self._named))

    def named(self, name: str, folders: Sequence[str]) -> SameNameIndex:
        key = fold(name) if self._has_prefixes else _UPLOAD.sub("", fold(name))
        stem, dot, suffix = key.rpartition(".")
        if key not in self._named and dot + suffix in SUFFIXES:
            key = stem  # It was converted after it was labelled.
        found = self._shared.get(key) or SameNameIndex(self._named.get(key, []))
        if len(found.pictures) > 1:
            self._shared[key] = found
        if not folders or fold(folders[-1]) not in self._folders:
            return found
        # If north/1.jpg is gone, south/1.jpg must not get its label.
        return found.having("within", self._folders_of, fold(folders[-1]))

    def _folders_of(self, picture: Path) -> Iterable[str]:
        return map(fold, picture.parts[self._depth : -1])


@lru_cache(4096)
def split_in(folders: tuple[str, ...]) -> Split | None:
    return next(filter(None, map(split_of_folder, reversed(folders))), None)


@lru_cache(4096)
def is_fitting(folder: str) -> bool:
    """Whether the folder is part of a layout, and so names no site."""
    return bare(folder) in _PICTURE_FOLDERS | LABEL_FOLDERS or bool(split_of_folder(folder))
