"""Keeping other processes out of a folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from fedfire.errors import RunError

LOCK = ".lock"


def lock_folder(folder: Path, standing_for: Path | None = None) -> AbstractContextManager[object]:
    """Takes the lock at once. Leaving the context, on any thread, gives it back."""
    try:
        return FileLock(folder / LOCK, timeout=0, thread_local=False).acquire()
    except Timeout as error:
        raise RunError(
            f"Another fedfire is using {standing_for or folder}. Wait for it, or stop it."
        ) from error


def is_locked(folder: Path) -> bool:
    try:
        with lock_folder(folder):
            return False
    except RunError:
        return True
