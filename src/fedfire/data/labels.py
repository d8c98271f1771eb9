"""The classes and splits, and the ways in which people spell them."""

import re
import unicodedata
from typing import Literal

Label = Literal["fire", "smoke", "neutral"]
Split = Literal["train", "val", "test"]

CLASSES: tuple[Label, ...] = ("fire", "smoke", "neutral")
SPLITS: tuple[Split, ...] = ("train", "val", "test")
NEUTRAL = CLASSES.index("neutral")

_CLASS_SPELLINGS: dict[Label, str] = {
    "fire": "fire fires flame flames fireandsmoke smokeandfire 火 火焰 火灾",
    "smoke": "smoke smokes 烟 烟雾",
    "neutral": "neutral neutrals nofire nonfire notfire normal default 正常",
}
_SPLIT_SPELLINGS: dict[Split, str] = {
    "train": "train training",
    "val": "val valid validation dev",
    "test": "test testing",
}
_LABELS = {word: label for label, words in _CLASS_SPELLINGS.items() for word in words.split()}
_SPLITS = {word: split for split, words in _SPLIT_SPELLINGS.items() for word in words.split()}


def bare(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def label_named(name: str) -> Label | None:
    return _LABELS.get(_stem(name))


def split_named(name: str) -> Split | None:
    return _SPLITS.get(_stem(name))


def _stem(name: str) -> str:
    return re.sub("(images|imgs|pictures|photos|dataset|data|set)$", "", bare(name))
