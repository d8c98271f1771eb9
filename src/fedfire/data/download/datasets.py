"""Fetching public pictures, and the backbone for a machine that is offline."""

from pathlib import Path

from fedfire.data.download import sample
from fedfire.data.download.archives import unpack
from fedfire.data.download.host import DownloadHost, has_checksum
from fedfire.data.download.rate_limit import HostError
from fedfire.data.layouts.public_sets import DURHAM_FRAMES
from fedfire.errors import DataError
from fedfire.progress import count, log
from fedfire.storage.atomic import write_atomically

DURHAM_HOST = "https://collections.durham.ac.uk"
DURHAM_MD5 = "44c56cd3df8931c28b02910d35a4d105"
DURHAM_ZIP = "fire-dataset-dunnings-r2d217qp536-version1.zip"
_DURHAM_TERMS = """\
The fire image data set of Dunnings and Breckon, Durham University: doi 10.15128/r2d217qp536.
Its authors require that you cite it. Their code is under the MIT licence, but no licence is known
for the pictures: read the README.txt that comes with them, and do not pass them on.
It has no smoke class. The download is 10.5 GB, and unpacking needs about as much again."""
HUB = "https://huggingface.co"
_BACKBONE_TERMS = "DINOv2-small, by Meta AI, is under the Apache License 2.0. It is 88 MB."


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
    _show(f"{sample.TERMS}\nThe originals of {count(len(rows), 'picture')} are {megabytes:.0f} MB.")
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
    _show(_DURHAM_TERMS)
    unpacked = folder / "fire-dataset-dunnings"
    if not (unpacked / DURHAM_FRAMES).is_dir():
        if unpacked.exists():
            raise DataError(f"{unpacked} is there already, but incomplete. Move it away first.")
        archive = folder / DURHAM_ZIP
        _fetch_one(host, "downloads/r2d217qp536", f"md5:{DURHAM_MD5}", archive, 16 * 10**9)
        unpack(archive, folder)
        log.info("%s is unpacked, and can be deleted.", archive)
    return unpacked if unpacked.is_dir() else folder


def download_backbone(folder: Path, mirror: str | None = None) -> Path:
    from fedfire.model.backbones.dinov2 import DINOV2_SMALL as published
    from fedfire.model.backbones.weights import FILE_NAME, in_cache, offline_setting

    place = f"{published.repository}/resolve/{published.revision}/{FILE_NAME}"
    host, file = DownloadHost(mirror or HUB), folder / FILE_NAME
    _show(_BACKBONE_TERMS)
    checksum = f"sha256:{published.sha256}"
    # A trained model's file has the same name, and must not be lost to a mistyped DIR.
    if file.exists() and not has_checksum(file, checksum):
        raise DataError(f"{file} is there already, and is not the backbone. Choose another DIR.")
    cached = None if mirror or file.exists() else in_cache(published)
    if cached and has_checksum(cached, checksum):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(file, cached.read_bytes())
    try:
        _fetch_one(host, place, checksum, file, 2**27)
    except DataError as error:
        if not mirror and (setting := offline_setting()):
            raise DataError(
                f"{error} {setting} is set, so this machine may be meant to stay offline."
            ) from None
        raise
    file.chmod(0o644)  # A service's account must read it, whatever the umask.
    return folder


def _fetch_one(host: DownloadHost, path: str, checksum: str, file: Path, max_bytes: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        host.save(path, checksum, file, max_bytes)
    except DataError as error:
        why = str(error) if isinstance(error, HostError) else f"{error}. Run this again."
        raise DataError(
            f"Cannot fetch {file.name}: {why} Or get the file some other way, and put it in"
            f" {file.parent}."
        ) from None


def _show(terms: str) -> None:
    for line in terms.splitlines():
        log.warning(line)
