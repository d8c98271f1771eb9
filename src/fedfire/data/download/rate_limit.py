"""When the next request may go to a host. All the threads that ask it share one limiter."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz

from fedfire.errors import DataError
from fedfire.progress import duration, log

MAX_AT_ONCE = 8
FIRST_PAUSE_S = 1.0
"""It doubles with each failure in a row, unless the host asks for longer."""
LONGEST_PAUSE_S = 900
MAX_REFUSALS, MAX_SILENCES = 6, 3


class HostError(DataError):
    """No more requests go to this host. The message says what to do."""


class UnreachableError(HostError):
    """The host gives no answer."""


class RateLimiter:
    """One request goes out alone, at first and after each pause. Each answer allows one more."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._allowed, self._open, self._failures = 1, 0, 0
        self._paused_until_s = -float("inf")
        self._ending: HostError | None = None

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._changed:
            while not self._ending and (self._pause_left_s() or self._open >= self._allowed):
                self._changed.wait(self._pause_left_s() or None)
            if self._ending:
                raise type(self._ending)(*self._ending.args)
            self._open += 1
        try:
            yield
        finally:
            with self._changed:
                self._open -= 1
                self._changed.notify_all()

    def answered(self) -> None:
        with self._changed:
            if not self._pause_left_s():  # Otherwise it was asked before the host said to wait.
                self._allowed, self._failures = min(MAX_AT_ONCE, self._allowed + 1), 0

    def refused(self, why: str, asked_s: float) -> None:
        if asked_s > LONGEST_PAUSE_S:
            wait = duration(asked_s)
            self.stop(HostError(f"{why}, and asks for a pause of {wait}. Run this again then."))
        else:
            ending = HostError(f"{why}, after several tries. Run this again later.")
            self._pause(why, asked_s, MAX_REFUSALS, ending)

    def unanswered(self, why: str) -> None:
        ending = UnreachableError(f"{why}. Check the connection, and run this again.")
        self._pause(why, 0, MAX_SILENCES, ending)

    def stop(self, ending: HostError) -> None:
        """Every thread that waits for its turn gets `ending`."""
        with self._changed:
            self._ending = self._ending or ending
            self._changed.notify_all()

    def _pause(self, why: str, min_s: float, max_failures: int, ending: HostError) -> None:
        with self._changed:
            left_s = self._pause_left_s()
            self._failures += not left_s  # Requests that were out together fail as one.
            if self._failures >= max_failures:
                self.stop(ending)
                return
            pause_s = max(left_s, min_s, FIRST_PAUSE_S * 2 ** (self._failures - 1))
            self._allowed, self._paused_until_s = 1, time.monotonic() + pause_s
        if not left_s:
            log.info("%s. Waiting for %s.", why, duration(pause_s))

    def _pause_left_s(self) -> float:
        return max(0, self._paused_until_s - time.monotonic())


def retry_after_s(headers: Mapping[str, str]) -> float:
    """`Retry-After` gives seconds or a date, which is by the host's own clock."""
    stated = headers.get("Retry-After", "").strip()
    if stated.isdecimal():
        return min(float(stated), 10**9)
    with suppress(ValueError, OverflowError):
        if until := parsedate_tz(stated):
            now = parsedate_tz(headers.get("Date", ""))
            return mktime_tz(until) - (mktime_tz(now) if now else time.time())
    return 0
