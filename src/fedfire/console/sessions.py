"""The password, login sessions, and the rate limit on wrong passwords."""

import hmac
import secrets
import threading
import time
import unicodedata
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import Field

from fedfire.errors import UsageError
from fedfire.storage.atomic import PRIVATE
from fedfire.storage.records import Record, load_record, store_record

FILE_NAME = "login.json"
MIN_CHARACTERS = 10
_IDLE_S, _LONGEST_S = 12 * 3600, 30 * 86_400
"""An open page polls, so a wall display stays logged in for the longer time."""
_MAX_SESSIONS = 256
_FREE_TRIES, _LONGEST_WAIT_S = 5, 300
_MAX_TRIES_A_MINUTE = 30
"""From all addresses together."""
_MAX_ADDRESSES = 4096


class Password(Record):
    format: Literal["login"] = "login"
    version: Literal[1] = 1
    salt: str = Field(pattern="^[0-9a-f]{32}$")
    scrypt: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def of(cls, text: str) -> Self:
        if len(text) < MIN_CHARACTERS:
            raise UsageError(f"The password is too short. Use {MIN_CHARACTERS} characters or more.")
        salt = secrets.token_hex(16)
        return cls(salt=salt, scrypt=_stretched(text, salt))

    @classmethod
    def stored(cls, state: Path) -> Self | None:
        file = state / FILE_NAME
        return (
            load_record(cls, file, "Set a new one with --new-password.") if file.exists() else None
        )

    def store(self, state: Path) -> None:
        store_record(state / FILE_NAME, self, PRIVATE)

    def is_given_by(self, text: str) -> bool:
        return hmac.compare_digest(_stretched(text, self.salt), self.scrypt)


def _stretched(text: str, salt: str) -> str:
    """A Chinese keyboard may type letters and digits at full width."""
    typed = unicodedata.normalize("NFKC", text).encode(errors="replace")
    return Scrypt(bytes.fromhex(salt), 32, n=2**15, r=8, p=3).derive(typed).hex()


@dataclass
class Session:
    began_s: float
    used_s: float
    csrf: str = field(default_factory=secrets.token_urlsafe, repr=False)


class TooManyAttempts(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = int(seconds) + 1


class SessionStore:
    """Sessions live in memory, so a restart ends them all."""

    def __init__(self, password: Password, clock: Callable[[], float] = time.monotonic) -> None:
        self._password, self._clock = password, clock
        self._sessions: dict[str, Session] = {}
        self._failures: dict[str, tuple[int, float]] = {}
        """For each address, how many in a row and when the last was."""
        self._tries: deque[float] = deque(maxlen=_MAX_TRIES_A_MINUTE)
        self._lock, self._checking = threading.Lock(), threading.Lock()

    def log_in(self, address: str, text: str) -> str | None:
        """A new session's token. A try counts as failed before it is checked, so that many at
        once gain nothing."""
        self._count(address)
        with self._checking:  # Each check takes 32 MB.
            if not self._password.is_given_by(text):
                return None
        with self._lock:
            self._failures.pop(address, None)
            if len(self._sessions) >= _MAX_SESSIONS:
                del self._sessions[min(self._sessions, key=lambda key: self._sessions[key].used_s)]
            self._sessions[token := secrets.token_urlsafe()] = Session(self._clock(), self._clock())
        return token

    def session(self, token: str) -> Session | None:
        session, now_s = self._sessions.get(token), self._clock()
        if not session or now_s - session.used_s > _IDLE_S or now_s - session.began_s > _LONGEST_S:
            return None
        session.used_s = now_s
        return session

    def log_out(self, token: str) -> None:
        with self._lock:
            self._sessions.pop(token, None)

    def _count(self, address: str) -> None:
        with self._lock:
            now_s, (failures, last_s) = self._clock(), self._failures.get(address, (0, 0))
            waits = [0.0]
            if failures >= _FREE_TRIES:
                doubled = 2 ** min(failures - _FREE_TRIES + 2, 16)
                waits.append(last_s + min(doubled, _LONGEST_WAIT_S) - now_s)
            if len(self._tries) == self._tries.maxlen:
                waits.append(self._tries[0] + 60 - now_s)
            if max(waits) > 0:
                raise TooManyAttempts(max(waits))
            if len(self._failures) >= _MAX_ADDRESSES:
                del self._failures[next(iter(self._failures))]
            self._failures[address] = failures + 1, now_s
            self._tries.append(now_s)
