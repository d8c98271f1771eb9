"""Class folders: `[site/][split/]class/[group/]picture`."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from fedfire.data.decoding import SUFFIXES
from fedfire.data.labels import Label, label_named, split_named
from fedfire.data.pictures import Entry, Listing, Skipped
from fedfire.errors import DataError
from fedfire.progress import count, some

MAX_DEPTH = 32
MAX_LINKS = 128
_LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini"})


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` with its visible files. Links are followed, but not in a circle."""

    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    def visible(names: list[str]) -> list[str]:
        return sorted(n for n in names if not n.startswith(".") and n.lower() not in _LITTER)

    visits = Counter[Path]()
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        real = folder.resolve()
        above = folder.parents[: len(folder.relative_to(root).parts)]
        if visits[real] and any(parent.resolve() == real for parent in above):
            folders.clear()
            continue
        visits[real] += 1
        if visits[real] > MAX_LINKS:
            raise DataError(f"Over {MAX_LINKS} links in {root} lead to {real}. Remove some.")
        if len(folder.relative_to(root).parts) > MAX_DEPTH:
            raise DataError(f"{root} has folders over {MAX_DEPTH} deep. Name one further down.")
        folders[:] = visible(folders)
        yield folder, [folder / file for file in visible(files)]


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_folders(root: Path) -> Listing:
    entries: list[Entry] = []
    skipped: list[Skipped] = []
    class_folders = []
    for folder, files in walk(root):
        if folder != root and label_named(folder.name):
            class_folders.append(folder)
        pictures = [file for file in files if is_picture(file)]
        place = _place(root, folder) if files else None
        if place:
            entries += [replace(place, path=file) for file in pictures]
            others = (file for file in files if not is_picture(file))
            skipped += [
                Skipped(file, "its name does not end as a picture's does") for file in others
            ]
        elif pictures:
            held = count(len(pictures), "picture")
            skipped.append(Skipped(folder, f"its {held} lie in no fire, smoke or neutral folder"))
    if not entries:
        raise DataError(_nothing_found(root, skipped))
    filled = {
        parent
        for folder in {e.path.parent for e in entries}
        for parent in (folder, *folder.parents)
    }
    notes = [f"The class folder {f} holds no pictures." for f in class_folders if f not in filled]
    entries = _drop_lone_groups(_name_sites(entries))
    if groups := {(entry.site, entry.group) for entry in entries if entry.group}:
        notes.append(
            f"{count(len(groups), 'folder')} inside the class folders of {root} are each taken"
            " as one scene, and kept whole in one split."
        )
    return Listing(entries, skipped, notes)


def _place(root: Path, folder: Path) -> Entry | None:
    """What a folder's path says of the pictures in it."""
    parts = folder.relative_to(root).parts
    labels = {i: label for i, part in enumerate(parts) if (label := label_named(part))}
    splits = {i: split for i, part in enumerate(parts) if (split := split_named(part))}
    if not labels:
        return None
    for kind, found in (("class", labels), ("split", splits)):
        if len(set(found.values())) > 1:
            raise DataError(
                f"The path {folder} names more than one {kind}: {some(parts[i] for i in found)}."
                " Rename one of those folders, or pass the folder that holds the class folders."
            )
    at = min(labels)
    rest = {i: part for i, part in enumerate(parts) if i not in labels and i not in splits}
    return Entry(
        folder,
        labels[at],
        site="/".join(part for i, part in rest.items() if i < at),
        split=next(iter(splits.values()), None),
        group="/".join(part for i, part in rest.items() if i > at) or None,
    )


def _name_sites(entries: list[Entry]) -> list[Entry]:
    """Folders above the classes name sites, less the wrapping folders that all of them share."""
    paths = {entry.site: (entry.site or "").split("/") for entry in entries}
    levels = zip(*paths.values(), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [replace(e, site="/".join(paths[e.site][shared:]) or None) for e in entries]


def _drop_lone_groups(entries: list[Entry]) -> list[Entry]:
    """A folder that holds the whole of a class, such as fire/images, is no scene."""
    groups: dict[tuple[str | None, Label], set[str | None]] = defaultdict(set)
    for entry in entries:
        groups[entry.site, entry.label].add(entry.group)
    return [replace(e, group=None) if len(groups[e.site, e.label]) == 1 else e for e in entries]


def _nothing_found(root: Path, skipped: list[Skipped]) -> str:
    seen = f" Passed over: {some((str(s.path) for s in skipped), 3)}." if skipped else ""
    return (
        f"No labelled pictures in {root}.{seen} Put pictures in folders named fire, smoke and"
        " neutral and pass the folder above them, or pass a CSV manifest."
    )
