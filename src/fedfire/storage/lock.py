"""Keeping other processes out of a folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from fedfire.errors import RunError

LOCK = ".lock"


def alone_in(folder: Path) -> AbstractContextManager[object]:
    """Takes the lock at once. Leaving the context gives it back."""
    try:
        return FileLock(folder / LOCK, timeout=0).acquire()
    except Timeout as error:
        raise RunError(
            f"Another fedfire is at work in {folder}. Wait for it, or stop it."
        ) from error
