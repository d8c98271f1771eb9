"""When a refused login may be tried again. Cameras lock an address out after about five."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from fedfire.watch.config.source import CameraSource

PAUSES_S = (60, 300, 1800)
"""After a camera's first, second and every later refusal in a row."""
_SHARED_PAUSES_S = (0, 30, 300, 1800)
"""The same for all the channels of a recorder together. One may be refused on its own account."""
_TURN_S = 5
_SHARED: "WeakValueDictionary[tuple[str, bool], SharedLogin]" = WeakValueDictionary()


def pause_s(refusals: int, pauses_s: tuple[int, ...] = PAUSES_S) -> int:
    return pauses_s[min(refusals, len(pauses_s)) - 1]


class SharedLogin:
    """One user name and password at one host and port, which several cameras may use."""

    def __init__(self, is_optional: bool = False) -> None:
        """Streams that the watch can do without have a login of their own, which risks nothing:
        they always try one by one, and all pause at the first refusal."""
        self._is_optional = is_optional
        self._turn = threading.Lock()
        self._accepted: set[object] = set()
        self._refusals, self._due_s = 0, float("-inf")

    @classmethod
    def of(cls, source: CameraSource, is_optional: bool = False) -> "SharedLogin":
        address = urlsplit(source.target) if source.kind in ("rtsp", "http") else None
        if not (address and address.username):
            return cls(is_optional)
        return _SHARED.setdefault((address.netloc, is_optional), cls(is_optional))

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Until one is let in, cameras try one by one. One that hangs holds no other for long."""
        has_turn = not self._accepted and self._turn.acquire(timeout=_TURN_S)
        if has_turn and self._accepted:
            self._turn.release()
            has_turn = False
        try:
            yield
        finally:
            if has_turn:
                self._turn.release()

    def may_try(self, now_s: float) -> bool:
        return now_s >= self._due_s

    def accepted(self, camera: object) -> None:
        if not self._is_optional:
            self._accepted.add(camera)
        self._refusals, self._due_s = 0, float("-inf")

    def ended(self, camera: object) -> None:
        self._accepted.discard(camera)

    def refused(self, now_s: float) -> None:
        if not self._accepted:
            self._refusals += 1
            pauses_s = PAUSES_S if self._is_optional else _SHARED_PAUSES_S
            self._due_s = now_s + pause_s(self._refusals, pauses_s)
