"""The one thread that uses `events.sqlite`. It may fail or hang for as long as the disk does."""

import threading
from collections.abc import Callable, Sequence

from fedfire.progress import count
from fedfire.watch.events.backlog import Backlog, Unstored
from fedfire.watch.events.event import Event
from fedfire.watch.events.state_lock import StateLock
from fedfire.watch.events.storage_monitor import StorageMonitor
from fedfire.watch.events.store import EventStore

_RETRY_S = 1

OnOwed = Callable[[Sequence[tuple[str, Event]]], None]
OnLeftOpen = Callable[[Sequence[Event]], None]


class EventWriter:
    def __init__(
        self, store: EventStore, backlog: Backlog, lock: StateLock, monitor: StorageMonitor
    ) -> None:
        self._store, self._backlog, self._lock, self._monitor = store, backlog, lock, monitor
        self._woken, self._closed = threading.Event(), threading.Event()
        self._has_restored = self._has_owed = self._has_left_open = False
        self._own_incidents: set[str] = set()
        """Those that this watch stored before it could ask what the last one left open."""

    @property
    def is_idle(self) -> bool:
        return self._has_left_open and self._backlog.is_empty

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._closed.set()
        self.wake()

    def run(self, on_owed: OnOwed, on_left_open: OnLeftOpen) -> None:
        while not self._closed.is_set():
            self._woken.clear()
            has_written = False
            with self._monitor.guard("events"):
                self._pass_on_undelivered(on_owed)
                if self._has_restored and self._lock.is_held:
                    self._write(on_left_open)
                    has_written = True
            if not has_written:
                self._closed.wait(_RETRY_S)
            elif self.is_idle and not self._closed.is_set():
                self._woken.wait()

    def _pass_on_undelivered(self, on_owed: OnOwed) -> None:
        """This only reads, so it works beside a reader and on a folder that is read-only."""
        restored = self._backlog.restored
        if restored and not self._has_restored:
            on_owed(restored.owed())
            self._has_restored = True
        if not self._has_owed:
            on_owed((restored or Unstored()).without_settled(self._store.owed()))
            self._has_owed = True
            self._note_damage()

    def _write(self, on_left_open: OnLeftOpen) -> None:
        batch = self._backlog.batch()
        if not self._has_left_open:
            restored = self._backlog.restored_ids
            events = (stored.event for stored in batch.entries)
            self._own_incidents.update(e.incident for e in events if e.id not in restored)
        if batch.entries or batch.receipts:
            self._store.write(batch.entries, batch.receipts)
            self._backlog.remove(batch)
        # What the last watch could not store may end what the database has as open.
        if not self._has_left_open and not self._backlog.has_restored_events:
            left_open = self._store.left_open()
            self._note_damage()
            if self._store.damaged_rows:
                self._store.drop_unreadable()
            on_left_open([e for e in left_open if e.incident not in self._own_incidents])
            self._has_left_open = True

    def _note_damage(self) -> None:
        if rows := self._store.damaged_rows:
            self._monitor.notice(
                f"events.sqlite has {count(rows, 'damaged row')}. What can be read of each is"
                " delivered. Check the disk"
            )
