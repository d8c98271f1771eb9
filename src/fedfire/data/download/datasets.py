"""`fedfire download sample` and `fedfire download durham`."""

from pathlib import Path

from fedfire.data.download import sample
from fedfire.data.download.archives import unpack
from fedfire.data.download.host import DownloadHost
from fedfire.data.download.rate_limit import HostError
from fedfire.data.layouts.public_sets import DURHAM_FRAMES
from fedfire.errors import DataError
from fedfire.progress import count, log

DURHAM_HOST = "https://collections.durham.ac.uk"
DURHAM_MD5 = "44c56cd3df8931c28b02910d35a4d105"
DURHAM_ZIP = "fire-dataset-dunnings-r2d217qp536-version1.zip"
_DURHAM_TERMS = """\
The fire image data set of Dunnings and Breckon, Durham University: doi 10.15128/r2d217qp536.
Its authors require that you cite it. Their code is under the MIT licence, but no licence is known
for the pictures: read the README.txt that comes with them, and do not pass them on.
It has no smoke class. The download is 10.5 GB, and unpacking needs about as much again."""


def download_sample(folder: Path, limit: int | None = None, mirror: str | None = None) -> Path:
    """Returns the manifest. What an earlier call left in `folder` is kept."""
    host, everything = DownloadHost(mirror or sample.HOST), sample.listed()
    manifest = folder / sample.MANIFEST
    if manifest.exists() and not sample.is_own(manifest, everything):
        raise DataError(
            f"{manifest} is there already, and is not the sample's. Choose another DIR."
        )
    rows = sample.spread(everything, limit) if limit else everything
    megabytes = sum({row.source_sha256: int(row.source_bytes) for row in rows}.values()) / 1e6
    show_terms(
        f"{sample.TERMS}\nThe originals of {count(len(rows), 'picture')} are {megabytes:,.1f} MB."
    )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if not mirror and 2 * len(rows) > len(everything):  # A small share is not worth archives.
            sample.take_from_archives(rows, folder, DownloadHost(sample.ARCHIVE_HOST))
        failed = sample.rebuild(rows, folder, host)
    except HostError as error:
        raise DataError(f"Cannot go on: {error} The pictures that have come are kept.") from None
    finally:
        held = sample.write_manifest(everything, folder)
    for skip in failed:
        log.debug("Cannot fetch %s: %s.", skip.path, skip.reason)
    if failed:
        usable = f" The other {held:,} are in {manifest}, and can be used." if held else ""
        raise DataError(
            f"{count(len(failed), 'picture')} could not be fetched, such as {failed[0].path}:"
            f" {failed[0].reason}.{usable} Run this again to retry."
        )
    return manifest


def download_durham(folder: Path, mirror: str | None = None) -> Path:
    host = DownloadHost(mirror or DURHAM_HOST)
    show_terms(_DURHAM_TERMS)
    unpacked = folder / "fire-dataset-dunnings"
    if not (unpacked / DURHAM_FRAMES).is_dir():
        if unpacked.exists():
            raise DataError(f"{unpacked} is there already, but incomplete. Move it away first.")
        archive = folder / DURHAM_ZIP
        fetch_file(host, "downloads/r2d217qp536", f"md5:{DURHAM_MD5}", archive, 16 * 10**9)
        unpack(archive, folder)
        log.info("%s is unpacked, and can be deleted.", archive)
    return unpacked if unpacked.is_dir() else folder


def fetch_file(host: DownloadHost, path: str, checksum: str, file: Path, max_bytes: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        host.save(path, checksum, file, max_bytes)
    except DataError as error:
        why = str(error) if isinstance(error, HostError) else f"{error}. Run this again."
        raise DataError(
            f"Cannot fetch {file.name}: {why} Or get the file some other way, and put it in"
            f" {file.parent}."
        ) from None


def show_terms(terms: str) -> None:
    for line in terms.splitlines():
        log.warning(line)
