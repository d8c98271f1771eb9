"""Gives each pending event its id, and hands it to destinations, recorder and output."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count as numbers
from typing import cast

from fedfire.errors import ModelError
from fedfire.progress import count, log
from fedfire.threads import join_within, start_thread, wait_until
from fedfire.watch.events.event import Event, local_text, utc_text
from fedfire.watch.events.evidence import Evidence
from fedfire.watch.events.incidents import Announcement, Incidents
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.recorder import Recorder
from fedfire.watch.events.snapshots import Snapshots, snapshot_of
from fedfire.watch.events.store import DeliveryReceipt, StoredEvent
from fedfire.watch.events.transition import EventKind, FaultTimer, Transition
from fedfire.watch.notify.deliveries import DeliveryRouter
from fedfire.watch.notify.interface import Destination
from fedfire.watch.notify.worker import DeliveryWorker
from fedfire.watch.proof.audit import AuditLog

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
        console_url: str | None = None,
    ) -> None:
        """`takes_over` delivers what the last watch owed, and ends what it left open."""
        self._show, self._recorder, self._snapshots = show, recorder, snapshots
        self._pending: queue.PriorityQueue[tuple[bool, int, PendingEvent]] = queue.PriorityQueue()
        self._numbers, self._lock, self._closed = numbers(), threading.Lock(), threading.Event()
        self._replacing = threading.Lock()
        self._open: dict[tuple[str | None, str], Event] = {}
        """The first event of each open alarm and fault, by its subject."""
        self._updates: dict[tuple[str | None, str], Event] = {}
        """The last update of each open alarm that called for attention."""
        self._untold: dict[str, Event] = {}
        """The open faults that no destination has taken yet, by their ids."""
        self._takes_over, self._console_url = takes_over, console_url
        self._deliveries = DeliveryRouter(destinations, self._settle)
        self._news: dict[str, list[Announcement]] = {}
        self._storage, self._began_s = FaultTimer("storage"), time.monotonic()
        if recorder:
            recorder.start(self._restore, self._end_left_open)
            start_thread(self._keep_escalation_records, recorder)
        self._thread = start_thread(self._run)

    @property
    def workers(self) -> list[DeliveryWorker]:
        return self._deliveries.workers

    @property
    def is_alive(self) -> bool:
        with self._replacing:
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

    def send_to(self, destinations: Sequence[Destination]) -> None:
        with self._replacing, self._lock:
            self._deliveries.replace(destinations, [*self._open.values(), *self._updates.values()])

    def submit(self, pending: PendingEvent) -> None:
        """Returns at once. Alarms go ahead of the faults that wait."""
        self._pending.put((not pending.transition.is_alarm, next(self._numbers), pending))

    def dispatch(self, pending: PendingEvent, utc_s: float | None = None) -> None:
        """Returns once the event is handed on, so that events keep the caller's order."""
        snapshot, evidence = self._snapshot_of(pending), Evidence()
        if snapshot and self._recorder:
            timeout_s = _SNAPSHOT_S * self._pending.empty()
            evidence = self._recorder.write_evidence(pending, snapshot, timeout_s)
        event = _event_of(pending, utc_s or time.time())
        with self._lock:
            first = self._open.setdefault(event.subject, event)
            if event.is_end:
                del self._open[event.subject]
                self._updates.pop(event.subject, None)
                self._untold.pop(first.id, None)
            elif not (event.is_alarm or event.is_about_silence):
                self._untold[first.id] = first
            files = {"snapshot": evidence.snapshot, "clip": evidence.clip}
            event = self._within(first, event).model_copy(update=files)
            if first.id == event.id and not event.is_end:
                self._open[event.subject] = event
            elif event.is_news:
                self._updates[event.subject] = event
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
        transitions = self._deliveries.tick(self._news, now_s)
        why = self._recorder.monitor.fault if self._recorder else None
        for transition in transitions + self._storage.note(bool(why), now_s, why):
            self.dispatch(PendingEvent(None, transition))

    def _keep_escalation_records(self, recorder: Recorder) -> None:
        """Reads the acknowledgements, and logs what was escalated, on a thread that may hang."""
        while not self._closed.wait(_TICK_S):
            while self._deliveries.escalated and recorder.may_write:
                name, event = self._deliveries.escalated.popleft()
                with suppress(ModelError, OSError):
                    audit = AuditLog(recorder.folder)
                    audit.note("fedfire", "escalated", event.camera_id, event.incident, name)
            if not (ids := self._deliveries.undecided):
                self._news = {}
            elif recorder.may_write:
                with suppress(ModelError, OSError, ValueError):  # The alarm then goes on.
                    self._news = Incidents(recorder.folder).news_of(ids)

    def _within(self, first: Event, event: Event) -> Event:
        """All of an incident's events give the camera's name as it was when the incident began."""
        url = self._console_url
        link = url and f"{url.rstrip('/')}/alarms/{first.incident}"
        return event.model_copy(
            update={"incident": first.incident, "camera": first.camera, "link": link}
        )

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
            names = self._deliveries.names_for(stored.event)
            self._recorder.add(stored.model_copy(update={"destinations": names}))
        self._deliveries.add(stored.event)
        if (
            stored.event.kind == "suppressed"
        ):  # Programs read the output, and have not asked for these.
            log.info("%s", stored.event.sentence())
            return
        with suppress(OSError):  # The output may be on the full disk.
            self._show(stored.event)

    def _settle(self, event: Event, destination: str, refused: str | None) -> None:
        remote = {w.destination.name for w in self.workers if not w.destination.is_local}
        if not refused and (destination in remote or not remote):
            self._untold.pop(event.id, None)
        if self._recorder:
            self._recorder.settle(
                DeliveryReceipt(id=event.id, destination=destination, refused=refused)
            )

    def _restore(self, owed: Sequence[tuple[str, Event]]) -> None:
        if self._takes_over:
            self._deliveries.restore(owed)

    def _end_left_open(self, left_open: Sequence[Event]) -> None:
        with self._lock:
            for last in left_open if self._takes_over else ():
                kind = cast(EventKind, f"{last.kind}_end")
                ending = Transition(kind, last.label, 0, "watch restarted")
                pending = PendingEvent(last.camera, ending, camera_id=last.camera_id)
                self._deliver(
                    StoredEvent(event=self._within(last, _event_of(pending, time.time())))
                )


def _event_of(pending: PendingEvent, utc_s: float) -> Event:
    transition, id = pending.transition, uuid.uuid4().hex
    # It may name a file, whose name need not be text that JSON can hold.
    reason = transition.reason and transition.reason.encode(errors="backslashreplace").decode()
    return Event(
        event=transition.kind,
        id=id,
        incident=id,
        utc=utc_text(utc_s),
        local_time=local_text(utc_s),
        camera=pending.camera,
        camera_id=pending.camera_id,
        time_s=round(transition.time_s, 3),
        label=transition.label,
        reason=reason,
        score=transition.score and round(transition.score, 4),
        boxes=transition.boxes,
    )
