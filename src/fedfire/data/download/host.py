"""Checked downloads that wait when a host asks for it, and go on where they broke off."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

import httpx

from fedfire.data.download.http_client import new_client
from fedfire.data.download.rate_limit import (
    MAX_REFUSALS,
    MAX_SILENCES,
    RateLimiter,
    retry_after_s,
)
from fedfire.errors import DataError, UsageError
from fedfire.progress import track
from fedfire.storage.atomic import PARTIAL_SUFFIX

TIMEOUT_S = 30
_MEGABYTE = 10**6
_TRY_AGAIN = (408, 429, 500, 502, 503, 504)
_PART, _PAST_THE_END = 206, 416


class DownloadHost:
    """Threads may share one. No message holds its address, which may have a password in it."""

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            self._http = new_client(address)
            sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (ValueError, httpx.InvalidURL):
            sound = False
        if not sound:
            raise UsageError("--mirror takes an address that starts with https:// or http://.")
        self._address, self.name = address.rstrip("/"), parts.hostname
        self.limiter = RateLimiter()

    def read(self, path: str, sha256: str, max_bytes: int) -> bytes:
        """A small file."""
        self._copy(path, content := io.BytesIO(), max_bytes, shown=False)
        if hashlib.sha256(content.getbuffer()).hexdigest() != sha256:
            raise self._wrong_checksum()
        return content.getvalue()

    def save(self, path: str, checksum: str, file: Path, max_bytes: int) -> None:
        """`file` appears only when whole and true to `checksum`, and is kept if it is already."""
        if file.exists() and has_checksum(file, checksum):
            return
        partial = file.with_name(file.name + PARTIAL_SUFFIX)
        while True:
            is_resumed = partial.exists()
            try:
                with partial.open("ab") as out:
                    self._copy(path, out, max_bytes, shown=True)
                    out.flush()
                    os.fsync(out.fileno())
            except DataError:
                if not partial.stat().st_size:
                    partial.unlink()
                raise
            if has_checksum(partial, checksum):
                partial.replace(file)
                return
            partial.unlink()
            if not is_resumed:  # Otherwise the fault may have lain in the earlier part.
                raise self._wrong_checksum()

    def get(self, path: str, start: int = 0) -> httpx.Response:
        """The reply, with its body still to be read. The caller must close it."""
        # A range counts the bytes as they are sent, so they must not be compressed on the way.
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        for _ in range(MAX_REFUSALS + 1):
            with self.limiter.turn():
                try:
                    request = self._http.build_request(
                        "GET", f"{self._address}/{path}", headers=headers, timeout=TIMEOUT_S
                    )
                    reply = self._http.send(request, stream=True)
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    why = f"{self.name} cannot be reached ({type(error).__name__})"
                    self.limiter.unanswered(why)
                    continue
                if reply.is_success or (start and reply.status_code == _PAST_THE_END):
                    self.limiter.answered()
                    return reply
                reply.close()
                why = f"{self.name} answers {reply.status_code}"
                if reply.status_code not in _TRY_AGAIN and "Retry-After" not in reply.headers:
                    self.limiter.answered()
                    break
                self.limiter.refused(why, retry_after_s(reply.headers))
        raise DataError(why)

    def _copy(self, path: str, out: BinaryIO, max_bytes: int, shown: bool) -> None:
        """Adds to what `out` holds. A connection may break any number of times, if it gets on."""
        furthest, fruitless = out.tell(), 0
        while True:
            try:
                with closing(self.get(path, out.tell())) as reply:
                    if reply.status_code != _PAST_THE_END:
                        self._take(reply, out, max_bytes, shown)
                return
            except httpx.HTTPError as error:
                why = f"{self.name} breaks off ({type(error).__name__})"
            fruitless = 0 if out.tell() > furthest else fruitless + 1
            furthest = max(furthest, out.tell())
            if fruitless == MAX_SILENCES:
                raise DataError(why)
            self.limiter.unanswered(why)

    def _take(self, reply: httpx.Response, out: BinaryIO, max_bytes: int, shown: bool) -> None:
        if reply.status_code != _PART:  # A server may ignore a range, and send it all.
            _empty(out)
        stated = reply.headers.get("Content-Length", "")
        megabytes = int(stated) // _MEGABYTE if shown and stated.isdecimal() else 0
        for _ in track(self._write(reply, out, max_bytes), "Megabytes", megabytes):
            pass

    def _write(self, reply: httpx.Response, out: BinaryIO, max_bytes: int) -> Iterator[None]:
        """Yields after each megabyte. Bytes are written as they come, so a break loses none."""
        for chunk in reply.iter_bytes():
            if (before := out.tell()) + len(chunk) > max_bytes:
                _empty(out)
                raise DataError(f"{self.name} sends more than the {max_bytes:,} bytes expected")
            out.write(chunk)
            yield from [None] * (out.tell() // _MEGABYTE - before // _MEGABYTE)

    def _wrong_checksum(self) -> DataError:
        return DataError(f"what {self.name} sent has the wrong checksum, and was deleted")


def has_checksum(file: Path, checksum: str) -> bool:
    """`checksum` is an algorithm's name, a colon and the digest."""
    algorithm, _, digest = checksum.partition(":")
    with file.open("rb") as opened:
        hashed = hashlib.file_digest(opened, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return hashed.hexdigest() == digest


def _empty(out: BinaryIO) -> None:
    out.seek(0)
    out.truncate()
