"""Private, versioned SQLite files: the journal, the ledger and the feature cache."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedfire.errors import ModelError
from fedfire.storage.atomic import PRIVATE


@dataclass(frozen=True)
class Database:
    """No connection is kept between transactions, so a thousand sites fit in one process."""

    path: Path
    version: int
    table: str
    advice: str
    """What to do when the file is damaged."""
    durable: bool = True
    busy_s: float = 60
    """How long to wait for another connection."""

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        """Commits on leaving, unless an exception passes through. A writer locks out others."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(PRIVATE)
        try:
            with closing(
                sqlite3.connect(self.path, timeout=self.busy_s, isolation_level=None)
            ) as db:
                db.execute(f"PRAGMA synchronous={'FULL' if self.durable else 'OFF'}")
                with db:
                    db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    self._create_or_check(db)
                    yield db
        except sqlite3.DatabaseError as error:
            raise ModelError(f"Cannot use {self.path}: {error}. {self.advice}") from error

    def _create_or_check(self, db: sqlite3.Connection) -> None:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found == 0:
            for statement in self.table.split(";"):
                db.execute(statement)
            db.execute(f"PRAGMA user_version={self.version}")
        elif found != self.version:
            raise ModelError(f"{self.path} has format {found}, from a later fedfire. Upgrade.")
