"""The frames taken from clips: one private file for each clip, named by the clip's digest."""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedfire.data.pictures import ClipFrame
from fedfire.errors import ModelError, PictureError
from fedfire.storage.cache import cache_folder, cache_path
from fedfire.storage.database import Database

_ADVICE = "It is only a cache: delete it and run again."


class DraftFrames:
    """A clip's frames while they are chosen."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, time_ms: int, jpeg: bytes) -> None:
        self._db.execute("INSERT INTO frames (time_ms, jpeg) VALUES (?, ?)", [time_ms, jpeg])

    def remove(self, time_ms: int) -> None:
        self._db.execute("DELETE FROM frames WHERE time_ms = ?", [time_ms])


def clip_digest(clip: Path) -> bytes:
    """Hours of footage are hashed once, and again only when the file has been touched."""
    status, path = clip.stat(), os.fsencode(clip.resolve())
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    with _index() as db:
        known = db.execute("SELECT digest FROM clips WHERE path = ? AND stamp = ?", [path, stamp])
        if row := known.fetchone():
            return bytes(row[0])
    with clip.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    with _index() as db:
        db.execute(
            "INSERT OR REPLACE INTO clips (path, stamp, digest) VALUES (?, ?, ?)",
            [path, stamp, digest],
        )
    return digest


def stored_frames(digest: bytes) -> list[ClipFrame]:
    store = _store_of(digest)
    if not store.exists():
        return []
    with _frames(store).transaction(writes=False) as db:
        return [
            ClipFrame(ms, store) for (ms,) in db.execute("SELECT time_ms FROM frames ORDER BY 1")
        ]


@contextmanager
def storing(digest: bytes) -> Iterator[DraftFrames]:
    """Other processes see all of a clip's frames or none."""
    store = _store_of(digest)
    partial = store.with_suffix(f".{secrets.token_hex(4)}.partial")
    try:
        with _frames(partial).transaction() as db:
            yield DraftFrames(db)
        partial.replace(store)
    finally:
        partial.unlink(missing_ok=True)


def read_frame(frame: ClipFrame) -> bytes:
    if frame.store.exists():
        with _frames(frame.store).transaction(writes=False) as db:
            found = db.execute("SELECT jpeg FROM frames WHERE time_ms = ?", [frame.time_ms])
            if row := found.fetchone():
                return bytes(row[0])
    raise PictureError("its frames left the cache while fedfire was running")


def forget_lost_clips() -> None:
    """Footage that its owner has deleted or changed must not live on in the cache."""
    if not os.access(cache_path() / "frames", os.W_OK):
        return
    with _index() as db:
        clips = db.execute("SELECT path, digest FROM clips").fetchall()
        lost = [(path,) for path, _ in clips if not os.path.exists(path)]  # noqa: PTH110
        db.executemany("DELETE FROM clips WHERE path = ?", lost)
        kept = {digest.hex() for (digest,) in db.execute("SELECT digest FROM clips")}
        for file in _folder().glob("?" * 64 + ".*"):
            if file.name[:64] not in kept:
                file.unlink(missing_ok=True)


def _folder() -> Path:
    folder = cache_folder() / "frames"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _store_of(digest: bytes) -> Path:
    return _folder() / f"{digest.hex()}.sqlite"


def _frames(store: Path) -> Database:
    table = "CREATE TABLE frames (time_ms INTEGER PRIMARY KEY, jpeg BLOB NOT NULL)"
    return Database(store, [table], _ADVICE)


@contextmanager
def _index() -> Iterator[sqlite3.Connection]:
    """An OSError from here would pass for the clip's own, and the clip would be skipped."""
    table = "CREATE TABLE clips (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, digest BLOB NOT NULL)"
    try:
        index = Database(_folder() / "clips.sqlite", [table], _ADVICE, durable=False)
        with index.transaction() as db:
            yield db
    except OSError as error:
        raise ModelError(
            f"Cannot keep the frames of clips in {cache_path()}: {error.strerror}. Set"
            " FEDFIRE_CACHE to a folder that can be written."
        ) from error
