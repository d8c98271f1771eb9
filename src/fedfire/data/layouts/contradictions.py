"""Warning of label files that contradict the names of their pictures or folders."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from fedfire.data.class_map import ClassMap
from fedfire.data.labels import CLASSES, Label, bare, split_named
from fedfire.data.pictures import ListedPicture
from fedfire.progress import count, some

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_a-zA-Z]+")
_COPY = re.compile(r"\.rf\.[0-9a-zA-Z]{16,}$")
_FILLERS = {"img", "image", "images", "pic", "photo", "copy", "jpg", "jpeg", "png"}
_NEGATIONS = {"no", "non", "not", "without", "neither", "nor"}
_NEGATED = re.compile("(?:no|non|not)(fire|flame|smoke)s?")
_WHOLE_FRAME = 0.95
_FOLDERS_UP = 3

_Said = tuple[Label | None, frozenset[Label]]
"""The class that a name gives, if any, and the labels that it rules out."""
_NOTHING: _Said = None, frozenset()


def contradictions(source: Path, entries: Sequence[ListedPicture], sense: ClassMap) -> list[str]:
    """Warnings. The labels are kept, since a name is the weaker witness."""
    root = str(source if source.is_dir() else source.parent)

    @lru_cache(4096)
    def by_words(words: tuple[str, ...]) -> _Said:
        return _said_by(words, sense)

    def by_name(entry: ListedPicture) -> _Said:
        return by_words(tuple(_WORD.findall(_COPY.sub("", entry.path.stem)[-80:])))

    @lru_cache(4096)
    def by_folders(folder: str) -> _Said:
        below = folder.removeprefix(root + os.sep) * (folder != root)
        for name in reversed(below.rsplit(os.sep, _FOLDERS_UP)[-_FOLDERS_UP:]):
            if _names_a_class(name, sense):
                return by_words(tuple(_WORD.findall(name)))
        return _NOTHING

    named = _contradicted(entries, by_name)
    filed = _contradicted(entries, lambda entry: by_folders(os.path.split(entry.path)[0]))
    return [
        _warning(source, wrong, what)
        for found, what in ((named, "file name"), (filed, "folder"))
        for label in CLASSES
        if (wrong := [entry for entry in found if entry.label == label])
    ]


def _names_a_class(folder: str, sense: ClassMap) -> bool:
    """CVAT's `default` and a wrapper such as fire_dataset name the set."""
    name = bare(folder)
    return bool(sense.usual(folder)) and name != "default" and not name.endswith(("set", "data"))


def _said_by(written: Sequence[str], sense: ClassMap) -> _Said:
    words = [word.casefold() for word in written]
    denied: set[str | None] = set()
    for before, word in zip(["", *words], words, strict=False):
        if joined := _NEGATED.fullmatch(word):
            denied.add(sense.usual(joined[1]))
        elif before in _NEGATIONS:
            denied.add(sense.usual(word))
    if ruled_out := frozenset(label for label in CLASSES[:2] if label in denied):
        return "neutral", ruled_out
    # Only the last word names what is shown: a fire_truck is no fire, and a forest_fire is one.
    telling = [word for word in words if word not in _FILLERS and not split_named(word)]
    label = sense.usual(telling[-1]) if telling and telling[-1] != "default" else None
    if label == "neutral":
        is_plain = len(telling) == 1 or telling[-1] == "neutral"
        graver = CLASSES[:2] if telling[-1] == "neutral" else CLASSES[:1]
        return ("neutral", frozenset(graver)) if is_plain else _NOTHING
    # A fire's pictures may show only its smoke, and those of smoke a flame too.
    return (label, frozenset({"neutral"})) if label else _NOTHING


def _contradicted(
    entries: Sequence[ListedPicture], said_of: Callable[[ListedPicture], _Said]
) -> list[ListedPicture]:
    sites: dict[str | None, dict[tuple[_Said, Label], list[ListedPicture]]] = defaultdict(dict)
    for entry in entries:
        sites[entry.site].setdefault((said_of(entry), entry.label), []).append(entry)
    return [entry for kinds in sites.values() for entry in _contradicted_at_site(kinds)]


def _contradicted_at_site(
    kinds: dict[tuple[_Said, Label], list[ListedPicture]],
) -> list[ListedPicture]:
    def most(labels: Sequence[Label], name: Label) -> bool:
        """Whether most of the pictures with those labels have that name."""
        held = [(said[0], len(own)) for (said, label), own in kinds.items() if label in labels]
        return 2 * sum(n for said, n in held if said == name) > sum(n for _, n in held)

    labels = {label for _, label in kinds}
    names = {said[0] for said, _ in kinds}
    is_swapped = most(["fire"], "smoke") and most(["smoke"], "fire")
    wrong = []
    for ((name, ruled_out), label), entries in kinds.items():
        if name in ("fire", "smoke") and label == "neutral":
            # Where every picture is a fire_0001, the word names the set.
            names_the_set = most(["neutral"], name) and most(CLASSES[:2], name)
            # Sets that know only fire and no fire put smoke with either.
            is_unused = name == "smoke" and "smoke" not in labels and "fire" in labels
            if not is_unused and not (names_the_set and "neutral" not in names):
                wrong += entries
        elif label in ruled_out or (is_swapped and {name, label} == {"fire", "smoke"}):
            wrong += entries
    return wrong


def _warning(source: Path, wrong: list[ListedPicture], what: str) -> str:
    whole = sum(
        any((box.x1 - box.x0) * (box.y1 - box.y0) >= _WHOLE_FRAME for box in entry.boxes[:8])
        for entry in wrong
    )
    boxes = (
        f" A box round the whole frame gives the label to {whole:,} of them, as when a set sorted"
        " by class is turned into boxes."
    )
    return (
        f"The {what} contradicts the label {wrong[0].label} of {count(len(wrong), 'picture')} in"
        f" {source}: {some((str(entry.path) for entry in wrong), 3)}.{boxes * bool(whole)} The"
        " labels are used as they are, so look at the pictures and mend whichever is wrong."
    )
