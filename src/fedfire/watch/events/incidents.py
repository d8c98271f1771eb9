"""Reading and annotating the stored alarms and faults. No query grows with their number."""

import sqlite3
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

from fedfire.watch.events.event import AlarmDetail, Event
from fedfire.watch.events.store import FILTERS, index_for, open_database

MISSED = "missed"
"""The label of an event that the watch did not see, and a person did."""
MAX_COUNTED = 100
_MAX_EVENTS = 50
_BANNER_S = 2
_BATCH = 500
_LAST = 2**62


@dataclass(frozen=True)
class Incident:
    number: int
    id: str
    kind: str
    utc: str
    camera: str | None
    label: str
    score: float | None
    snapshot: str | None
    ended_utc: str | None
    end_reason: str | None
    latest: int | None
    news: int | None
    mark: str
    note: str


@dataclass(frozen=True)
class IncidentFilter:
    """None lets everything through. The mark of an unmarked incident is the empty text."""

    kind: str = "alarm"
    camera: str | None = None
    label: str | None = None
    mark: str | None = None
    from_utc: str | None = None
    until_utc: str | None = None


IncidentEvent = tuple[Event, AlarmDetail | None]
_SELECT = f"SELECT {', '.join(field.name for field in fields(Incident))} FROM incidents"


class Incidents:
    def __init__(self, state: Path) -> None:
        self._database = open_database(state, busy_s=10)
        with self._database.transaction(writes=False):  # A damaged file is refused at once.
            pass

    def page(self, selection: IncidentFilter, before: int | None, size: int) -> list[Incident]:
        """Newest first, from just below the number `before`."""
        given = {name: value for name in FILTERS if (value := getattr(selection, name)) is not None}
        with self._database.transaction(writes=False) as db:
            low, high = _numbers(db, selection)
            where = " AND ".join(f"{name} = ?" for name in ("kind", *given))
            rows = db.execute(
                f"{_SELECT} INDEXED BY {index_for(given)} WHERE {where} AND number BETWEEN ? AND ?"
                " ORDER BY number DESC LIMIT ?",
                [
                    selection.kind,
                    *given.values(),
                    low,
                    min(high, before - 1) if before else high,
                    size,
                ],
            )
            return [Incident(*row) for row in rows]

    def batches(self, selection: IncidentFilter) -> Iterator[list[Incident]]:
        """Each is read apart, since the watch cannot write while anybody reads."""
        before = None
        while batch := self.page(selection, before, _BATCH):
            yield batch
            before = batch[-1].number

    def get(self, id: str) -> Incident | None:
        with self._database.transaction(writes=False) as db:
            row = db.execute(f"{_SELECT} WHERE id = ?", [id]).fetchone()
        return Incident(*row) if row else None

    def unacknowledged(self) -> list[Incident]:
        """Every page's banner asks this, and must show an alarm even while the file is held."""
        query = f"{_SELECT} WHERE news IS NOT NULL ORDER BY news DESC LIMIT ?"
        with replace(self._database, busy_s=_BANNER_S).transaction(writes=False) as db:
            return [Incident(*row) for row in db.execute(query, [MAX_COUNTED])]

    def cameras(self) -> list[str]:
        """Hops from name to name in the index."""
        with self._database.transaction(writes=False) as db:
            names = set()
            query = "SELECT min(camera) FROM incidents WHERE kind = ? AND camera > ?"
            for kind in ("alarm", "fault"):
                name = ""
                while name := db.execute(query, (kind, name)).fetchone()[0]:
                    names.add(name)
            return sorted(names)

    def steps(self, id: str, up_to: int = _LAST) -> list[IncidentEvent]:
        """Its first events and its last, in order."""
        some = (
            "SELECT number FROM events WHERE incident = :id AND number <= :up_to"
            " ORDER BY number {} LIMIT :most"
        )
        query = (
            f"SELECT json, detail FROM events WHERE number IN ({some.format('')})"
            f" OR number IN ({some.format('DESC')}) ORDER BY number"
        )
        with self._database.transaction(writes=False) as db:
            rows = db.execute(
                query, {"id": id, "up_to": up_to, "most": _MAX_EVENTS // 2}
            ).fetchall()
        return [
            (
                Event.model_validate_json(event),
                AlarmDetail.model_validate_json(detail) if detail else None,
            )
            for event, detail in rows
        ]

    def acknowledge(self, news: int, id: str | None = None) -> None:
        """One incident or all, but only as far as the news that the person was shown."""
        self._change("news = NULL WHERE news <= ? AND id = coalesce(?, id)", news, id)

    def set_mark(self, id: str, mark: str) -> None:
        self._change("mark = ? WHERE id = ?", mark, id)

    def set_note(self, id: str, note: str) -> None:
        self._change("note = ? WHERE id = ?", note, id)

    def add_missed(self, camera: str, utc: str, snapshot: str) -> Incident:
        with self._database.transaction() as db:
            db.execute(
                "INSERT INTO incidents (id, kind, utc, camera, label, snapshot, ended_utc)"
                " VALUES (?, 'alarm', ?, ?, ?, ?, ?)",
                (id := uuid.uuid4().hex, utc, camera, MISSED, snapshot, utc),
            )
            return Incident(*db.execute(f"{_SELECT} WHERE id = ?", [id]).fetchone())

    def _change(self, rest: str, *values: object) -> None:
        with self._database.transaction() as db:
            db.execute(f"UPDATE incidents SET {rest}", values)


def _numbers(db: sqlite3.Connection, selection: IncidentFilter) -> tuple[int, int]:
    """The first incident of the period and its last. Incidents are numbered as they arrive."""
    low, high = 0, _LAST
    if selection.from_utc:
        query = "SELECT number FROM incidents WHERE utc >= ? ORDER BY utc, number LIMIT 1"
        (low,) = db.execute(query, [selection.from_utc]).fetchone() or [high]
    if selection.until_utc:
        query = "SELECT number FROM incidents WHERE utc < ? ORDER BY utc DESC, number DESC LIMIT 1"
        (high,) = db.execute(query, [selection.until_utc]).fetchone() or [0]
    return low, high
