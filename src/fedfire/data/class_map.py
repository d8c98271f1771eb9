"""What a name means: what the user says with --class-map, or else its usual sense."""

import re
from functools import lru_cache
from typing import Literal

from fedfire.data.labels import LONGEST_NAME, Label, bare, label_named
from fedfire.errors import UsageError

Sense = Label | Literal["skip"]

_EXAMPLE = 'Write pairs such as "other=neutral,0=fire".'


class ClassMap:
    def __init__(self, text: str | None = None) -> None:
        self._senses: dict[str, Sense] = {}
        self._unmet: dict[str, str] = {}
        for pair in filter(str.strip, re.split("[,;，]", text or "")):
            name, _, word = (part.strip() for part in pair.rpartition("="))
            if not name:
                raise UsageError(
                    f"--class-map has {pair.strip()!r}, which is not of the form NAME=CLASS."
                    f" {_EXAMPLE}"
                )
            sense: Sense | None = "skip" if bare(word) == "skip" else label_named(word)
            if sense is None:
                raise UsageError(
                    f"--class-map cannot make {name!r} mean {word!r}. After = comes fire, smoke,"
                    f" neutral or skip. {_EXAMPLE}"
                )
            if self._senses.setdefault(_key(name), sense) != sense:
                raise UsageError(f"--class-map gives {name!r} two meanings. Remove one.")
            self._unmet[_key(name)] = name

    def __call__(self, name: str) -> Sense | None:
        if len(name) > LONGEST_NAME:
            return None
        if not self._senses:
            return _usual(name)
        self._unmet.pop(key := _key(name), None)
        return self._senses.get(key) or _usual(name)

    def usual(self, word: str) -> Label | None:
        """The class that a word usually names, unless the user gives it another meaning."""
        label = _usual(word)
        return label if self._senses.get(_key(word), label) == label else None

    @property
    def has_numbers(self) -> bool:
        return any(key.isdecimal() for key in self._senses)

    def unmet(self) -> list[str]:
        """The user's names that nothing has been called so far."""
        return list(self._unmet.values())


_usual = lru_cache(4096)(label_named)


@lru_cache(4096)
def _key(name: str) -> str:
    """Punctuation tells -1 from 1, and so counts in a number."""
    name = name.strip()
    if re.fullmatch(r"-?\d+(\.\d+)?", name):
        return re.sub(r"\.0+$", "", name)
    return bare(name) or name
