"""The times in which the watch itself was not running. Each is a fault that has already ended."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from fedfire.errors import ModelError
from fedfire.watch.events.event import DOWNTIME_LABEL, utc_text
from fedfire.watch.events.pending import PendingEvent
from fedfire.watch.events.transition import Transition
from fedfire.watch.status import StatusFiles

PAUSE_S = 10
"""A watch that stands still for longer was down."""

Dispatch = Callable[[PendingEvent, float], None]


def running_s() -> float:
    """Unlike `time.monotonic`, it also runs while a Linux or macOS machine sleeps."""
    if not hasattr(time, "clock_gettime"):
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class DowntimeLog:
    def __init__(self, dispatch: Dispatch, clock: Callable[[], float] = running_s) -> None:
        self._dispatch, self._clock = dispatch, clock
        self._began_s = self._ticked_s = clock()

    def note_last_watch(self, status_files: StatusFiles) -> None:
        """Its last status says when it stopped. Call this before a new status is written."""
        if not status_files.is_used:
            return
        since_s, how = (
            status_files.status_file.stat().st_mtime,
            "it was killed, or the machine went off",
        )
        with suppress(ModelError):  # A power cut can leave the file empty, but its time stays.
            if status := status_files.status():
                since_s, how = status.utc_s, how if status.running else "it was stopped"
        self._note(since_s, how)

    def tick(self) -> None:
        """Call it several times a second."""
        before_s, self._ticked_s = self._ticked_s, self._clock()
        if (gap_s := self._ticked_s - before_s) > PAUSE_S:
            self._note(time.time() - gap_s, "it was paused, or the machine slept")

    def _note(self, since_s: float, how: str) -> None:
        until_s, time_s = time.time(), self._clock() - self._began_s
        length = timedelta(seconds=round(until_s - since_s))
        period = f"from {utc_text(since_s)} to {utc_text(until_s)} ({length})"
        if since_s > until_s:
            period, since_s = "for an unknown time, as the clock has been set back", until_s
        reason = f"nothing was watched {period}, since {how}"
        self._dispatch(
            PendingEvent(None, Transition("fault_start", DOWNTIME_LABEL, time_s, reason)), since_s
        )
        self._dispatch(PendingEvent(None, Transition("fault_end", DOWNTIME_LABEL, time_s)), until_s)
