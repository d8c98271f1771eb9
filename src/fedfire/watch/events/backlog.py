"""What has yet to reach `events.sqlite`. While that cannot be written, a plain file keeps it."""

import threading
from collections import deque
from itertools import islice
from pathlib import Path
from typing import Literal

from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import Record, load_record
from fedfire.watch.events.event import Event
from fedfire.watch.events.store import DeliveryReceipt, StoredEvent

FILE_NAME = "unstored.json"
MAX_EVENTS = 10_000
_BATCH = 500


class Unstored(Record):
    format: Literal["unstored"] = "unstored"
    version: Literal[1] = 1
    entries: tuple[StoredEvent, ...] = ()
    receipts: tuple[DeliveryReceipt, ...] = ()

    def owed(self) -> list[tuple[str, Event]]:
        owed = [(name, stored.event) for stored in self.entries for name in stored.destinations]
        return self.without_settled(owed)

    def without_settled(self, owed: list[tuple[str, Event]]) -> list[tuple[str, Event]]:
        settled = {(receipt.destination, receipt.id) for receipt in self.receipts}
        return [(name, event) for name, event in owed if (name, event.id) not in settled]


class Backlog:
    def __init__(self, state: Path) -> None:
        self.file = state / FILE_NAME
        self._lock = threading.Lock()
        self._entries: dict[str, StoredEvent] = {}
        self._receipts: deque[DeliveryReceipt] = deque(maxlen=10 * MAX_EVENTS)
        self._changes = self._saved_changes = 0
        self.restored: Unstored | None = None
        """What the last watch left, once that has been read."""

    @property
    def events(self) -> int:
        return len(self._entries)

    @property
    def is_empty(self) -> bool:
        return not (self._entries or self._receipts)

    @property
    def restored_ids(self) -> set[str]:
        return {stored.event.id for stored in self.restored.entries} if self.restored else set()

    @property
    def has_restored_events(self) -> bool:
        return any(id in self._entries for id in self.restored_ids)

    @property
    def is_saved(self) -> bool:
        return self._changes == self._saved_changes

    def add(self, stored: StoredEvent) -> None:
        """Past the limit the oldest fault goes, and an alarm only if there is no fault."""
        with self._lock:
            entries = self._entries
            entries[stored.event.id] = stored
            if len(entries) > MAX_EVENTS:
                faults = (id for id, each in entries.items() if not each.event.is_alarm)
                del entries[next(faults, next(iter(entries)))]
            self._changes += 1

    def settle(self, receipt: DeliveryReceipt) -> None:
        with self._lock:
            self._receipts.append(receipt)
            self._changes += 1

    def batch(self) -> Unstored:
        """A receipt is never written before its event."""
        with self._lock:
            receipts = () if len(self._entries) > _BATCH else tuple(self._receipts)
            entries = tuple(islice(self._entries.values(), _BATCH))
        return Unstored(entries=entries, receipts=receipts)

    def remove(self, written: Unstored) -> None:
        with self._lock:
            for stored in written.entries:
                self._entries.pop(stored.event.id, None)
            for receipt in written.receipts:
                if self._receipts and self._receipts[0] is receipt:
                    self._receipts.popleft()
            self._changes += 1

    def restore(self) -> None:
        """Takes up what the last watch could not store, ahead of what this one has."""
        found = load_record(Unstored, self.file, "") if self.file.exists() else Unstored()
        with self._lock:
            self._entries = {stored.event.id: stored for stored in found.entries} | self._entries
            self._receipts.extend(found.receipts)
            self._changes += 1
        self.restored = found

    def save(self) -> None:
        """It waits for neither the database nor a sync, and so outlasts a kill but no power cut."""
        with self._lock:
            if (changes := self._changes) == self._saved_changes:
                return
            entries, receipts = tuple(self._entries.values()), tuple(self._receipts)
        if entries or receipts:
            content = Unstored(entries=entries, receipts=receipts).model_dump_json().encode()
            write_atomically(self.file, content, PRIVATE, durable=False)
        else:
            self.file.unlink(missing_ok=True)
        self._saved_changes = changes
