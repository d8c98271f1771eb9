"""Names of sites and groups that were typed in more than one way."""

import re
from collections.abc import Collection, Iterator, Mapping

from fedfire.data.labels import bare, fold

_STRAY = " .,;:!?'\"`/\\。，；、"
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_MIN_LETTERS, _MAX_LETTERS = 4, 40
_TIMES_AS_MANY = 5


def respellings(names: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The usual spelling of each name that differs from it in letter case, and of each that
    differs in spacing or by a stray mark at either end."""
    tidied = {name: tidy for name in names if (tidy := _tidy(name)) != name}
    usual: dict[str, str] = {}
    for name in [*(name for name in names if name not in tidied), *tidied]:
        usual.setdefault(fold(tidied.get(name, name)), name)
    cased: dict[str, str] = {}
    slips: dict[str, str] = {}
    for name in names:
        if (meant := usual[fold(tidied.get(name, name))]) != name:
            (cased if fold(meant) == fold(name) else slips)[name] = meant
    return cased, slips


def look_alikes(pictures: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pairs of sites that may be one, given each one's number of pictures. The rarer comes first.

    They differ in punctuation, or by one slip in a word where one site is far smaller.
    """
    commonest: dict[str, str] = {}
    near: dict[str, str] = {}
    pairs = []
    for name in sorted(pictures, key=lambda name: (-pictures[name], name)):
        same = commonest.setdefault(_without_punctuation(name), name)
        others = {near.setdefault(form, name) for form in _with_one_slip(fold(name))}
        larger = [other for other in others if pictures[other] >= _TIMES_AS_MANY * pictures[name]]
        if same != name or larger:
            pairs.append((name, same if same != name else min(larger)))
    return pairs


def _tidy(name: str) -> str:
    return " ".join(_INVISIBLE.sub("", name).split()).strip(_STRAY) or name


def _without_punctuation(name: str) -> str:
    """Except between digits, where it tells 1.11 from 11.1."""
    return ".".join(map(bare, re.split(r"(?<=\d)[\W_]+(?=\d)", name)))


def _with_one_slip(name: str) -> Iterator[str]:
    """Two names share one of these if a letter was added, changed, or swapped with the next."""
    if len(name) > _MAX_LETTERS:
        return
    for word in re.finditer(rf"[^\W\d_]{{{_MIN_LETTERS},}}", name):
        for at in range(*word.span()):
            yield f"{name[:at]}*{name[at + 1 :]}"
            yield f"{name[:at]}*{name[at:]}"
            yield f"{name[:at]}{sorted(name[at : at + 2])}{name[at + 2 :]}"
        yield f"{name[: word.end()]}*{name[word.end() :]}"
