"""Many files of a repository on GitHub in one request, from its archive."""

import io
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from httpx import HTTPError

from fedfire.data.download.host import DownloadHost
from fedfire.data.download.rate_limit import HostError, UnreachableError
from fedfire.errors import DataError
from fedfire.progress import log

SPARE_BYTES = 50 * 10**6


class _ChunkReader(io.RawIOBase):
    """A reply's body as the file that `tarfile` wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def max_bytes_read(wanted_bytes: int) -> int:
    """A repository may hold far more than is wanted, and its archive is then left unfinished."""
    return 2 * wanted_bytes + SPARE_BYTES


def files_in_archive(
    host: DownloadHost, repository: str, commit: str, sizes: Mapping[str, int]
) -> Iterator[tuple[str, bytes]]:
    """As many as can be had of the paths in `sizes`. Nothing is written, so no name can do harm."""
    left, max_bytes = dict(sizes), max_bytes_read(sum(sizes.values()))
    try:
        with (
            closing(host.get(f"{repository}/archive/{commit}.tar.gz")) as reply,
            tarfile.open(
                fileobj=_ChunkReader(reply.iter_raw()), mode="r|gz", encoding="utf-8"
            ) as archive,
        ):
            for member in archive:
                if member.offset_data + member.size > max_bytes:
                    return
                path = member.name.partition("/")[2]  # All is in one top folder.
                is_wanted = member.isfile() and left.get(path) == member.size
                if is_wanted and (file := archive.extractfile(member)):
                    yield path, file.read()
                    del left[path]
                if not left:
                    return
    except (DataError, HTTPError, tarfile.TarError, zlib.error) as error:
        if isinstance(error, HostError) and not isinstance(error, UnreachableError):
            raise  # A host that asks for fewer requests must not get thousands instead.
        log.debug("The archive of %s cannot be read: %s", repository, error)
