"""Makes events of reports, and has them shown, stored and delivered, away from the scoring."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from fedfire.progress import count, log
from fedfire.watch.archive import Archive
from fedfire.watch.delivery.courier import Courier, Destination
from fedfire.watch.events import Area, Event
from fedfire.watch.happening import Fault, Happening
from fedfire.watch.sentry import Report

_TICK_S = 2
_DELIVERY = "delivery to "


class Clerk:
    def __init__(
        self,
        show: Callable[[Event], None],
        archive: Archive | None = None,
        destinations: Sequence[Destination] = (),
        utc_s: Callable[[], float] = time.time,
    ) -> None:
        self._show, self._archive, self._utc_s = show, archive, utc_s
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
        self._open: dict[tuple[str | None, str], str] = {}
        """The incident of each open alarm and fault, by camera and what it is."""
        self.troubles: dict[str, str] = {}
        """The open faults of the watch as a whole, with their reasons."""
        self.couriers = [Courier(each, self._live, self._settle) for each in destinations]
        self._faults = {c: Fault(_DELIVERY + c.destination.name) for c in self.couriers}
        self._storage = Fault("storage")
        self._began_s = time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() and all(c.is_alive for c in self.couriers)

    def report(self, report: Report) -> None:
        """Returns at once, from any thread."""
        self._reports.put(report)

    def start(self) -> None:
        owed, left_open = self._archive.left_over() if self._archive else ([], [])
        couriers = {courier.destination.name: courier for courier in self.couriers}
        for name, event in owed:
            if name in couriers:
                couriers[name].add(event)
        for name in {name for name, _ in owed} - couriers.keys():
            log.warning("Events wait for %s, which is no longer among the destinations.", name)
        for last in left_open:
            self._open[last.camera, "alarm" if last.is_alarm else last.label] = last.incident
            ending = Happening("alarm_end" if last.is_alarm else "fault_end", last.label, 0)
            self.file(Report(last.camera, replace(ending, reason="watch restarted")))
        for courier in self.couriers:
            courier.start()
        self._thread.start()

    def close(self, patience_s: float) -> int:
        """Gives delivery that long. Returns how many messages are still owed."""
        self._reports.put(None)
        self._thread.join()
        deadline_s = time.monotonic() + patience_s
        owed = {c.destination.name: c.close(deadline_s) for c in self.couriers}
        if self._archive:
            self._archive.close()
        for name, number in owed.items():
            if number:
                log.warning("%s has not had %s yet.", name, count(number, "event"))
        return sum(owed.values())

    def file(self, report: Report) -> None:
        happening = report.happening
        key, id = (
            (report.camera, "alarm" if happening.is_alarm else happening.label),
            uuid.uuid4().hex,
        )
        incident = self._open.setdefault(key, id)
        if happening.kind.endswith("_end"):
            del self._open[key]
        if report.camera is None and happening.kind == "fault_start":
            self.troubles[happening.label] = happening.reason or ""
        elif report.camera is None:
            self.troubles.pop(happening.label, None)
        names, detail = self._archive.pictures_of(report) if self._archive else ({}, None)
        event = Event(
            event=happening.kind,
            id=id,
            incident=incident,
            utc=utc_text(self._utc_s()),
            camera=report.camera,
            time_s=round(happening.time_s, 3),
            label=happening.label,
            reason=happening.reason,
            score=happening.score and round(happening.score, 4),
            boxes=tuple(map(Area.of, happening.boxes)),
            **names,
        )
        if self._archive:  # First, so that a delivery is never settled before it is owed.
            self._archive.keep(event, lambda each: self._owed_to(each, event), detail)
        for courier in self.couriers:
            courier.add(event)
        with suppress(OSError):  # The output may be on the full disk.
            self._show(event)

    def _run(self) -> None:
        while True:
            try:
                if (report := self._reports.get(timeout=_TICK_S)) is None:
                    return
                self.file(report)
            except queue.Empty:
                if self._archive:
                    self._archive.keep(None, self._owed_to)
            now_s = time.monotonic() - self._began_s
            troubles = [(self._faults[courier], courier.fault) for courier in self.couriers]
            for fault, why in [*troubles, (self._storage, self._archive and self._archive.fault)]:
                for happening in fault.note(bool(why), now_s, why or None):
                    self.file(Report(None, happening))

    def _owed_to(self, event: Event, newest: Event | None = None) -> list[str]:
        return [c.destination.name for c in self.couriers if event is newest or c.owes(event)]

    def _live(self) -> list[str]:
        return [incident for (_, what), incident in list(self._open.items()) if what == "alarm"]

    def _settle(self, event: Event, destination: str, refused: str | None) -> None:
        if self._archive:
            self._archive.settle(event, destination, refused)


def utc_text(time_s: float) -> str:
    return (
        datetime.fromtimestamp(time_s, UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )
