"""Writing a file so that a crash leaves the old content or the new, never a mixture."""

import os
import secrets
from pathlib import Path

PRIVATE = 0o600
PARTIAL_SUFFIX = ".partial"


def write_atomically(
    path: Path, content: bytes | memoryview, mode: int = 0o666, durable: bool = True
) -> None:
    """Replace `path` with `content`. If `durable`, return once both are on the disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
            if durable and hasattr(os, "posix_fadvise"):
                # These files are read again only after a restart, and their memory is wanted now.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        _sync_folder(path.parent)


def make_durable(path: Path) -> None:
    """Return once a file that was written without `durable` is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    """A rename lives in the folder, which Windows cannot sync."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
