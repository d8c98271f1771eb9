"""Storing events without holding up an alarm. It runs the event and evidence writers."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fedfire.errors import ModelError, RunError
from fedfire.progress import count, log
from fedfire.threads import JobQueue, join_within, start_thread, wait_until
from fedfire.watch.events.backlog import Backlog
from fedfire.watch.events.event_writer import EventWriter, OnLeftOpen, OnOwed
from fedfire.watch.events.evidence import Evidence, EvidenceWriter
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.state_lock import StateLock
from fedfire.watch.events.storage_monitor import StorageMonitor
from fedfire.watch.events.store import DeliveryReceipt, EventStore, StoredEvent

_EVENTS_SHARE, _MEDIA_SHARE, _NEAR_MISS_SHARE = 0.15, 0.8, 0.03
_OPENING_S, _CLOSING_S = 5, 2
_TICK_S, _RETRY_S, _PROBE_S = 0.25, 1, 20


class Recorder:
    """One thread writes the database. Another, which never syncs, keeps the lock and backlog."""

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        self.folder, self.monitor = folder, StorageMonitor(folder)
        self._media_bytes = int(_MEDIA_SHARE * quota_bytes)
        self.near_miss_bytes = int(_NEAR_MISS_SHARE * quota_bytes)
        self._lock, self._backlog = StateLock(folder), Backlog(folder)
        store = EventStore(folder, int(_EVENTS_SHARE * quota_bytes))
        self._writer = EventWriter(store, self._backlog, self._lock, self.monitor)
        self._evidence: EvidenceWriter | None = None
        self._others = JobQueue(max_waiting=2)
        self._rival: RunError | None = None
        self._opened, self._closed = threading.Event(), threading.Event()
        self._has_work = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def may_write(self) -> bool:
        return self._lock.is_held

    @property
    def unstored(self) -> int:
        return self._backlog.events

    def open(self) -> None:
        """Raises `RunError` if another watch has the folder. All else is a fault."""
        self._threads.append(start_thread(self._keep_folder))
        self._opened.wait(_OPENING_S)
        if self._rival:
            raise self._rival

    def start(self, on_owed: OnOwed, on_left_open: OnLeftOpen) -> None:
        """Each function is called as soon as it is known what the last watch left."""
        self._threads.append(start_thread(self._writer.run, on_owed, on_left_open))

    def add(self, stored: StoredEvent) -> None:
        self._backlog.add(stored)
        self._writer.wake()
        if stored.event.is_alarm:  # The backlog's file outlasts a kill sooner than a commit does.
            self._has_work.set()

    def settle(self, receipt: DeliveryReceipt) -> None:
        """If this is never stored, the event is delivered again after a restart."""
        self._backlog.settle(receipt)
        self._writer.wake()

    def write_evidence(self, pending: PendingEvent, snapshot: bytes, timeout_s: float) -> Evidence:
        if self._evidence and self.may_write:
            return self._evidence.write(pending, snapshot, timeout_s)
        return Evidence()

    def write_in_background(self, write: Callable[[], None]) -> None:
        """For any other write to the folder. It is left out while this watch lacks the lock."""

        def job() -> None:
            if self.may_write:
                with self.monitor.guard("other"):
                    write()

        self._others.submit(job)

    def flush(self, timeout_s: float) -> None:
        """Waits until all is written, or is known not to be."""
        monitor = self.monitor

        def is_done() -> bool:
            has_failed = monitor.failure_of("events") or monitor.failure_of("folder")
            has_events = has_failed or self._writer.is_idle
            return bool(has_events) and all(jobs.is_idle for jobs in self._queues())

        wait_until(lambda: monitor.is_stalled or is_done(), timeout_s)

    def close(self) -> None:
        self._writer.close()
        for jobs in self._queues():
            jobs.close()
        self._closed.set()
        self._has_work.set()
        join_within([*self._threads, *(jobs.thread for jobs in self._queues())], _CLOSING_S)
        if self.unstored:
            log.warning(
                "%s could not be stored in %s%s.",
                count(self.unstored, "event"),
                self.folder,
                " yet. The next start will try again" * self._backlog.is_saved,
            )

    def _queues(self) -> list[JobQueue]:
        return [*(self._evidence.queues if self._evidence else ()), self._others]

    def _keep_folder(self) -> None:
        probed_s, is_last = float("-inf"), False
        while not is_last:
            self._has_work.clear()
            is_last = self._closed.is_set()
            with self.monitor.guard("folder"):
                self._hold_folder()
            self._opened.set()
            if self.may_write and self._backlog.restored:
                with self.monitor.guard("backlog"), suppress(OSError):  # The database says why.
                    self._backlog.save()
            every_s = _RETRY_S if self.monitor.failure_of("pictures") else _PROBE_S
            if self._evidence and self.may_write and time.monotonic() - probed_s >= every_s:
                probed_s = time.monotonic()
                self._evidence.probe()
            self._has_work.wait(0 if is_last else _TICK_S)
        self._lock.release()

    def _hold_folder(self) -> None:
        if has_vanished := self._lock.has_vanished():
            self.monitor.notice(f"{self.folder} or its lock was deleted, and has been made again")
        if has_vanished or not self.may_write:
            try:
                self._lock.take()
            except RunError as error:
                self._rival = error
                raise
        if not self._backlog.restored:
            self._restore()
        if not self._evidence:
            self._evidence = EvidenceWriter(self.folder, self._media_bytes, self.monitor)

    def _restore(self) -> None:
        try:
            self._backlog.restore()
        except ModelError:
            aside = self._backlog.file.replace(self._backlog.file.with_suffix(".damaged"))
            self.monitor.notice(f"the last watch's unstored events cannot be read; see {aside}")
            self._backlog.restore()
