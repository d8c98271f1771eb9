"""DATA arguments in, labelled pictures out."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path

from fedfire.data.class_map import ClassMap
from fedfire.data.clips import frame_digest, frames_of, is_clip
from fedfire.data.decoding import read_bytes
from fedfire.data.frame_store import forget_lost_clips
from fedfire.data.labels import Label, Split, bare, split_named
from fedfire.data.layouts.recognition import read_source
from fedfire.data.pictures import ClipFrame, ListedPicture, Listing, Picture, Skipped, SourceSummary
from fedfire.data.spellings import look_alikes
from fedfire.data.splits import assign_split
from fedfire.errors import DataError, PictureError, UsageError
from fedfire.parallel import parallel_map
from fedfire.progress import count, some, track

_SAY_NOTHING = frozenset({"data", "dataset", "annotations", "annotationscoco", "result", "classes"})

_Content = tuple[bytes, Sequence[ClipFrame | None]] | Skipped


@dataclass(frozen=True)
class Dataset:
    pictures: list[Picture]
    skipped: list[Skipped]
    notes: list[str]
    has_own_splits: bool
    readings: Sequence[SourceSummary] = ()
    disputed: Sequence[Picture] = ()
    """Identical files with different labels. They are among the skipped."""


def load_dataset(sources: Sequence[Path], class_map: str | None = None) -> Dataset:
    """Read and hash every picture. None is decoded, so a damaged one shows up only later."""
    if not sources:
        raise UsageError("No DATA was given. Name a folder of labelled pictures or a CSV manifest.")
    if len({split_named(_name(source)) for source in sources} - {None}) > 1:
        raise UsageError(
            "Each DATA is taken as a site, but these are named as splits. Pass the folder above"
            " them, or one manifest with a split column."
        )
    sense = ClassMap(class_map)
    pictures: list[Picture] = []
    skipped: list[Skipped] = []
    notes: list[str] = []
    listings = [read_source(source, sense) for source in sources]
    for source, name, listing in zip(sources, _site_names(sources), listings, strict=True):
        read, unread = _read(listing, name)
        if not read:
            hint = " A manifest's paths start from the manifest's own folder." * source.is_file()
            raise DataError(
                f"None of the pictures of {source} can be read. The first is {unread[0].path}:"
                f" {unread[0].reason}.{hint}"
            )
        pictures += read
        skipped += listing.skipped + unread
        notes += listing.notes
    forget_lost_clips()
    if unmet := sense.unmet():
        notes.append(
            f"--class-map had no effect for {some(map(repr, unmet))}: no class has that name."
            " A number counts only where no file names the classes."
        )
    pictures, disputed, reasons = _without_disputed(pictures)
    given = any(e.split or e.always_trains for listing in listings for e in listing.entries)
    readings = [listing.reading for listing in listings]
    notes += _alike_sites(pictures) + _leaks(pictures)
    return Dataset(pictures, skipped + reasons, notes, given, readings, disputed)


def fingerprint(pictures: Iterable[Picture]) -> str:
    """Changes with anything that could change a model, and not when the files move."""
    rows = sorted(
        ascii((p.digest, p.label, p.site, p.split, p.group, *sorted(map(astuple, p.boxes))))
        for p in pictures
    )
    return hashlib.sha256("".join(rows).encode()).hexdigest()


def _name(source: Path) -> str:
    if not source.is_file():
        return source.resolve().name
    says_nothing = bare(source.stem) in _SAY_NOTHING
    return (source.resolve().parent.name if says_nothing else "") or source.stem


def _site_names(sources: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell the sources apart."""
    paths = [source.resolve() for source in sources]
    if len(set(paths)) < len(paths):
        raise UsageError("The same DATA is given twice. To split one into sites, use --sites.")
    names = [_name(path) for path in paths]
    depth = 1
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.parts[-depth:]) for path in paths]
    return names


def _read(listing: Listing, default_site: str) -> tuple[list[Picture], list[Skipped]]:
    provided: set[Split] = {entry.split for entry in listing.entries if entry.split}
    sites_with_splits = {entry.site for entry in listing.entries if entry.split}
    pictures, unread = [], []
    clips = [entry for entry in listing.entries if is_clip(entry.path)]
    sampled = list(track(parallel_map(_sample, clips), "Sampling clips", len(clips)))[::-1]
    hashed = lru_cache(2**16)(_hash)  # Many sites may list one picture.
    for entry in track(listing.entries, "Reading pictures", len(listing.entries)):
        content = sampled.pop() if clips and is_clip(entry.path) else hashed(entry.path)
        if isinstance(content, Skipped):
            unread.append(content)
            continue
        digest, frames = content
        group = (entry.group or digest.hex()).casefold()
        named = provided if entry.site in sites_with_splits else ()
        split = "train" if entry.always_trains else assign_split(group, entry.split, named)
        # A folder's name need not be valid Unicode, but a site's name goes into JSON.
        site = (entry.site or default_site).encode(errors="replace").decode()
        for frame in frames:
            own = frame_digest(digest, frame) if frame else digest
            picture = Picture(entry.path, entry.label, site, split, group, own, entry.boxes, frame)
            pictures.append(picture)
    return pictures, unread


def _hash(path: Path) -> _Content:
    try:
        return hashlib.sha256(read_bytes(path)).digest(), [None]
    except PictureError as error:
        return Skipped(path, str(error))


def _sample(entry: ListedPicture) -> _Content:
    try:
        digest, frames = frames_of(entry.path)
    except PictureError as error:
        return Skipped(entry.path, str(error))
    if frames := [frame for frame in frames if frame.time_ms >= 1000 * entry.onset_s]:
        return digest, frames
    return Skipped(entry.path, "no frame after its onset differs from those before")


def _without_disputed(
    pictures: list[Picture],
) -> tuple[list[Picture], list[Picture], list[Skipped]]:
    first = {picture.digest: picture.label for picture in pictures}
    labels: dict[bytes, set[Label]] = defaultdict(set)
    for picture in pictures:
        if picture.label != first[picture.digest]:
            labels[picture.digest] |= {picture.label, first[picture.digest]}
    disputed = [picture for picture in pictures if picture.digest in labels]
    reasons = dict.fromkeys(
        Skipped(p.path, f"copies of it are labelled {' and '.join(sorted(labels[p.digest]))}")
        for p in disputed
    )
    return [p for p in pictures if p.digest not in labels], disputed, list(reasons)


def _alike_sites(pictures: list[Picture]) -> list[str]:
    if not (pairs := look_alikes(Counter(picture.site for picture in pictures))):
        return []
    return [
        f"Sites with nearly the same name are kept apart:"
        f" {some((f'{one!r:.80} and {other!r:.80}' for one, other in pairs), 3)}. If two are one"
        " site, spell its name in one way."
    ]


def _leaks(pictures: list[Picture]) -> list[str]:
    training = [picture for picture in pictures if picture.split == "train"]
    digests, groups = {p.digest for p in training}, {(p.site, p.group) for p in training}
    leaked = [
        p
        for p in pictures
        if p.split != "train" and (p.digest in digests or (p.site, p.group) in groups)
    ]
    if not leaked:
        return []
    return [
        "The scores will be too good, since the training pictures include a copy, or the same"
        f" scene, of {count(len(leaked), 'held-out picture')}."
    ]
