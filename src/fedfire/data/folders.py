"""Going through a folder's files."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from fedfire.data.decoding import SUFFIXES, starts_as_picture
from fedfire.errors import DataError

MAX_DEPTH = 32
MAX_LINKS = 128
_LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_TEXT = frozenset({".txt", ".xml", ".json", ".csv", ".yaml", ".yml"})


def walk(
    root: Path, on_circle: Callable[[Path], None] = lambda link: None
) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder under `root` with its visible files. Links are followed, but not in a circle."""

    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    def visible(names: list[str]) -> list[str]:
        return sorted(n for n in names if not n.startswith(".") and n.lower() not in _LITTER)

    visits = Counter[Path]()
    trail: list[Path] = []  # Where the folders above this one really are.
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        del trail[len(folder.parts) - len(root.parts) :]
        real = folder.resolve()
        if any(above.parts[: len(real.parts)] == real.parts for above in trail):
            on_circle(folder)
            folders.clear()
            continue
        visits[real] += 1
        if visits[real] > MAX_LINKS:
            raise DataError(f"Over {MAX_LINKS} links in {root} lead to {real}. Remove some.")
        if len(trail) > MAX_DEPTH:
            raise DataError(f"{root} has folders over {MAX_DEPTH} deep. Name one further down.")
        trail.append(real)
        folders[:] = visible(folders)
        yield folder, [folder / file for file in visible(files)]


def is_picture(path: Path) -> bool:
    """By its name or, where that says nothing, by its first bytes."""
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (suffix not in _TEXT and starts_as_picture(path))
