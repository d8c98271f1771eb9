"""A site's journal: what it has replied in each round, on disk before it is sent.

A site that answered two different requests in one round could be made to give its update away.
Never restore a journal from a backup: it lives and dies with the site's keys.
"""

import json
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedfire.errors import ModelError
from fedfire.privacy.messages import parse
from fedfire.privacy.refusals import SecondRequest, WrongRound
from fedfire.privacy.wire import Buffer
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.database import Database

FILE_NAME = "journal.sqlite"
_ADVICE = "Never restore it from a backup: this site must make new keys and join a new roster."
_MIGRATIONS = [
    """CREATE TABLE said (
        roster BLOB, round INTEGER, phase TEXT,
        subject BLOB NOT NULL, signature BLOB NOT NULL,
        PRIMARY KEY (roster, round, phase))""",
    """CREATE TABLE uploads (
        roster BLOB, round INTEGER, job TEXT NOT NULL, utc_s REAL NOT NULL,
        work BLOB, sites TEXT,
        UNIQUE (roster, round))""",
]
_SECRET = ".secret"


@dataclass(frozen=True)
class PastUpload:
    job: str
    utc_s: float
    work: bytes | None
    """A digest of the task and the pictures, if those pictures may enter other sums too."""
    sites: frozenset[str]
    """Those of the sum that the site agreed to open, if it did."""


class Journal:
    def __init__(self, folder: Path, roster_digest: bytes) -> None:
        self._roster = roster_digest
        self._replies = folder / "replies"
        self._database = Database(
            folder / FILE_NAME,
            _MIGRATIONS,
            advice=_ADVICE,
        )

    def subjects(self, round: int, roster_digest: bytes | None = None) -> dict[str, bytes]:
        """What the site has committed to in this round, by phase. It may be an earlier roster's."""
        with self._database.transaction() as db:
            query = "SELECT phase, subject FROM said WHERE roster = ? AND round = ?"
            return dict(db.execute(query, (roster_digest or self._roster, round)))

    def latest_round(self) -> int:
        with self._database.transaction() as db:
            return self._latest(db)

    def note_upload(self, round: int, job: str, utc_s: float, work: bytes | None) -> None:
        with self._database.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO uploads (roster, round, job, utc_s, work)"
                " VALUES (?, ?, ?, ?, ?)",
                (self._roster, round, job, utc_s, work),
            )

    def note_sites(self, round: int, sites: frozenset[str]) -> None:
        with self._database.transaction() as db:
            query = "UPDATE uploads SET sites = ? WHERE roster = ? AND round = ? AND sites IS NULL"
            db.execute(query, (json.dumps(sorted(sites)), self._roster, round))

    def uploads(self, round: int) -> tuple[PastUpload | None, list[PastUpload]]:
        """That of this round, and all the others under any roster, oldest first."""
        with self._database.transaction(writes=False) as db:
            rows = db.execute(
                "SELECT roster = ? AND round = ?, job, utc_s, work, sites FROM uploads"
                " ORDER BY rowid",
                (self._roster, round),
            ).fetchall()
        each = [
            (is_own, PastUpload(job, utc_s, work, frozenset(json.loads(sites or "[]"))))
            for is_own, job, utc_s, work, sites in rows
        ]
        own = next((upload for is_own, upload in each if is_own), None)
        return own, [upload for is_own, upload in each if not is_own]

    def secret(self, round: int, name: str, make: Callable[[], bytes] | None = None) -> bytes:
        """It is made once, outlasts a restart, and is deleted when its round is over."""
        file = self._reply_file(round, name + _SECRET)
        with self._database.transaction():
            if make and not file.exists():
                self._replies.mkdir(mode=0o700, exist_ok=True)
                write_atomically(file, make(), PRIVATE)
            return file.read_bytes() if file.exists() else b""

    def forget_secrets(self, up_to_round: int) -> None:
        for file in self._replies.glob(f"[0-9]*{_SECRET}"):
            if int(file.name.partition(".")[0]) <= up_to_round:
                file.unlink(missing_ok=True)

    def recall(self, round: int, phase: str, subject: bytes) -> Buffer | None:
        """The reply already given, if any. Refuses a lower round or another subject."""
        with self._database.transaction() as db:
            return self._recall(db, round, phase, subject)

    def commit(self, round: int, phase: str, subject: bytes, reply: Buffer) -> Buffer:
        """The reply to send: this one, unless another process has committed one meanwhile."""
        with self._database.transaction() as db:
            if (earlier := self._recall(db, round, phase, subject)) is not None:
                return earlier
            self._replies.mkdir(mode=0o700, exist_ok=True)
            write_atomically(self._reply_file(round, phase), reply, PRIVATE)
            # The signature covers the reply's digest, so it identifies the bytes in that file.
            row = (self._roster, round, phase, subject, parse(reply).signature)
            db.execute(
                "INSERT INTO said (roster, round, phase, subject, signature)"
                " VALUES (?, ?, ?, ?, ?)",
                row,
            )
        self._forget_replies_before(round)
        return reply

    def _recall(
        self, db: sqlite3.Connection, round: int, phase: str, subject: bytes
    ) -> Buffer | None:
        if round < (latest := self._latest(db)):
            raise WrongRound(f"round {round} is over: this site has reached round {latest}")
        query = "SELECT subject, signature FROM said WHERE roster = ? AND round = ? AND phase = ?"
        row = db.execute(query, (self._roster, round, phase)).fetchone()
        if row is None:
            return None
        if row[0] != subject:
            raise SecondRequest(f"this site has answered another {phase} in round {round}")
        file = self._reply_file(round, phase)
        reply = np.fromfile(file, np.uint8).data if file.is_file() else None
        if reply is None or parse(reply).signature != row[1]:
            raise ModelError(f"{file} is not the reply that the journal names. {_ADVICE}")
        return reply

    def _latest(self, db: sqlite3.Connection) -> int:
        query = "SELECT coalesce(max(round), 0) FROM said WHERE roster = ?"
        return int(db.execute(query, [self._roster]).fetchone()[0])

    def _reply_file(self, round: int, phase: str) -> Path:
        return self._replies / f"{round}.{self._roster.hex()[:16]}.{phase}"

    def _forget_replies_before(self, round: int) -> None:
        """They are large and can never be asked for again."""
        for file in self._replies.iterdir():
            number, _, rest = file.name.lstrip(".").partition(".")
            current = rest.startswith(self._roster.hex()[:16])
            if number.isdecimal() and (int(number) < round or not current):
                file.unlink(missing_ok=True)
