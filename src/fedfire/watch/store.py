"""Every event, and what each destination is still owed, in one SQLite file."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from fedfire.progress import count, log
from fedfire.storage.database import Database
from fedfire.watch.events import Event

FILE_NAME = "events.sqlite"
_TABLES = """
CREATE TABLE events (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, incident TEXT NOT NULL,
    event TEXT NOT NULL, utc TEXT NOT NULL, camera TEXT, label TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE open (incident TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE owed (
    id TEXT, destination TEXT, refused TEXT, PRIMARY KEY (id, destination)) WITHOUT ROWID"""
_DELIVERED = "id NOT IN (SELECT id FROM owed WHERE refused IS NULL)"


class Store:
    """Age is the order of arrival, so a clock that jumps deletes nothing."""

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        advice = "Free some space; if it is damaged, move it away."
        # A reader that holds the file, such as a backup, must not hold up an alarm.
        self._database = Database(folder / FILE_NAME, 1, _TABLES, advice, busy_s=1)
        self._quota_bytes = quota_bytes

    def add(self, event: Event, destinations: Iterable[str]) -> None:
        row = event.model_dump() | {"json": event.to_json()}
        with self._database.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO events VALUES"
                " (NULL, :id, :incident, :event, :utc, :camera, :label, :json)",
                row,
            )
            if event.event.endswith("_end"):
                db.execute("DELETE FROM open WHERE incident = :incident", row)
            else:
                db.execute("INSERT OR REPLACE INTO open VALUES (:incident, :json)", row)
            owed = ((event.id, name) for name in destinations)
            db.executemany("INSERT OR IGNORE INTO owed VALUES (?, ?, NULL)", owed)
            self._prune(db)

    def settle(self, event: Event, destination: str, refused: str | None) -> None:
        """A message that was refused for good is set aside with the reason."""
        with self._database.transaction() as db:
            which = "WHERE id = ? AND destination = ?"
            if refused:
                db.execute(f"UPDATE owed SET refused = ? {which}", (refused, event.id, destination))
            else:
                db.execute(f"DELETE FROM owed {which}", (event.id, destination))

    def owed(self) -> list[tuple[str, Event]]:
        query = "SELECT destination, json FROM owed JOIN events USING (id) WHERE refused IS NULL"
        with self._database.transaction() as db:
            rows = db.execute(f"{query} ORDER BY number")
            return [(name, Event.model_validate_json(text)) for name, text in rows]

    def left_open(self) -> list[Event]:
        """The last event of each alarm or fault that has no end."""
        with self._database.transaction() as db:
            return [Event.model_validate_json(t) for (t,) in db.execute("SELECT json FROM open")]

    def _prune(self, db: sqlite3.Connection) -> None:
        """The oldest tenth goes, and what is still owed only if that is not enough."""
        for which in (_DELIVERED, "true"):
            (used,) = db.execute(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            if used <= self._quota_bytes:
                return
            tenth = db.execute("SELECT count(*) / 10 + 1 FROM events").fetchone()
            oldest = f"SELECT number FROM events WHERE {which} ORDER BY number LIMIT ?"
            gone = db.execute(f"DELETE FROM events WHERE number IN ({oldest})", tenth).rowcount
            db.execute("DELETE FROM owed WHERE id NOT IN (SELECT id FROM events)")
            if which == "true":
                log.warning("The quota is full: dropped %s.", count(gone, "old event"))
