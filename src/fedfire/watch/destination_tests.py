"""Asking a running watch to send a test alarm, so that it takes the very path of a real one."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.errors import ModelError
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.storage.records import Record, load_record
from fedfire.threads import start_thread, wait_until
from fedfire.watch.notify.interface import Destination
from fedfire.watch.notify.trial_alarm import drawn_alarm, why_undelivered
from fedfire.watch.notify.worker import CALL_S
from fedfire.watch.status import LIVE_FOLDER

_FOLDER = f"{LIVE_FOLDER}/tests"
_TAKEN_UP_S = 20


class DestinationTest(Record):
    destination: str
    revision: int
    """Of the set-up that the watch must have taken up first."""


class DestinationTests:
    def __init__(self, state: Path) -> None:
        self._state, self._folder = state, state / _FOLDER

    def ask(self, test: DestinationTest) -> str | None:
        """Waits for the outcome, and gives the reason if the alarm did not arrive."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        asked = self._folder / f"{secrets.token_hex(8)}.json"
        answer = asked.with_suffix(".txt")
        write_atomically(asked, test.model_dump_json().encode(), PRIVATE, durable=False)
        try:
            wait_until(lambda: not asked.exists(), _TAKEN_UP_S)
            wait_until(answer.exists, 0 if asked.exists() else CALL_S + 5)
            if not answer.exists():
                return "the watch does not answer"
            return answer.read_text("utf-8") or None
        finally:
            for file in (asked, answer):
                file.unlink(missing_ok=True)

    def answer(self, revision: int, destinations: Sequence[Destination], link: str | None) -> None:
        """Returns at once."""
        for asked in self._files():
            with suppress(OSError, ModelError):
                if abs(time.time() - asked.stat().st_mtime) > _TAKEN_UP_S:  # Nobody waits for it.
                    asked.unlink()
                elif (test := load_record(DestinationTest, asked, "")).revision <= revision:
                    asked.unlink()
                    found = next((d for d in destinations if d.name == test.destination), None)
                    start_thread(self._send, asked, found, link)

    def _files(self) -> list[Path]:
        with suppress(OSError):
            return list(self._folder.glob("*.json"))
        return []

    def _send(self, asked: Path, destination: Destination | None, link: str | None) -> None:
        card = f"{_FOLDER}/{asked.stem}.jpg"
        with suppress(OSError):
            why: str | None = "the watch has not loaded it"
            if destination:
                why = why_undelivered(destination, drawn_alarm(self._state, card, link))
                (self._state / card).unlink()
            content = (why or "").encode()
            write_atomically(asked.with_suffix(".txt"), content, PRIVATE, durable=False)
