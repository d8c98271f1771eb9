"""The disk quota for snapshots and clips. When it is full, the oldest are deleted."""

import secrets
import shutil
import threading
from collections import deque
from itertools import count
from pathlib import Path

from fedfire.storage.atomic import PARTIAL_SUFFIX, PRIVATE, make_durable, write_atomically

FOLDER = "media"
_RESERVE_BYTES = 4 * 2**20
"""Pictures stop this far short of a full disk, so that events can still be stored."""
_ROOM_BYTES = 2**20


class MediaFolder:
    """Files are numbered in order of arrival, so no clock has a say in which are oldest."""

    def __init__(self, state: Path, quota_bytes: int) -> None:
        self._state, self._quota_bytes = state, quota_bytes
        self._lock = threading.Lock()
        for partial in (state / FOLDER).glob(f".*{PARTIAL_SUFFIX}"):
            partial.unlink()
        kept = (file for file in (state / FOLDER).glob("*") if _number(file))
        self._files = deque((f, f.stat().st_size) for f in sorted(kept, key=_number))
        self._used_bytes = sum(size for _, size in self._files)
        self._numbers = count(_number(self._files[-1][0]) + 1 if self._files else 1)

    def next_stem(self) -> str:
        """Numbers start again in an emptied folder, and old events must not get new pictures."""
        return f"{FOLDER}/{next(self._numbers):08}_{secrets.token_hex(4)}"

    def write(self, name: str, content: bytes) -> Path:
        """Others can read the file at once. It is not yet safe from a power cut."""
        with self._lock:
            while self._files and self._used_bytes + len(content) > self._quota_bytes:
                oldest, size = self._files.popleft()
                self._used_bytes -= size
                oldest.unlink(missing_ok=True)
            file = self._write(name, content)
            self._files.append((file, len(content)))
            self._used_bytes += len(content)
        return file

    def probe(self) -> None:
        """Fails or hangs as the writing of a snapshot would, so that it is known before a fire."""
        file = self._write(f"{FOLDER}/.probe", b"fedfire", _ROOM_BYTES)
        make_durable(file)
        file.unlink()

    def _write(self, name: str, content: bytes, room_bytes: int = 0) -> Path:
        if shutil.disk_usage(self._state).free < len(content) + room_bytes + _RESERVE_BYTES:
            raise OSError("the disk is full")
        (self._state / FOLDER).mkdir(mode=0o700, exist_ok=True)
        write_atomically(self._state / name, content, PRIVATE, durable=False)
        return self._state / name


def _number(file: Path) -> int:
    """0 for a file that is not ours."""
    digits = file.name.partition("_")[0]
    return int(digits) if digits.isdecimal() else 0
