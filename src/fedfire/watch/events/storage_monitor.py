"""What is wrong with the state folder just now: a write that failed, or one that does not end."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

STALL_S = 10
NOTICE_S = 30
"""How long something that happened once stays a fault, so that a person can see it."""


@dataclass(frozen=True)
class _Failure:
    why: str
    counts_from_s: float


class StorageMonitor:
    def __init__(self, folder: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder, self._clock = folder, clock
        self._began_s: dict[object, float] = {}
        self._failures: dict[str, _Failure] = {}
        self._notice = ("", float("-inf"))

    @property
    def is_stalled(self) -> bool:
        return any(self._clock() - began_s >= STALL_S for began_s in self._began_s.copy().values())

    @property
    def fault(self) -> str | None:
        reasons = [why for work in self._failures.copy() if (why := self.failure_of(work))]
        if self.is_stalled:
            reasons.append(f"the disk has not answered for {STALL_S} s")
        if reasons:
            return f"alarms go on, but they cannot be recorded in {self._folder}: {reasons[0]}"
        text, until_s = self._notice
        return text if self._clock() < until_s else None

    def failure_of(self, work: str) -> str | None:
        failure = self._failures.get(work)
        return failure.why if failure and self._clock() >= failure.counts_from_s else None

    def notice(self, text: str) -> None:
        self._notice = (text, self._clock() + NOTICE_S)

    @contextmanager
    def guard(
        self, work: str, mends: bool = True, database: str = "events.sqlite"
    ) -> Iterator[None]:
        """An error does not pass through. It is a fault until such work succeeds, with `mends`."""
        self._began_s[call := object()] = self._clock()
        try:
            yield
        except Exception as error:
            why, counts_from_s = str(getattr(error, "strerror", None) or error), self._began_s[call]
            if getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                # The console and a backup hold the file for a moment, and that is no fault.
                why, counts_from_s = f"another program holds {database}", counts_from_s + STALL_S
            if before := self._failures.get(work):
                counts_from_s = min(counts_from_s, before.counts_from_s)
            self._failures[work] = _Failure(why.rstrip(".") or type(error).__name__, counts_from_s)
        else:
            if mends:
                self._failures.pop(work, None)
        finally:
            del self._began_s[call]
