"""What fedfire understands of DATA, before anything is trained on it."""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedfire.data.contact_sheet import draw_sheet
from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.duplicates import SIGNATURE_BYTES, duplicates_among, signature_of
from fedfire.data.labels import CLASSES, SPLITS, Label, Split
from fedfire.data.pictures import NameMapping, Picture, Skipped, distinct
from fedfire.errors import DataError, PictureError, UsageError
from fedfire.parallel import parallel_map
from fedfire.progress import track
from fedfire.storage.atomic import PRIVATE, write_atomically

_SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


@dataclass(frozen=True)
class InspectedSource:
    path: str
    layouts: list[str]
    mapping: list[NameMapping]


@dataclass(frozen=True)
class SkippedFile:
    path: str
    reason: str


@dataclass(frozen=True)
class DuplicateSet:
    paths: list[str]
    identical: bool
    labels: list[Label]
    splits: list[Split]
    sites: list[str]


@dataclass(frozen=True)
class Inspection:
    """The fields are the keys of `fedfire inspect --json`."""

    pictures: int
    classes: dict[Label, int]
    sites: dict[str, int]
    splits: dict[Split, int]
    counts: dict[str, dict[Split, dict[Label, int]]]
    groups: int
    boxes: dict[Label, int]
    clips: int
    frames: int
    has_own_splits: bool
    sources: list[InspectedSource]
    skipped: list[SkippedFile]
    duplicates: list[DuplicateSet]
    notes: list[str]


def inspect(
    sources: Sequence[Path],
    class_map: str | None = None,
    sheet: Path | None = None,
    further_notes: Callable[[Sequence[Picture]], list[str]] = lambda pictures: [],
) -> Inspection:
    """Unlike loading, this decodes every picture, and so finds the damaged ones too."""
    if sheet and sheet.suffix.lower() not in _SHEET_FORMATS:
        raise UsageError(f"--sheet cannot be {sheet}. Name a .png, .jpg or .webp file.")
    dataset = load_dataset(sources, class_map)
    if sheet and any(sheet.name == p.path.name and _same(sheet, p.path) for p in dataset.pictures):
        raise UsageError(f"--sheet would overwrite {sheet}, which is one of the pictures.")
    seen, looks, damaged = _signatures([*dataset.pictures, *dataset.disputed])
    disputed = {picture.digest for picture in dataset.disputed}
    pictures = [picture for picture in seen if picture.digest not in disputed]
    skipped = list(dict.fromkeys([*dataset.skipped, *damaged]))
    if not pictures:
        raise DataError(
            f"No picture can be used. The last is {skipped[-1].path}: {skipped[-1].reason}."
        )
    if sheet:
        _save_sheet(pictures, sheet)
    counts = Counter((p.site, p.split, p.label) for p in pictures)
    sites = dict(sorted(Counter(p.site for p in pictures).items()))
    boxes = Counter(box.label for p in pictures for box in p.boxes)
    return Inspection(
        pictures=len(pictures),
        classes={label: sum(p.label == label for p in pictures) for label in CLASSES},
        sites=sites,
        splits={split: sum(p.split == split for p in pictures) for split in SPLITS},
        counts={
            site: {split: {c: counts[site, split, c] for c in CLASSES} for split in SPLITS}
            for site in sites
        },
        groups=len({(p.site, p.group) for p in pictures}),
        boxes={label: boxes[label] for label in CLASSES if label != "neutral"},
        clips=len({p.path for p in pictures if p.frame}),
        frames=sum(p.frame is not None for p in pictures),
        has_own_splits=dataset.has_own_splits,
        sources=[InspectedSource(str(r.source), r.layouts, r.meanings) for r in dataset.readings],
        skipped=[SkippedFile(str(skip.path), skip.reason) for skip in skipped],
        duplicates=_duplicates(seen, looks),
        notes=dataset.notes + further_notes(pictures),
    )


def _same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


def _signatures(pictures: list[Picture]) -> tuple[list[Picture], NDArray[np.uint8], list[Skipped]]:
    def look(picture: Picture) -> NDArray[np.uint8] | Skipped:
        try:
            return signature_of(open_picture(picture))
        except PictureError as error:
            return Skipped(picture.path, str(error))

    unlike = distinct(pictures)
    looks = np.empty((len(pictures), SIGNATURE_BYTES), np.uint8)
    rows: dict[bytes, int] = {}
    reasons: dict[bytes, str] = {}
    results = track(parallel_map(look, unlike), "Checking", len(unlike))
    for result, picture in zip(results, unlike, strict=True):
        if isinstance(result, Skipped):
            reasons[picture.digest] = result.reason
        else:
            looks[rows.setdefault(picture.digest, len(rows))] = result
    seen = [picture for picture in pictures if picture.digest in rows]
    # A picture's row is never before that of its first copy, so going backwards overwrites none.
    for at in reversed(range(len(seen))):
        looks[at] = looks[rows[seen[at].digest]]
    damaged = [Skipped(p.path, reasons[p.digest]) for p in pictures if p.digest in reasons]
    return seen, looks[: len(seen)], damaged


def _duplicates(pictures: list[Picture], looks: NDArray[np.uint8]) -> list[DuplicateSet]:
    """The harmful ones first. Look-alikes in one group and class are what a group is for."""
    found = []
    for rows in duplicates_among(looks):
        held = [pictures[row] for row in rows]
        digests = {p.digest for p in held}
        if len(digests) < len(held) or len({(p.site, p.group, p.label, p.split) for p in held}) > 1:
            found.append(
                DuplicateSet(
                    paths=list(dict.fromkeys(str(p.path) for p in held)),
                    identical=len(digests) == 1,
                    labels=[label for label in CLASSES if any(p.label == label for p in held)],
                    splits=[split for split in SPLITS if any(p.split == split for p in held)],
                    sites=sorted({p.site for p in held}),
                )
            )
    # Two copies of a clip would otherwise be named once for each frame.
    once = {(*copies.paths, *copies.labels): copies for copies in found}
    return sorted(once.values(), key=lambda c: (-len(c.labels), -len(c.splits), c.paths))


def _save_sheet(pictures: list[Picture], file: Path) -> None:
    content = io.BytesIO()
    draw_sheet(pictures).save(content, _SHEET_FORMATS[file.suffix.lower()], quality=90)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content.getvalue(), PRIVATE)
