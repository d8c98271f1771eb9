"""The coordinator's files for the current round: its decisions, and the replies as they came."""

import json
import mmap
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fedfire.privacy.messages import parse
from fedfire.privacy.round_keys import READY
from fedfire.privacy.wire import Buffer
from fedfire.storage.atomic import write_atomically


class Spool:
    """A reply need not outlast a power cut, since its site would send the same bytes again."""

    def __init__(self, folder: Path, round: int) -> None:
        self._folder = folder / f"round-{round}"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def decided(self, what: str) -> tuple[int, ...] | None:
        file = self._folder / f"{what}.json"
        return tuple(json.loads(file.read_bytes())) if file.exists() else None

    def decide(self, what: str, sites: Sequence[int]) -> tuple[int, ...]:
        """Fix a set of sites for good. An earlier decision stands."""
        if (earlier := self.decided(what)) is not None:
            return earlier
        write_atomically(self._folder / f"{what}.json", json.dumps(sorted(sites)).encode())
        return tuple(sorted(sites))

    def put(self, phase: str, site: int, reply: Buffer) -> None:
        if phase == READY:  # It holds a round key, and a resumed round does not ask for it again.
            write_atomically(self._file(phase, site), reply)
        else:
            self._file(phase, site).write_bytes(reply)

    def get(self, phase: str, site: int) -> Buffer:
        """Empty if there is none. It is mapped, so that only the parts in use take memory."""
        file = self._file(phase, site)
        if not (file.exists() and file.stat().st_size):
            return b""
        with file.open("rb") as opened:
            return memoryview(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ))

    def clear(self) -> None:
        """Call once the round's outcome is saved."""
        clear_spool(self._folder)

    def _file(self, phase: str, site: int) -> Path:
        return self._folder / f"{phase}-{site}"


def clear_spool(folder: Path) -> None:
    """Of every round."""
    shutil.rmtree(folder, ignore_errors=True)


class SpooledReplies(Mapping[int, Buffer]):
    """The bodies of verified replies, by site, each read when it is asked for."""

    def __init__(self, spool: Spool, phase: str, sites: Iterable[int]) -> None:
        self._spool = spool
        self._phase = phase
        self._sites = frozenset(sites)

    def __getitem__(self, site: int) -> Buffer:
        if site not in self._sites:
            raise KeyError(site)
        return parse(self._spool.get(self._phase, site)).body

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._sites))

    def __len__(self) -> int:
        return len(self._sites)
