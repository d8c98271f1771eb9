"""Background threads that may hang, on a disk or inside a library, and hold up nothing."""

import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_abandoned: list[threading.Thread] = []


def start_thread(task: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=task, args=arguments, daemon=True)
    thread.start()
    return thread


def join_within(threads: Iterable[threading.Thread], timeout_s: float) -> None:
    """Those that have not ended by then are abandoned."""
    deadline_s = time.monotonic() + timeout_s
    for thread in threads:
        thread.join(max(0, deadline_s - time.monotonic()))
        if thread.is_alive():
            _abandoned.append(thread)


def wait_until(condition: Callable[[], object], timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline_s:
        time.sleep(0.01)


@contextmanager
def exiting_past_abandoned_threads() -> Iterator[None]:
    """Python's own shutdown aborts if a thread is still inside ONNX Runtime or a write."""
    _abandoned.clear()
    try:
        yield
    except SystemExit as leaving:
        if any(thread.is_alive() for thread in _abandoned):
            os._exit(leaving.code if isinstance(leaving.code, int) else bool(leaving.code))
        raise


class ExpiringSemaphore:
    """Threads enter in the order of their coming. A holder that hangs soon stops counting."""

    def __init__(self, holders: int, expiry_s: float) -> None:
        self._holders, self._expiry_s = holders, expiry_s
        self._expires_s: dict[int, float] = {}
        self._queue: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._queue.append(woken := threading.Event())
        while not self._try_to_enter(woken):
            woken.wait(self._expiry_s / 5)
            woken.clear()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            del self._expires_s[threading.get_ident()]
            if self._queue:
                self._queue[0].set()

    def _try_to_enter(self, woken: threading.Event) -> bool:
        with self._lock:
            now_s = time.monotonic()
            room = self._holders - sum(each > now_s for each in self._expires_s.values())
            if room < 1 or self._queue[0] is not woken:
                return False
            self._queue.popleft()
            self._expires_s[threading.get_ident()] = now_s + self._expiry_s
            if room > 1 and self._queue:
                self._queue[0].set()
            return True


class JobQueue:
    """Runs jobs in order on one thread. A job must not raise."""

    def __init__(self, max_waiting: int) -> None:
        self._jobs: queue.Queue[Callable[[], object] | None] = queue.Queue()
        self._max_waiting = max_waiting
        self.thread = start_thread(self._run)

    @property
    def is_idle(self) -> bool:
        return not self._jobs.unfinished_tasks

    def submit(self, job: Callable[[], object]) -> bool:
        """False if too many wait already, and the job is dropped."""
        if has_room := self._jobs.qsize() < self._max_waiting:
            self._jobs.put(job)
        return has_room

    def close(self) -> None:
        self._jobs.put(None)

    def _run(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # It may hold pictures.
            self._jobs.task_done()
