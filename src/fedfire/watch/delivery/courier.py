"""One destination's queue and thread. A destination that is down holds up no other."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from fedfire.errors import FedfireError
from fedfire.progress import log
from fedfire.watch.events import Event

DOWN_S = 60
"""An outage is a fault after this long."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 15
_MOST_INCIDENTS = 20_000


class Undelivered(FedfireError):
    """For now. The text holds no address, since that may be a secret."""


class RefusedForGood(Undelivered):
    """The same message would only be refused again."""


@contextmanager
def any_failure_as_undelivered() -> Iterator[None]:
    """One odd destination must not end the watch. An error's own text may quote a secret."""
    try:
        yield
    except Undelivered:
        raise
    except Exception as error:
        raise Undelivered(f"it fails with {type(error).__name__}; check its settings") from None


@dataclass(frozen=True)
class Status:
    alarm: str | None
    fault: str | None


class Destination(ABC):
    name: str

    @abstractmethod
    def send(self, event: Event) -> None:
        """Returns once the other side has the event. Raises `Undelivered`."""

    def show(self, cameras: Mapping[str, Status]) -> None:  # noqa: B027
        """The present state of every camera, for a destination that keeps one. It must not wait."""

    def close(self) -> None:  # noqa: B027
        """No more will be sent."""


class Courier:
    """Alarms that are still open go first, then past alarms, then faults. Each keeps its order."""

    def __init__(
        self,
        destination: Destination,
        live: Callable[[], list[str]],
        settle: Callable[[Event, str, str | None], None],
    ) -> None:
        self.destination = destination
        self.fault: str | None = None
        self._live, self._settle = live, settle
        self._alarms: dict[str, deque[Event]] = {}
        self._faults: dict[str, deque[Event]] = {}
        self._latest: dict[str | None, Event] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def waiting(self) -> int:
        with self._changed:
            return sum(map(len, (*self._alarms.values(), *self._faults.values())))

    def start(self) -> None:
        self._thread.start()

    def add(self, event: Event) -> None:
        with self._changed:
            if event.is_alarm:
                self._latest[event.camera] = event
            incidents = self._incidents(event)
            incidents.setdefault(event.incident, deque()).append(event)
            if len(incidents) > _MOST_INCIDENTS:  # The store still has it, for the next start.
                del incidents[next(iter(incidents))]
            self._changed.notify_all()

    def owes(self, event: Event) -> bool:
        with self._changed:
            return event in self._incidents(event).get(event.incident, ())

    def close(self, deadline_s: float) -> int:
        with self._changed:
            self._changed.wait_for(lambda: not self._next(), deadline_s - time.monotonic())
            self._closed = True
            self._changed.notify_all()
        self.destination.close()
        return self.waiting

    def _incidents(self, event: Event) -> dict[str, deque[Event]]:
        return self._alarms if event.is_alarm else self._faults

    def _next(self) -> Event | None:
        live = (self._alarms[incident] for incident in self._live() if incident in self._alarms)
        queues = (live, self._alarms.values(), self._faults.values())
        return next((events[0] for each in queues for events in each), None)

    def _run(self) -> None:
        pause_s, down_since_s, name = _FIRST_PAUSE_S, None, self.destination.name
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._next())
                if self._closed or not (event := self._next()):
                    return
            refused = None
            try:
                with any_failure_as_undelivered():
                    self.destination.send(event)
            except RefusedForGood as error:
                refused = str(error)
            except Undelivered as error:
                if down_since_s is None:
                    down_since_s = time.monotonic()
                    log.warning("Cannot deliver to %s: %s. Events wait for it.", name, error)
                if time.monotonic() - down_since_s >= DOWN_S:
                    self.fault = f"events are waiting, since {error}"
                with self._changed:  # A new event is worth a new try.
                    self._changed.wait(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                continue
            pause_s, down_since_s = _FIRST_PAUSE_S, None
            self.fault = refused and f"an event is set aside, since {refused}"
            self._settle(event, name, refused)
            self._remove(event)

    def _remove(self, event: Event) -> None:
        with self._changed:
            incidents = self._incidents(event)
            if events := incidents.get(event.incident):
                events.popleft()
            if not events:
                incidents.pop(event.incident, None)
            # The last word on a burning camera must not be that an earlier fire is over.
            latest = self._latest.get(event.camera)
            stale_end = event.event == "alarm_end" and latest and latest.event != "alarm_end"
            if stale_end and latest and latest.incident not in self._alarms:
                self.add(latest)
            self._changed.notify_all()
