"""One watch to a state folder, also after the folder has been deleted under it."""

import hashlib
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from fedfire.storage.cache import cache_folder
from fedfire.storage.lock import LOCK, lock_folder


class StateLock:
    """A lock is a file, and goes with its folder. So a second one is kept in the cache folder."""

    def __init__(self, state: Path) -> None:
        self._state = state
        self._inside, self._outside = ExitStack(), ExitStack()
        self._file: os.stat_result | None = None
        self._has_outside = False

    @property
    def is_held(self) -> bool:
        return self._file is not None

    def has_vanished(self) -> bool:
        try:
            return bool(self._file and not os.path.samestat(self._file, self._stat()))
        except FileNotFoundError:
            return True

    def take(self) -> None:
        """Raises `RunError` if another watch has it, and `OSError` if it cannot be written."""
        self._file = None
        self._inside.close()
        if not self._has_outside:
            with suppress(OSError):  # A watch needs no cache folder.
                name = hashlib.sha256(os.fsencode(self._state.resolve())).hexdigest()
                (folder := cache_folder() / "locks" / name).mkdir(parents=True, exist_ok=True)
                self._outside.enter_context(lock_folder(folder, self._state))
                self._has_outside = True
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._inside.enter_context(lock_folder(self._state))
        self._file = self._stat()

    def release(self) -> None:
        self._file = None
        self._inside.close()
        self._outside.close()

    def _stat(self) -> os.stat_result:
        return (self._state / LOCK).stat()
