"""The classes and splits, and the ways in which people spell them."""

import re
import unicodedata
from typing import Literal

Label = Literal["fire", "smoke", "neutral"]
Split = Literal["train", "val", "test"]

CLASSES: tuple[Label, ...] = ("fire", "smoke", "neutral")
SPLITS: tuple[Split, ...] = ("train", "val", "test")
NEUTRAL = CLASSES.index("neutral")
LONGEST_NAME = 255
"""No file's name is longer. Longer text is left as it is, since normalising can be quadratic."""

_CLOSING_WORD = re.compile("(images|imgs|pictures|photos|dataset|data|set)$")
_PUNCTUATION = re.compile(r"[\W_]+")

_CLASS_SPELLINGS: dict[Label, str] = {
    "fire": (
        "fire fires flame flames fireandsmoke smokeandfire bothfireandsmoke fireonly"
        " 火 火焰 火灾 火災 明火 炎 불 화재 feu feuer fuego fogo fuoco огонь"
    ),
    "smoke": (
        "smoke smokes smokeonly 烟 烟雾 煙 煙霧 연기 fumée fumee rauch humo fumaça fumaca fumo дым"
    ),
    "neutral": (
        "neutral neutrals nofire nonfire notfire nosmoke nonsmoke nofirenosmoke neitherfirenorsmoke"
        " normal default background negative negatives 正常 无火 無火 정상"
    ),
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
    if len(name) > LONGEST_NAME:
        return name
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name).casefold())


def fold(name: str) -> str:
    """Windows ignores letter case in names, and macOS stores accents apart from their letters."""
    return name if len(name) > LONGEST_NAME else unicodedata.normalize("NFC", name).casefold()


def label_named(name: str) -> Label | None:
    return _LABELS.get(_stem(name))


def split_named(name: str) -> Split | None:
    return _SPLITS.get(_stem(name))


def split_of_folder(name: str) -> Split | None:
    """Also as annotation tools write it: train2017, obj_train_data."""
    return split_named(re.sub(r"^obj|20\d\d$", "", bare(name)))


def split_of_file(stem: str) -> Split | None:
    """The one split among the words of a name such as instances_val2017."""
    named = {_SPLITS.get(word) for word in re.findall("[a-z]+", stem.casefold())} - {None}
    return named.pop() if len(named) == 1 else None


def _stem(name: str) -> str:
    return _CLOSING_WORD.sub("", bare(name))
