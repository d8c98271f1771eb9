"""Who is connected, working, late or missing, and whom a phase still waits for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fedfire.network.site_connection import SILENT_S, SiteConnection
from fedfire.progress import log, some

_BETWEEN_LINES_S = 2
_BRIEF_S = 3
"""A phase that is over sooner is not worth a line."""


@dataclass(frozen=True)
class Timeouts:
    wait_s: float
    """How long a site may be silent before a phase goes on without it."""
    deadline_s: float
    """The longest that a phase may take."""


class Presence:
    def __init__(
        self, connections: Sequence[SiteConnection], timeouts: Timeouts, opened_s: float
    ) -> None:
        self._connections = connections
        self._timeouts = timeouts
        self._opened_s = opened_s
        self._shown = ""
        self._shown_s = opened_s

    def is_awaited(self, connection: SiteConnection, began_s: float, now_s: float) -> bool:
        """A site that has been away for long is not waited for again in each later phase."""
        silent_s = 0 if connection.wake else now_s - (connection.heard_s or self._opened_s)
        return silent_s < self._timeouts.wait_s and now_s - began_s < self._timeouts.deadline_s

    def state(
        self, connection: SiteConnection, owes_reply: bool, began_s: float, now_s: float
    ) -> str:
        silent_s = min(SILENT_S, self._timeouts.wait_s)
        if not connection.wake and (
            connection.heard_s is None or now_s - connection.heard_s >= silent_s
        ):
            return "missing"
        if not owes_reply:
            return "connected"
        return "late" if now_s - began_s > self._timeouts.deadline_s / 2 else "working"

    def show(self, owing: Collection[str], began_s: float, now_s: float) -> None:
        """One line, when it has changed."""
        if now_s - self._shown_s < _BETWEEN_LINES_S:
            return
        owing = owing if now_s - began_s > _BRIEF_S else ()
        names = defaultdict(list)
        for connection in self._connections:
            why = f" ({connection.rejection})" if connection.rejection else ""
            names[self.state(connection, connection.name in owing, began_s, now_s)].append(
                connection.name + why
            )
        line = " ".join(f"{state.title()}: {some(names[state])}." for state in sorted(names))
        if line != self._shown:
            log.info(line)
        self._shown, self._shown_s = line, now_s
