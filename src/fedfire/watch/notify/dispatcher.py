"""Gives each pending event its id, and hands it to destinations, recorder and output."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count as numbers

from fedfire.progress import count, log
from fedfire.threads import join_within, start_thread, wait_until
from fedfire.watch.events.event import DELIVERY_LABEL, Event, utc_text
from fedfire.watch.events.evidence import Evidence
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.events.snapshots import Snapshots, snapshot_of
from fedfire.watch.events.store import DeliveryReceipt, StoredEvent
from fedfire.watch.events.transition import EventKind, FaultTimer, Transition
from fedfire.watch.notify.interface import Destination
from fedfire.watch.notify.worker import DeliveryWorker

_TICK_S = 0.25
_SNAPSHOT_S = 0.25
"""The longest that an event waits for its snapshot's file, and only if no other alarm waits."""


class EventDispatcher:
    """It never touches the disk or the network itself, so neither can hold up an alarm."""

    def __init__(
        self,
        show: Callable[[Event], None],
        recorder: Recorder | None = None,
        destinations: Sequence[Destination] = (),
        snapshots: Snapshots | None = None,
        takes_over: bool = True,
    ) -> None:
        """`takes_over` delivers what the last watch owed, and ends what it left open."""
        self._show, self._recorder, self._snapshots = show, recorder, snapshots
        self._pending: queue.PriorityQueue[tuple[bool, int, PendingEvent]] = queue.PriorityQueue()
        self._numbers, self._lock, self._closed = numbers(), threading.Lock(), threading.Event()
        self._open: dict[tuple[str | None, str], Event] = {}
        """The first event of each open alarm and fault, by its subject."""
        self._untold: dict[str, Event] = {}
        """The open faults that no destination has taken yet, by their ids."""
        self._remote = {each.name for each in destinations if not each.is_local}
        self._takes_over = takes_over
        self.workers = [DeliveryWorker(each, self._settle) for each in destinations]
        self._sources: dict[FaultTimer, Callable[[], str | None]] = {
            FaultTimer(DELIVERY_LABEL + worker.destination.name): worker.poll_fault
            for worker in self.workers
        }
        self._began_s = time.monotonic()
        if recorder:
            self._sources[FaultTimer("storage")] = lambda: recorder.monitor.fault
            recorder.start(self._restore, self._end_left_open)
        self._thread = start_thread(self._run)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() and all(each.thread.is_alive() for each in self.workers)

    @property
    def faults(self) -> dict[str, str]:
        """Those of the watch as a whole that are open, with their reasons."""
        return {e.label: e.reason or "" for e in self._open.copy().values() if e.camera is None}

    @property
    def untold_fault(self) -> Event | None:
        return next(iter(self._untold.copy().values()), None)

    @property
    def is_done(self) -> bool:
        """Whether every event has been stored and delivered."""
        is_unstored = self._recorder and self._recorder.unstored
        return not (is_unstored or any(worker.waiting for worker in self.workers))

    def submit(self, pending: PendingEvent) -> None:
        """Returns at once. Alarms go ahead of the faults that wait."""
        self._pending.put((not pending.transition.is_alarm, next(self._numbers), pending))

    def dispatch(self, pending: PendingEvent, utc_s: float | None = None) -> None:
        """Returns once the event is handed on, so that events keep the caller's order."""
        transition, id, utc = pending.transition, uuid.uuid4().hex, utc_text(utc_s or time.time())
        snapshot, evidence = self._snapshot_of(pending), Evidence()
        if snapshot and self._recorder:
            timeout_s = _SNAPSHOT_S * self._pending.empty()
            evidence = self._recorder.write_evidence(pending, snapshot, timeout_s)
        event = _event_of(transition, pending.camera, id, id, utc)
        with self._lock:
            first = self._open.setdefault(event.subject, event)
            if event.is_end:
                del self._open[event.subject]
                self._untold.pop(first.id, None)
            elif not event.is_alarm:
                self._untold[first.id] = first
            more = {"incident": first.id, "snapshot": evidence.snapshot, "clip": evidence.clip}
            event = event.model_copy(update=more)
            if snapshot and self._snapshots:
                self._snapshots.keep(event, snapshot)
            detail = pending.detail and pending.detail.model_copy(
                update={"frames": evidence.frames}
            )
            self._deliver(StoredEvent(event=event, detail=detail))

    def close(self, timeout_s: float) -> None:
        """Gives storing and delivery that long."""
        deadline_s, recorder = time.monotonic() + timeout_s, self._recorder
        self._closed.set()
        self._thread.join()
        if recorder:
            recorder.flush(timeout_s)
            self._note_faults()
        wait_until(lambda: not any(w.waiting for w in self.workers), deadline_s - time.monotonic())
        for worker in self.workers:
            worker.close()
            if waiting := worker.waiting:
                name = worker.destination.name
                log.warning("%s has not yet received %s.", name, count(waiting, "event"))
        if recorder:
            recorder.flush(max(1, deadline_s - time.monotonic()))
        join_within((worker.thread for worker in self.workers), 3)

    def _run(self) -> None:
        while not (self._closed.is_set() and self._pending.empty()):
            with suppress(queue.Empty):
                self.dispatch(self._pending.get(timeout=_TICK_S)[-1])
            self._note_faults()

    def _note_faults(self) -> None:
        now_s = time.monotonic() - self._began_s
        for fault, poll in self._sources.items():
            why = poll()
            for transition in fault.note(bool(why), now_s, why):
                self.dispatch(PendingEvent(None, transition))

    def _snapshot_of(self, pending: PendingEvent) -> bytes | None:
        if not (pending.image and self._recorder):
            return None
        try:
            return snapshot_of(pending.image, pending.transition)
        except Exception as error:  # The event is worth more than its picture.
            log.warning("%s: no snapshot can be made (%s).", pending.camera, type(error).__name__)
            return None

    def _deliver(self, stored: StoredEvent) -> None:
        if self._recorder:  # First, so that a delivery is never settled before it is owed.
            names = tuple(worker.destination.name for worker in self.workers)
            self._recorder.add(stored.model_copy(update={"destinations": names}))
        for worker in self.workers:
            worker.add(stored.event)
        with suppress(OSError):  # The output may be on the full disk.
            self._show(stored.event)

    def _settle(self, event: Event, destination: str, refused: str | None) -> None:
        if not refused and (destination in self._remote or not self._remote):
            self._untold.pop(event.id, None)
        if self._recorder:
            self._recorder.settle(
                DeliveryReceipt(id=event.id, destination=destination, refused=refused)
            )

    def _restore(self, owed: Sequence[tuple[str, Event]]) -> None:
        workers = {worker.destination.name: worker for worker in self.workers}
        for name in {name for name, _ in owed if self._takes_over}:
            if name in workers:
                workers[name].restore([event for each, event in owed if each == name])
            else:
                log.warning("Events wait for %s, which is no longer among the destinations.", name)

    def _end_left_open(self, left_open: Sequence[Event]) -> None:
        with self._lock:
            for last in left_open if self._takes_over else ():
                kind: EventKind = "alarm_end" if last.is_alarm else "fault_end"
                ending = Transition(kind, last.label, 0, "watch restarted")
                id, utc = uuid.uuid4().hex, utc_text(time.time())
                self._deliver(
                    StoredEvent(event=_event_of(ending, last.camera, id, last.incident, utc))
                )


def _event_of(
    transition: Transition, camera: str | None, id: str, incident: str, utc: str
) -> Event:
    reason = (
        transition.reason
    )  # It may name a file, whose name need not be text that JSON can hold.
    return Event(
        event=transition.kind,
        id=id,
        incident=incident,
        utc=utc,
        camera=camera,
        time_s=round(transition.time_s, 3),
        label=transition.label,
        reason=reason and reason.encode(errors="backslashreplace").decode(),
        score=transition.score and round(transition.score, 4),
        boxes=transition.boxes,
    )
