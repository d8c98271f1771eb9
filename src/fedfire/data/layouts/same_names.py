"""Choosing among pictures of one name, in a time that does not grow with their number."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from pathlib import Path

Trait = Callable[[Path], Iterable[Hashable]]
"""The values under which a picture is found."""


class SameNameIndex:
    """A thousand cameras may each have a 0001.jpg, so every way of dividing them is kept."""

    def __init__(self, pictures: list[Path]) -> None:
        self.pictures = pictures
        self.is_contested = False
        self._divided: dict[str, dict[Hashable, SameNameIndex]] = {}

    def having(self, kind: str, trait: Trait, value: Hashable) -> "SameNameIndex":
        """Those with that value. One `kind` must always come with the same `trait`."""
        if kind not in self._divided:
            groups = defaultdict(list)
            for picture in self.pictures:
                for own in set(trait(picture)):
                    groups[own].append(picture)
            self._divided[kind] = {own: SameNameIndex(group) for own, group in groups.items()}
        return self._divided[kind].get(value) or SameNameIndex([])

    def preferring(self, kind: str, trait: Trait, value: Hashable) -> "SameNameIndex":
        """Those with that value if there are any, or else all."""
        if len(self.pictures) < 2:
            return self
        chosen = self.having(kind, trait, value)
        return chosen if chosen.pictures else self

    @cached_property
    def shallowest(self) -> list[Path]:
        depth = min(len(picture.parts) for picture in self.pictures)
        return [picture for picture in self.pictures if len(picture.parts) == depth]
