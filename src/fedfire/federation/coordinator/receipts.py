"""Proofs that a site's upload was left out, kept for a site that was away when they were sent."""

from pathlib import Path

from fedfire.federation.task import MAX_RECEIPTS
from fedfire.privacy.roster import Roster
from fedfire.privacy.wire import Buffer, sha256
from fedfire.storage.atomic import PRIVATE, write_atomically


class Receipts:
    """Each is a signed message, as first sent. Showing one again does no harm."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, roster: Roster, round: int, site: str, message: Buffer) -> None:
        self._folder_of(site).mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._folder_of(site) / roster.sum_id(round), message, PRIVATE)

    def latest(self, site: str) -> list[bytes]:
        files = sorted(
            self._folder_of(site).glob("[!.]*"), key=lambda file: -file.stat().st_mtime_ns
        )
        return [file.read_bytes() for file in files[:MAX_RECEIPTS]]

    def _folder_of(self, site: str) -> Path:
        return self._folder / sha256([site.encode()]).hex()[:16]
