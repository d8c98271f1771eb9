"""Reading and annotating the stored alarms and faults. No query grows with their number."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

from fedfire.watch.events.event import AlarmDetail, Event, seconds_of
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
    """Its id."""
    label: str
    score: float | None
    snapshot: str | None
    ended_utc: str | None
    end_reason: str | None
    latest: int | None
    news: int | None
    mark: str
    note: str
    acknowledged_utc: str | None = None
    acknowledged_by: str | None = None
    """Both are of its first acknowledgement."""


@dataclass(frozen=True)
class Announcement:
    """An event that called for an acknowledgement, and when it got one."""

    id: str
    utc_s: float
    acknowledged_s: float | None = None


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
_FIRST = (
    "(SELECT a.{} FROM acknowledgements a WHERE incident = incidents.id ORDER BY up_to LIMIT 1)"
)
_OWN_COLUMNS = ", ".join(field.name for field in fields(Incident)[:-2])
_SELECT = f"SELECT {_OWN_COLUMNS}, {_FIRST.format('utc')}, {_FIRST.format('user')} FROM incidents"


class Incidents:
    def __init__(self, state: Path) -> None:
        self._database = open_database(state, busy_s=10)
        with self._database.transaction(writes=False):  # A damaged file is refused at once.
            pass

    def page(self, selection: IncidentFilter, before: int | None, size: int) -> list[Incident]:
        """Newest first, from just after the incident with the number `before`.

        They are in the order of their arrival, so a wrong clock hides no new alarm. A period is in
        the order of its times.
        """
        given = {name: value for name in FILTERS if (value := getattr(selection, name)) is not None}
        where = " AND ".join(f"{name} = :{name}" for name in ("kind", *given))
        values = {"kind": selection.kind, **given, "before": before or _LAST, "size": size}
        with self._database.transaction(writes=False) as db:
            if selection.from_utc or selection.until_utc:
                last = db.execute("SELECT utc FROM incidents WHERE number = ?", [before]).fetchone()
                until, number = min((selection.until_utc or "~", 0), (*(last or "~"), before or 0))
                values |= {"from": selection.from_utc or "", "until": until, "before": number}
                index, order = index_for([*given, "utc"]), "utc DESC, number DESC"
                where += " AND utc BETWEEN :from AND :until AND (utc < :until OR number < :before)"
            else:
                index, order = index_for(given), "number DESC"
                where += " AND number < :before"
            query = f"{_SELECT} INDEXED BY {index} WHERE {where} ORDER BY {order} LIMIT :size"
            return [Incident(*row) for row in db.execute(query, values)]

    def batches(self, selection: IncidentFilter) -> Iterator[list[Incident]]:
        """Each is read apart, since the watch cannot write while anybody reads."""
        before = None
        while batch := self.page(selection, before, _BATCH):
            yield batch
            before = batch[-1].number

    def faults_of_watch(self, from_utc: str, until_utc: str) -> list[Incident]:
        """Those of the watch as a whole that were open at some time in that period."""
        query = (
            f"{_SELECT} INDEXED BY {index_for(['camera', 'utc'])} WHERE kind = 'fault'"
            " AND camera IS NULL AND utc < ? AND coalesce(ended_utc, '~') >= ? ORDER BY utc"
        )
        with self._database.transaction(writes=False) as db:
            return [Incident(*row) for row in db.execute(query, (until_utc, from_utc))]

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
            for kind in ("alarm", "fault", "suppressed"):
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

    def news_of(self, ids: Iterable[str]) -> dict[str, list[Announcement]]:
        query = (
            "SELECT id, utc, (SELECT a.utc FROM acknowledgements a WHERE a.incident = e.incident"
            " AND up_to >= number ORDER BY up_to LIMIT 1) FROM events e WHERE incident = ?"
            " AND event != 'alarm_end' AND json_extract(json, '$.reason') IS NOT 'repeat'"
        )
        with self._database.transaction(writes=False) as db:
            return {
                incident: [
                    Announcement(id, seconds_of(utc), seconds_of(answered) if answered else None)
                    for id, utc, answered in db.execute(query, [incident])
                ]
                for incident in ids
            }

    def acknowledge(self, news: int, id: str | None, user: str, utc: str) -> list[Incident]:
        """One incident or all, but only as far as the news that the person was shown. Gives those
        that were waiting for it."""
        which = "WHERE news <= ? AND id = coalesce(?, id)"
        with self._database.transaction() as db:
            found = [Incident(*row) for row in db.execute(f"{_SELECT} {which}", (news, id))]
            db.executemany(
                "INSERT OR IGNORE INTO acknowledgements VALUES (?, ?, ?, ?)",
                ((each.id, each.news, utc, user) for each in found),
            )
            db.execute(f"UPDATE incidents SET news = NULL {which}", (news, id))
        return found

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

    def remove_missed(self, id: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM incidents WHERE id = ? AND label = ?", (id, MISSED))

    def _change(self, rest: str, *values: object) -> None:
        with self._database.transaction() as db:
            db.execute(f"UPDATE incidents SET {rest}", values)
