"""What the rest of fedfire knows of a labelled picture."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedfire.data.boxes import Box
from fedfire.data.labels import Label, Split


@dataclass(frozen=True, slots=True)
class ListedPicture:
    """A picture as a layout lists it. None stands for what the layout does not say."""

    path: Path
    label: Label
    site: str | None
    split: Split | None
    group: str | None
    boxes: tuple[Box, ...] = ()
    onset_s: float = 0.0
    """Of a clip: its label holds from here on."""
    always_trains: bool = False
    """It is never held out, even if the data names no validation or test pictures."""


@dataclass(frozen=True, slots=True)
class ClipFrame:
    """A moment of a clip, and the file in which its pixels are kept."""

    time_ms: int
    store: Path


@dataclass(frozen=True, slots=True)
class Picture:
    path: Path
    label: Label
    site: str
    split: Split
    group: str
    """Pictures of one group show one scene, such as the frames of a video."""
    digest: bytes
    """SHA-256 of the file or, for a frame, of its clip's digest and its time."""
    boxes: tuple[Box, ...] = ()
    frame: ClipFrame | None = None
    """Set if `path` is a clip."""


@dataclass(frozen=True, slots=True)
class Skipped:
    path: Path
    reason: str


@dataclass(frozen=True, slots=True)
class NameMapping:
    """What a name in the data was taken for."""

    name: str
    number: int | None
    """The number that stands for the name in the label files."""
    label: Label | Literal["skip"] | None
    files: int


@dataclass(frozen=True)
class SourceSummary:
    """How one DATA argument was understood."""

    source: Path
    layouts: list[str]
    meanings: list[NameMapping]


@dataclass(frozen=True)
class Listing:
    """What a layout found in one DATA argument."""

    entries: list[ListedPicture]
    skipped: list[Skipped]
    notes: list[str]
    reading: SourceSummary


def in_split(pictures: Iterable[Picture], split: Split) -> list[Picture]:
    return [picture for picture in pictures if picture.split == split]


def by_site(pictures: Iterable[Picture]) -> dict[str, list[Picture]]:
    """Each site's pictures, in an order that no file name or row order can change."""
    sites = defaultdict(list)
    for picture in sorted(pictures, key=lambda picture: picture.digest):
        sites[picture.site].append(picture)
    return dict(sorted(sites.items()))


def distinct(pictures: Iterable[Picture]) -> list[Picture]:
    """One of each set of identical files."""
    return list({picture.digest: picture for picture in pictures}.values())
