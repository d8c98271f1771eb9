"""Private SQLite files that are brought up to the present version when they are opened."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedfire.errors import ModelError
from fedfire.storage.atomic import PRIVATE

Migration = str | Callable[[sqlite3.Connection], None]
"""SQL statements with semicolons between them, or a function for what SQL cannot say."""


@dataclass(frozen=True)
class Database:
    """No connection is kept between transactions, so a thousand sites fit in one process."""

    path: Path
    migrations: Sequence[Migration]
    """The first makes the tables, and each later one makes the next version of the last. A file's
    version is the number that it has had. Add to the end, and never change one that is released."""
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
                    if self._version(db) < len(self.migrations):
                        self._migrate(db)
                    yield db
        except sqlite3.DatabaseError as error:
            raise ModelError(f"Cannot use {self.path}: {error}. {self.advice}") from error

    def _version(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if not 0 <= version <= len(self.migrations):
            raise ModelError(
                f"{self.path} is in format {version}, which a later fedfire wrote. Upgrade fedfire."
            )
        return version

    def _migrate(self, db: sqlite3.Connection) -> None:
        """All the steps are in one transaction, so a crash leaves the old version whole."""
        # A reader must queue as a writer does, and another process may migrate in the meantime.
        db.rollback()
        db.execute("BEGIN IMMEDIATE")
        for migration in self.migrations[self._version(db) :]:
            if isinstance(migration, str):
                for statement in _statements(migration):
                    db.execute(statement)
            else:
                migration(db)
        db.execute(f"PRAGMA user_version={len(self.migrations)}")


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit. A semicolon in a string or a trigger ends no statement."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
