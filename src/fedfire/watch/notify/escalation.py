"""Keeping an alarm from a destination until nobody has acknowledged it in time. It has no I/O.

What it keeps is stored as owed to that destination, and the acknowledgements are stored too. So a
watch that was killed comes to the same decisions when it starts again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fedfire.watch.events.event import Event, seconds_of
from fedfire.watch.events.incidents import Announcement

_PATIENCE_S = 5
"""For the stored acknowledgements. If they cannot be read, the alarm counts as unanswered."""


@dataclass
class _Waiting:
    added_s: float
    events: list[Event] = field(default_factory=list)
    since_s: dict[str, float] = field(default_factory=dict)
    """When each event came, on a clock that nobody can set back."""
    is_escalated: bool = False


class Escalation:
    """Of one destination. `utc_s` is the time of day, and `now_s` is on a monotonic clock."""

    def __init__(self) -> None:
        self._incidents: dict[str, _Waiting] = {}

    @property
    def undecided(self) -> list[str]:
        return [id for id, each in self._incidents.items() if not each.is_escalated]

    def add(self, event: Event, now_s: float) -> None:
        waiting = self._incidents.setdefault(event.incident, _Waiting(now_s))
        if event.id not in waiting.since_s:
            waiting.events.append(event)
            waiting.events.sort(key=lambda each: (each.is_end, each.event != "alarm_start"))
            waiting.since_s[event.id] = now_s

    def drain(self) -> list[Event]:
        incidents, self._incidents = self._incidents, {}
        return [event for waiting in incidents.values() for event in waiting.events]

    def decided(
        self,
        after_s: float,
        stored: Mapping[str, Sequence[Announcement]],
        utc_s: float,
        now_s: float,
    ) -> Iterator[tuple[Event, bool]]:
        """The events that need wait no longer, each with whether it is to be sent."""
        ended = set()
        for id, waiting in list(self._incidents.items()):
            verdict = waiting.is_escalated or _verdict(
                waiting, after_s, stored.get(id), utc_s, now_s
            )
            # The last word on a camera that burns again must not be that an earlier fire is over.
            if verdict is None and not any(event.subject in ended for event in waiting.events):
                continue
            verdict = verdict is not False
            ended |= {event.subject for event in waiting.events if event.is_end and verdict}
            events, waiting.events, waiting.is_escalated = waiting.events, [], verdict
            if not verdict or any(event.is_end for event in events):
                del self._incidents[id]
            yield from ((event, verdict) for event in events)


def _verdict(
    waiting: _Waiting,
    after_s: float,
    stored: Sequence[Announcement] | None,
    utc_s: float,
    now_s: float,
) -> bool | None:
    """None while somebody may still answer in time."""
    if stored is None and now_s - waiting.added_s < _PATIENCE_S:
        return None
    news = {e.id: Announcement(e.id, seconds_of(e.utc)) for e in waiting.events if e.is_news}
    news |= {each.id: each for each in stored or ()}
    if not news:
        return stored is None
    for each in news.values():
        if each.acknowledged_s is None:
            waited_s = max(utc_s - each.utc_s, now_s - waiting.since_s.get(each.id, now_s))
        else:
            waited_s = each.acknowledged_s - each.utc_s
        if waited_s >= after_s:
            return True
    return None if any(each.acknowledged_s is None for each in news.values()) else False
