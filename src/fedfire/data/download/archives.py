"""Unpacking a ZIP file that may be hostile."""

import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from fedfire.errors import DataError
from fedfire.progress import track

MAX_FILES = 2_000_000
MAX_GROWTH = 20
"""Pictures hardly compress, so an archive that grows more than this holds something else."""
_PARTIAL_PREFIX = ".unpacking-"


def unpack(archive: Path, folder: Path) -> None:
    """Each top folder of the archive appears whole or not at all, and replaces nothing."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            for left_by_a_kill in folder.glob(f"{_PARTIAL_PREFIX}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            _check(archive, members, folder)
            with tempfile.TemporaryDirectory(prefix=_PARTIAL_PREFIX, dir=folder) as partial:
                for member in track(members, "Unpacking", len(members)):
                    opened.extract(member, partial)
                for top in list(Path(partial).iterdir()):
                    if not (folder / top.name).exists():
                        top.rename(folder / top.name)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
        raise DataError(f"Cannot unpack {archive}: {error}. Use another program for it.") from error


def _check(archive: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    for member in members:
        name = PureWindowsPath(member.filename)  # It splits at either kind of slash.
        if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
            raise DataError(
                f"{archive} holds {member.filename!r:.80}, which leads out of its folder. Nothing"
                " was unpacked. Do not use this archive."
            )
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or size > MAX_GROWTH * archive.stat().st_size:
        raise DataError(
            f"{archive} would unpack to {size:,} bytes in {len(members):,} files, far more than"
            " pictures do. Nothing was unpacked. Do not use this archive."
        )
    if size > shutil.disk_usage(folder).free:
        raise DataError(
            f"Unpacking {archive} needs {size / 1e9:.1f} GB. Free that much in {folder}."
        )
