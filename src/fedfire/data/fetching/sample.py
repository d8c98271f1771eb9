"""Rebuilding the corpus that fedfire is measured on from its public sources."""

import csv
import io
import lzma
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from fedfire.data.decoding import decode, read_bytes
from fedfire.data.fetching.fetch import UnreachableError, fetch
from fedfire.data.pictures import Skipped
from fedfire.errors import DataError
from fedfire.progress import track
from fedfire.storage.atomic import write_atomically

HOST = "https://raw.githubusercontent.com"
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
_AT_ONCE, _GIVE_UP_AFTER = 8, 8


@dataclass(frozen=True, slots=True)
class Row:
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


def listed() -> list[Row]:
    text = lzma.decompress(files(__package__).joinpath("sample.csv.xz").read_bytes()).decode()
    return [Row(**row) for row in csv.DictReader(io.StringIO(text))]


def spread(rows: Sequence[Row], most: int) -> list[Row]:
    """Some rows, with each site, class and split in about its own share and none left out."""
    kinds = defaultdict(list)
    for row in rows:
        kinds[row.site, row.label, row.split].append(row)
    places = {row: at / len(kind) for kind in kinds.values() for at, row in enumerate(kind)}
    return sorted(rows, key=lambda row: (places[row], row.split != "train"))[:most]


def rebuild(rows: Sequence[Row], folder: Path, host: str) -> list[Skipped]:
    """Fetch the pictures that `folder` lacks, and return those that could not be had."""
    wanted = defaultdict(list)
    for row in rows:
        if not (folder / row.path).is_file():
            wanted[row.source_sha256].append(row)
    failed: list[Skipped] = []
    silent = 0
    for same, error in track(
        _attempts(list(wanted.values()), folder, host), "Pictures", len(wanted)
    ):
        failed += [Skipped(folder / row.path, str(error)) for row in same if error]
        silent = silent + 1 if isinstance(error, UnreachableError) else 0
        if silent == _GIVE_UP_AFTER:
            raise DataError(f"Cannot go on: {error}. Check the connection, and run this again.")
    return failed


def write_manifest(rows: Sequence[Row], folder: Path) -> int:
    """List the pictures that are there, and return their number."""
    held = [row for row in rows if (folder / row.path).is_file()]
    if held:
        write_atomically(folder / MANIFEST, b"".join(_lines(held)))
    return len(held)


def is_own(manifest: Path, rows: Sequence[Row]) -> bool:
    """Whether writing the manifest again would lose nothing of the user's."""
    return set(manifest.read_bytes().splitlines(keepends=True)) <= set(_lines(rows))


def _lines(rows: Sequence[Row]) -> list[bytes]:
    lines = [f"{r.path},{r.site},{r.label},{r.split},{r.group}\n".encode() for r in rows]
    return [b"path,site,label,split,group\n", *lines]


def _attempts(
    originals: list[list[Row]], folder: Path, host: str
) -> Iterator[tuple[list[Row], DataError | None]]:
    def attempt(same: list[Row]) -> tuple[list[Row], DataError | None]:
        try:
            _make(same, folder, host)
        except DataError as error:
            return same, error
        return same, None

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield from pool.map(attempt, originals)
    finally:
        pool.shutdown(cancel_futures=True)


def _make(same: list[Row], folder: Path, host: str) -> None:
    """The pictures that are cut from one original."""
    row = same[0]
    url = f"{host}/{row.source_repo}/{row.source_commit}/{quote(row.source_path)}"
    with tempfile.TemporaryDirectory(prefix=".fetching-", dir=folder) as scratch:
        file = fetch(url, row.source_sha256, Path(scratch, "original"), int(row.source_bytes))
        original = decode(read_bytes(file))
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
