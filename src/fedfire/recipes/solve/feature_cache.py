"""Features on disk. Whatever goes wrong here costs only the time to compute them again."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fedfire.errors import ModelError
from fedfire.progress import log
from fedfire.storage.cache import cache_folder, cache_path
from fedfire.storage.database import Database

_CHECK_BYTES = 4
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
"""The last is for a table or column that is missing."""
_MIGRATIONS = ["CREATE TABLE tokens (key BLOB PRIMARY KEY, content BLOB NOT NULL)"]


class FeatureCache:
    """Threads may share one."""

    def __init__(self, feature_id: str) -> None:
        self._database = Database(
            cache_path() / f"features-{feature_id}.sqlite",
            _MIGRATIONS,
            advice="It is only a cache.",
            durable=False,
        )
        self._lock = threading.Lock()
        self._has_warned = False

    def held(self, keys: Sequence[bytes]) -> list[bytes]:
        with self._tolerating_errors(), self._transaction(writes=False) as db:
            query = "SELECT 1 FROM tokens WHERE key = ?"
            return [key for key in keys if db.execute(query, [key]).fetchone()]
        return []

    def get(self, key: bytes) -> bytes | None:
        """None if it is missing or damaged."""
        with self._tolerating_errors(), self._transaction(writes=False) as db:
            query = "SELECT CAST(content AS BLOB) FROM tokens WHERE key = ?"
            stored: bytes = (db.execute(query, [key]).fetchone() or [None])[0] or b""
            if stored[:_CHECK_BYTES] == _check(stored[_CHECK_BYTES:]):
                return stored[_CHECK_BYTES:]
        return None

    def put(self, key: bytes, content: bytes) -> None:
        with self._tolerating_errors(), self._transaction(writes=True) as db:
            stored = [key, _check(content) + content]
            db.execute("INSERT OR REPLACE INTO tokens (key, content) VALUES (?, ?)", stored)

    @contextmanager
    def _transaction(self, writes: bool) -> Iterator[sqlite3.Connection]:
        cache_folder()
        with self._database.transaction(writes) as db:
            yield db

    @contextmanager
    def _tolerating_errors(self) -> Iterator[None]:
        """One thread at a time, so that none is inside a file that another removes."""
        with self._lock:
            try:
                yield
            except (ModelError, OSError, UnicodeDecodeError) as error:
                cause, file = error.__cause__ or error, self._database.path
                code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
                if code in _DAMAGE or isinstance(error, UnicodeDecodeError):
                    with suppress(OSError):
                        file.unlink()
                        log.warning("The cache %s was damaged, and is made again.", file)
                        return
                if not self._has_warned:
                    log.warning(
                        "Cannot use the cache %s (%s), so this takes longer. FEDFIRE_CACHE names"
                        " another folder for it.",
                        file,
                        cause,
                    )
                self._has_warned = True


def _check(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK_BYTES)
