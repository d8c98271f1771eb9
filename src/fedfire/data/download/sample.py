"""Rebuilding the corpus that fedfire is measured on from its public sources."""

import csv
import hashlib
import io
import lzma
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from fedfire.data.decoding import decode
from fedfire.data.download.host import DownloadHost
from fedfire.data.download.rate_limit import MAX_AT_ONCE, HostError
from fedfire.data.download.repository import files_in_archive
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError
from fedfire.parallel import parallel_map
from fedfire.progress import track
from fedfire.storage.atomic import write_atomically

HOST = "https://raw.githubusercontent.com"
ARCHIVE_HOST = "https://github.com"
MANIFEST = "images.csv"
TERMS = """\
Most of these are web pictures whose photographers gave no known licence, whatever the repository
that holds them says. Use them to try and to evaluate fedfire. Do not pass them on or ship them.
  deepquest-web      DeepQuestAI's Fire-Smoke-Dataset. No licence stated.
  dfs-web            DFS, by Siyuan Wu, Xinrong Zhang, Ruqi Liu and Binhai Li. None stated.
  cctv-clips         The Roboflow project custom-thxhn/fire-wrpgm. CC BY 4.0.
  hpwren-towers      HPWREN's frames, labelled by AI For Mankind. Credit both. CC BY-NC-SA 4.0.
  deepfire-forest    A Kaggle set that matches Ali Khan and Bilal Hassan's. None stated.
  spaceapps-outdoor  The FIRE Dataset of Ahmed Saied and team, NASA Space Apps 2018. None stated.
  chimney-smoke      Collected in rekon/Smoke-semantic-segmentation. None stated."""

_SHORT_SIDE_PX, _WINDOW_PX = 256, (288, 216)
FEWEST_FOR_ARCHIVE = 150
"""Originals of one repository."""
_GIVE_UP_AFTER = 16
"""Failures in a repository of which no picture has ever come."""


@dataclass(frozen=True, slots=True)
class SampleRow:
    path: str
    site: str
    label: str
    split: str
    group: str
    source_repo: str
    source_commit: str
    source_path: str
    source_sha256: str
    source_bytes: str


def listed() -> list[SampleRow]:
    text = lzma.decompress(files(__package__).joinpath("sample.csv.xz").read_bytes()).decode()
    return [SampleRow(**row) for row in csv.DictReader(io.StringIO(text))]


def spread(rows: Sequence[SampleRow], most: int) -> list[SampleRow]:
    """Some rows, with each site, class and split in about its own share and none left out."""
    kinds = defaultdict(list)
    for row in rows:
        kinds[row.site, row.label, row.split].append(row)
    places = {row: at / len(kind) for kind in kinds.values() for at, row in enumerate(kind)}
    return sorted(rows, key=lambda row: (places[row], row.split != "train"))[:most]


def take_from_archives(rows: Sequence[SampleRow], folder: Path, host: DownloadHost) -> None:
    """Get what can be had in one request for each repository of which much is wanted."""
    repositories: dict[tuple[str, str], dict[str, list[SampleRow]]] = defaultdict(dict)
    for same in _lacking(rows, folder):
        repositories[same[0].source_repo, same[0].source_commit][same[0].source_path] = same

    def make(found: tuple[list[SampleRow], bytes]) -> None:
        same, content = found
        if hashlib.sha256(content).hexdigest() == same[0].source_sha256:
            with suppress(DataError):  # It is tried again alone, and named then.
                _make(same, content, folder)

    for (name, commit), wanted in repositories.items():
        if len(wanted) >= FEWEST_FOR_ARCHIVE:
            sizes = {path: int(same[0].source_bytes) for path, same in wanted.items()}
            files = files_in_archive(host, name, commit, sizes)
            made = parallel_map(make, ((wanted[path], content) for path, content in files))
            list(track(made, f"Pictures from {name}", len(wanted)))


def rebuild(rows: Sequence[SampleRow], folder: Path, host: DownloadHost) -> list[Skipped]:
    """Fetch the pictures that `folder` lacks one by one, and return those that could not be had."""
    proven = {row.source_repo for row in rows if (folder / row.path).is_file()}
    failures = Counter[str]()

    def attempt(same: list[SampleRow]) -> list[Skipped]:
        row, repository = same[0], same[0].source_repo
        try:
            if repository not in proven and failures[repository] >= _GIVE_UP_AFTER:
                raise DataError(
                    f"no file of {repository} could be fetched, so this one was not tried"
                )
            path = f"{repository}/{row.source_commit}/{quote(row.source_path)}"
            _make(same, host.read(path, row.source_sha256, int(row.source_bytes)), folder)
        except HostError:
            raise
        except DataError as error:
            failures[repository] += 1
            return [Skipped(folder / row.path, str(error)) for row in same]
        proven.add(repository)
        return []

    originals, pool = _lacking(rows, folder), ThreadPoolExecutor(MAX_AT_ONCE)
    try:
        attempts = track(pool.map(attempt, originals), "Pictures", len(originals))
        return [skip for failed in attempts for skip in failed]
    finally:
        host.limiter.stop(HostError("The download is over."))  # Ctrl-C must not sit out a pause.
        pool.shutdown(cancel_futures=True)


def write_manifest(rows: Sequence[SampleRow], folder: Path) -> int:
    """List the pictures that are there, and return their number."""
    held = [row for row in rows if (folder / row.path).is_file()]
    if held:
        write_atomically(folder / MANIFEST, b"".join(_lines(held)))
    return len(held)


def is_own(manifest: Path, rows: Sequence[SampleRow]) -> bool:
    """Whether writing the manifest again would lose nothing of the user's."""
    return set(manifest.read_bytes().splitlines(keepends=True)) <= set(_lines(rows))


def _lines(rows: Sequence[SampleRow]) -> list[bytes]:
    lines = [f"{r.path},{r.site},{r.label},{r.split},{r.group}\n".encode() for r in rows]
    return [b"path,site,label,split,group\n", *lines]


def _lacking(rows: Sequence[SampleRow], folder: Path) -> list[list[SampleRow]]:
    """By the original that they are cut from."""
    wanted = defaultdict(list)
    for row in rows:
        if not (folder / row.path).is_file():
            wanted[row.source_sha256].append(row)
    return list(wanted.values())


def _make(same: list[SampleRow], fetched: bytes, folder: Path) -> None:
    """The pictures that are cut from one original."""
    original = decode(fetched)
    for row in same:
        content = io.BytesIO()
        _reduced(original, row.path).save(content, "JPEG", quality=80)
        (folder / row.path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / row.path, content.getvalue())


def _reduced(image: Image.Image, path: str) -> Image.Image:
    if corner := re.search(r"-x(\d+)-y(\d+)\.jpg$", path):
        x, y = map(int, corner.groups())
        image = image.crop((x, y, x + _WINDOW_PX[0], y + _WINDOW_PX[1]))
    scale = min(1, _SHORT_SIDE_PX / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    return image.resize(size, Image.Resampling.LANCZOS)
