"""Who is connected, working, late or missing, and whom a phase still waits for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fedfire.network.site_connection import Desk
from fedfire.progress import log, some

_SILENT_S = 15
"""A site at work calls every five seconds, and an idle one keeps a call open."""
_BETWEEN_LINES_S = 2
_BRIEF_S = 3
"""A phase that is over sooner is not worth a line."""


@dataclass(frozen=True)
class Patience:
    wait_s: float
    """How long a site may be silent before a phase goes on without it."""
    deadline_s: float
    """The longest that a phase may take."""


class Attendance:
    def __init__(self, desks: Sequence[Desk], patience: Patience, opened_s: float) -> None:
        self._desks = desks
        self._patience = patience
        self._opened_s = opened_s
        self._shown = ""
        self._shown_s = opened_s

    def is_awaited(self, desk: Desk, began_s: float, now_s: float) -> bool:
        """A site that has been away for long is not waited for again in each later phase."""
        silent_s = 0 if desk.wake else now_s - (desk.heard_s or self._opened_s)
        return silent_s < self._patience.wait_s and now_s - began_s < self._patience.deadline_s

    def state(self, desk: Desk, owes_reply: bool, began_s: float, now_s: float) -> str:
        silent_s = min(_SILENT_S, self._patience.wait_s)
        if not desk.wake and (desk.heard_s is None or now_s - desk.heard_s >= silent_s):
            return "missing"
        if not owes_reply:
            return "connected"
        return "late" if now_s - began_s > self._patience.deadline_s / 2 else "working"

    def show(self, owing: Collection[str], began_s: float, now_s: float) -> None:
        """One line, when it has changed."""
        if now_s - self._shown_s < _BETWEEN_LINES_S:
            return
        owing = owing if now_s - began_s > _BRIEF_S else ()
        names = defaultdict(list)
        for desk in self._desks:
            why = f" ({desk.turned_away})" if desk.turned_away else ""
            names[self.state(desk, desk.name in owing, began_s, now_s)].append(desk.name + why)
        line = " ".join(f"{state.title()}: {some(names[state])}." for state in sorted(names))
        if line != self._shown:
            log.info(line)
        self._shown, self._shown_s = line, now_s
