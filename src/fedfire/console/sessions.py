"""Login sessions, which outlast a restart, and the rate limit on wrong passwords."""

import hashlib
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedfire.console.accounts import Accounts, User, name_key
from fedfire.console.passwords import Password
from fedfire.errors import ModelError
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import Record, load_record, store_record
from fedfire.threads import start_thread
from fedfire.watch.client import LIVE_FOLDER

_IDLE_S, _LONGEST_S = 12 * 3600, 30 * 86_400
"""An open page polls, so a wall display stays logged in for the longer time."""
_STORED_EVERY_S = 600
_MAX_SESSIONS = 256
"""Of one user."""
_FREE_TRIES, _LONGEST_WAIT_S = 5, 300
_MAX_TRIES_A_MINUTE = 30
"""From all addresses together."""
_MAX_ADDRESSES = 4096
_NOBODYS = Password(salt="0" * 32, scrypt="0" * 64)


class Session(Record):
    user: str
    stamp: str
    """Of the password that it began with."""
    began_s: float
    used_s: float
    csrf: str = Field(default_factory=secrets.token_urlsafe, repr=False)


class StoredSessions(Record):
    format: Literal["sessions"] = "sessions"
    version: Literal[1] = 1
    sessions: dict[str, Session] = {}  # noqa: RUF012
    """By the SHA-256 of the token, so that the file lets nobody in."""


class TooManyAttempts(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = int(seconds) + 1


def lasting_salt(state: Path) -> str:
    """For a password from the environment, whose logins must outlast a restart too."""
    file, salt = state / LIVE_FOLDER / "salt", secrets.token_bytes(16)
    with suppress(OSError):
        if file.exists() and len(known := file.read_bytes()) == len(salt):
            return known.hex()
        file.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(file, salt, PRIVATE)
    return salt.hex()


class SessionStore:
    def __init__(
        self, accounts: Accounts, state: Path, clock: Callable[[], float] = time.time
    ) -> None:
        self._accounts, self._clock = accounts, clock
        self._file = state / LIVE_FOLDER / "sessions.json"
        self._sessions: dict[str, Session] = {}
        with suppress(OSError, ModelError):  # People then log in again.
            self._sessions = dict(load_record(StoredSessions, self._file, "").sessions)
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}
        """For each address and name, how many in a row and when the last was."""
        self._tries: deque[float] = deque(maxlen=_MAX_TRIES_A_MINUTE)
        self._lock, self._checking, self._storing = (threading.Lock() for _ in range(3))

    def check(self, address: str, name: str, text: str) -> User | None:
        """A try counts as failed before it is checked, so that many at once gain nothing."""
        self.count(address, name)
        user = self._accounts.get(name)
        with self._checking:  # Each check takes 32 MB.
            if not (user.password if user else _NOBODYS).is_given_by(text):
                return None
        with self._lock:
            self._failures.pop((address, name_key(name)), None)
        return user

    def begin(self, user: User) -> str:
        """A new session's token."""
        token, now_s = secrets.token_urlsafe(), self._clock()
        new = Session(user=user.name, stamp=user.password.stamp, began_s=now_s, used_s=now_s)
        with self._lock:
            kept = {key: each for key, each in self._sessions.items() if self._holds(each)}
            own = [key for key, each in kept.items() if each.user == user.name]
            if len(own) >= _MAX_SESSIONS:
                del kept[min(own, key=lambda key: kept[key].used_s)]
            self._sessions = kept | {_key(token): new}
        self._store_if_possible()
        return token

    def session(self, token: str) -> Session | None:
        """It never waits for the disk, since every request asks."""
        with self._lock:
            if not (session := self._sessions.get(_key(token))) or not self._holds(session):
                return None
            if abs((now_s := self._clock()) - session.used_s) >= _STORED_EVERY_S:
                self._sessions[_key(token)] = session.model_copy(update={"used_s": now_s})
                start_thread(self._store_if_possible)
        return session

    def log_out(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(_key(token), None)
        try:
            self._store()
        except OSError:  # Even a full disk can delete, and the login must not come back.
            self._file.unlink(missing_ok=True)

    def count(self, address: str, name: str) -> None:
        """Raises `TooManyAttempts` if this try must wait."""
        with self._lock:
            now_s, key = self._clock(), (address, name_key(name)[:64])
            failures, last_s = self._failures.get(key, (0, 0))
            waits = [0.0]
            if failures >= _FREE_TRIES and now_s >= last_s:
                doubled = 2 ** min(failures - _FREE_TRIES + 2, 16)
                waits.append(last_s + min(doubled, _LONGEST_WAIT_S) - now_s)
            if len(self._tries) == self._tries.maxlen and now_s >= self._tries[0]:
                waits.append(self._tries[0] + 60 - now_s)
            if max(waits) > 0:
                raise TooManyAttempts(max(waits))
            if len(self._failures) >= _MAX_ADDRESSES:
                del self._failures[next(iter(self._failures))]
            self._failures[key] = failures + 1, now_s
            self._tries.append(now_s)

    def _holds(self, session: Session) -> bool:
        user, now_s = self._accounts.get(session.user), self._clock()
        is_fresh = now_s - session.used_s <= _IDLE_S and now_s - session.began_s <= _LONGEST_S
        return bool(user and user.password.stamp == session.stamp and is_fresh)

    def _store_if_possible(self) -> None:
        """A session that is not stored holds until the next restart."""
        with suppress(OSError):
            self._store()

    def _store(self) -> None:
        with self._storing:
            with self._lock:
                stored = StoredSessions(sessions=self._sessions)
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            store_record(self._file, stored, PRIVATE)


def _key(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
