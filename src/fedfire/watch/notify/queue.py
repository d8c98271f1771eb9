"""The order in which one destination gets its events. It knows no clock, thread or socket."""

from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from itertools import chain

from fedfire.watch.events.event import Event

MAX_INCIDENTS = 20_000


class DeliveryQueue:
    """Open alarms go first, then past alarms, then faults. Each incident keeps its order."""

    def __init__(self) -> None:
        self._alarms: OrderedDict[str, deque[Event]] = OrderedDict()
        self._faults: OrderedDict[str, deque[Event]] = OrderedDict()
        self._latest: dict[tuple[str | None, str], Event] = {}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Event]:
        for incidents in (self._alarms, self._faults):
            yield from chain.from_iterable(incidents.values())

    def __contains__(self, event: Event) -> bool:
        return any(each.id == event.id for each in self._incidents(event).get(event.incident, ()))

    def add(self, event: Event) -> None:
        latest = self._latest.get(event.subject)
        # The end of what the last watch left open may come after the start of something new.
        if not (event.is_end and latest and latest.incident != event.incident):
            self._latest[event.subject] = event
        incidents = self._incidents(event)
        incidents.setdefault(event.incident, deque()).append(event)
        self._length += 1
        if len(incidents) > MAX_INCIDENTS:  # The store still has it, for the next start.
            self._length -= len(incidents.popitem(last=False)[1])

    def restore(self, events: Sequence[Event]) -> None:
        """For events that are older than all that were added."""
        for event in reversed(events):
            if event not in self:
                self._latest.setdefault(event.subject, event)
                incidents = self._incidents(event)
                incidents.setdefault(event.incident, deque()).appendleft(event)
                incidents.move_to_end(event.incident, last=False)
                self._length += 1

    def is_urgent(self, event: Event) -> bool:
        latest = self._latest[event.subject]
        return event.is_alarm and latest.incident == event.incident and not latest.is_end

    def urgent(self) -> list[Event]:
        """The next event of each alarm that is open."""
        open_now = (e.incident for e in self._latest.values() if e.is_alarm and not e.is_end)
        return [self._alarms[incident][0] for incident in open_now if incident in self._alarms]

    def in_order(self) -> Iterator[Event]:
        """The next event of each incident. The urgent ones come twice."""
        yield from self.urgent()
        for incidents in (self._alarms, self._faults):
            yield from (events[0] for events in incidents.values())

    def remove(self, event: Event) -> None:
        if event not in self:
            return
        incidents = self._incidents(event)
        incidents[event.incident].remove(event)
        self._length -= 1
        if not incidents[event.incident]:
            del incidents[event.incident]
        # The last word on a burning camera must not be that an earlier fire is over.
        latest = self._latest[event.subject]
        if event.is_end and not latest.is_end and latest.incident not in incidents:
            self.add(latest)

    def _incidents(self, event: Event) -> OrderedDict[str, deque[Event]]:
        return self._alarms if event.is_alarm else self._faults
