"""What the coordinator last knew of each site: its roster, its connection and its readiness."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime

from fedfire.errors import ModelError
from fedfire.network.credentials import REVISION, Rejection
from fedfire.network.site_connection import SiteConnection
from fedfire.privacy.roster import Roster
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record, load_record
from fedfire.threads import start_thread

_EVERY_S = 1


class SiteStanding(Record):
    name: str
    accepted: bool | None = None
    """Whether it has accepted the roster in force. None until it has been in contact."""
    upgraded: bool | None = None
    connected: bool = False
    ready: bool = False
    why_not: str | None = "it is not connected"


class SiteStandings(Record):
    format: Literal["board"] = "board"
    version: Literal[1] = 1
    roster: str
    utc: AwareDatetime
    sites: tuple[SiteStanding, ...]


def stored_standings(file: Path, roster: Roster) -> dict[str, SiteStanding]:
    """The file is only a convenience, so a damaged one counts as none."""
    with suppress(OSError, ModelError):
        if (stored := load_record(SiteStandings, file, "")).roster == roster.digest.hex():
            return {site.name: site for site in stored.sites}
    return {}


class StandingsTracker:
    """Follows the sites' connections and answers while the coordinator's port is open."""

    def __init__(self, file: Path, roster: Roster) -> None:
        self._file, self._roster = file, roster
        self._earlier = stored_standings(file, roster)
        self._answers: dict[str, str | None] = {}
        self.connections: Mapping[str, SiteConnection] = {}

    def note_answer(self, name: str, why_not: str | None) -> None:
        self._answers[name] = why_not

    def current(self) -> SiteStandings:
        sites = tuple(map(self._standing, self._roster.names.values()))
        return SiteStandings(roster=self._roster.digest.hex(), utc=datetime.now(UTC), sites=sites)

    def content(self) -> bytes:
        return self.current().model_dump_json(indent=1).encode()

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Keeps the file fresh, for `fedfire status` in another terminal."""
        done = threading.Event()

        def publish(is_over: Callable[[float], bool]) -> None:
            while True:
                with suppress(OSError):
                    write_atomically(self._file, self.content(), durable=False)
                if is_over(_EVERY_S):
                    return

        thread = start_thread(publish, done.wait)
        try:
            yield
        finally:
            done.set()
            thread.join()
            publish(lambda _: True)

    def _standing(self, name: str) -> SiteStanding:
        earlier = self._earlier.get(name, SiteStanding(name=name))
        known: dict[str, Any] = {"accepted": earlier.accepted, "upgraded": earlier.upgraded}
        connection, why_not = self.connections.get(name), "it is not connected"
        if connection and connection.heard_s is not None:
            known = {"accepted": True, "upgraded": connection.revision >= REVISION}
        if connection and connection.rejection:
            why_not = connection.rejection.value
            if connection.rejection == Rejection.ROSTER:
                known["accepted"] = False
        if not (connection and connection.is_connected()):
            return SiteStanding(name=name, why_not=why_not, **known)
        answer = self._answers.get(name, "it is still preparing its pictures")
        return SiteStanding(name=name, connected=True, ready=not answer, why_not=answer, **known)
