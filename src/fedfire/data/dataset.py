"""DATA arguments in, labelled pictures out."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from fedfire.data.decoding import read_bytes
from fedfire.data.folders import read_folders
from fedfire.data.labels import Split, split_named
from fedfire.data.manifest import read_manifest
from fedfire.data.pictures import Listing, Picture, Skipped
from fedfire.data.splits import assign_split
from fedfire.errors import DataError, PictureError, UsageError
from fedfire.progress import count, track


@dataclass(frozen=True)
class Dataset:
    pictures: list[Picture]
    skipped: list[Skipped]
    notes: list[str]
    has_own_splits: bool


def load_dataset(sources: Sequence[Path]) -> Dataset:
    """Read and hash every picture. None is decoded, so a damaged one shows up only later."""
    if not sources:
        raise UsageError("No DATA was given. Name a folder of class folders or a CSV manifest.")
    if len({split_named(source.stem) for source in sources} - {None}) > 1:
        raise UsageError(
            "Each DATA is taken as a site, but these are named as splits. Pass the folder above"
            " them, or one manifest with a split column."
        )
    pictures: list[Picture] = []
    skipped: list[Skipped] = []
    notes: list[str] = []
    listings = [_list(source) for source in sources]
    for source, name, listing in zip(sources, _site_names(sources), listings, strict=True):
        read, unread = _read(listing, name)
        if not read:
            raise DataError(
                f"None of the pictures of {source} can be read. The first is {unread[0].path}:"
                f" {unread[0].reason}. A manifest's paths start from the manifest's own folder."
            )
        pictures += read
        skipped += listing.skipped + unread
        notes += listing.notes
    pictures, disputed = _without_disputed(pictures)
    given = any(entry.split for listing in listings for entry in listing.entries)
    return Dataset(pictures, skipped + disputed, notes + _leaks(pictures), given)


def fingerprint(pictures: Iterable[Picture]) -> str:
    """Changes with anything that could change a model, and not when the files move."""
    rows = sorted(
        ascii((p.digest, p.label, p.site, p.split, p.group, *sorted(map(astuple, p.boxes))))
        for p in pictures
    )
    return hashlib.sha256("".join(rows).encode()).hexdigest()


def _list(source: Path) -> Listing:
    if source.is_dir():
        return read_folders(source)
    if source.is_file():
        return read_manifest(source)
    raise DataError(f"There is no folder or manifest at {source}. Check the path.")


def _site_names(sources: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell the sources apart."""
    paths = [source.resolve() for source in sources]
    if len(set(paths)) < len(paths):
        raise UsageError("The same DATA is given twice. To split one into sites, use --sites.")
    names = [path.stem if path.is_file() else path.name for path in paths]
    depth = 1
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.parts[-depth:]) for path in paths]
    return names


def _read(listing: Listing, default_site: str) -> tuple[list[Picture], list[Skipped]]:
    provided: set[Split] = {entry.split for entry in listing.entries if entry.split}
    sites_with_splits = {entry.site for entry in listing.entries if entry.split}
    pictures, unread = [], []
    for entry in track(listing.entries, "Reading pictures", len(listing.entries)):
        try:
            digest = hashlib.sha256(read_bytes(entry.path)).digest()
        except PictureError as error:
            unread.append(Skipped(entry.path, str(error)))
            continue
        group = (entry.group or digest.hex()).casefold()
        split = assign_split(
            group, entry.split, provided if entry.site in sites_with_splits else ()
        )
        # A folder's name need not be valid Unicode, but a site's name goes into JSON.
        site = (entry.site or default_site).encode(errors="replace").decode()
        pictures.append(Picture(entry.path, entry.label, site, split, group, digest, entry.boxes))
    return pictures, unread


def _without_disputed(pictures: list[Picture]) -> tuple[list[Picture], list[Skipped]]:
    labels = defaultdict(set)
    for picture in pictures:
        labels[picture.digest].add(picture.label)
    disputed = [
        Skipped(p.path, f"copies of it are labelled {' and '.join(sorted(labels[p.digest]))}")
        for p in pictures
        if len(labels[p.digest]) > 1
    ]
    return [p for p in pictures if len(labels[p.digest]) == 1], disputed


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
        f"Scores will flatter the model: the training split has a copy or the same group as"
        f" {count(len(leaked), 'held-out picture')}."
    ]
