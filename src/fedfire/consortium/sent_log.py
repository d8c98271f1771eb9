"""`sent.log`: a line for everything that a site sends, written before it goes."""

import os
from datetime import UTC, datetime
from pathlib import Path

from fedfire.federation.site.site import Site
from fedfire.federation.task import READY, REFUSED, RESULT, TASK
from fedfire.privacy import messages
from fedfire.privacy.schemes.masked import CHECK, LEFT_OUT, UNMASK, VIEW
from fedfire.privacy.wire import Buffer, as_text, sha256, split
from fedfire.progress import count, log
from fedfire.storage.atomic import PRIVATE

_MEANINGS = {
    READY: "that it is ready, with its public key for the round",
    CHECK: "which sites' shares it cannot open",
    VIEW: "its signature on the list of who uploaded",
    UNMASK: "its shares of the seeds that unmask the sum",
    LEFT_OUT: "that it knows its upload was left out",
    RESULT: "that it has the run's result",
}
_UPLOADS = {"train": "its update from {}", "evaluate": "counts of the scores of {}"}


class SentLog:
    def __init__(self, file: Path) -> None:
        self._file = file

    def note(self, text: str) -> None:
        with open(
            self._file, "a", encoding="utf-8", opener=lambda n, flags: os.open(n, flags, PRIVATE)
        ) as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {text}\n")

    def note_reply(self, site: Site, reply: Buffer) -> None:
        message = messages.parse(reply)
        text = f"Round {message.round}: sent {_meaning(site, message)}"
        self.note(f"{text} ({len(reply):,} bytes, SHA-256 {sha256([reply]).hex()[:16]}).")
        (log.info if message.kind in (TASK, REFUSED) else log.debug)("%s.", text)


def _meaning(site: Site, message: messages.Message) -> str:
    if message.kind == REFUSED:
        return f"the refusal '{as_text(split(message.body, 1)[0])}'"
    if message.kind != TASK:
        return _MEANINGS[message.kind]
    if not (served := site.served.get(message.round)):
        return "the same upload again"
    what = _UPLOADS[served.job].format(count(served.pictures, "picture"))
    noise = f", with noise for ε = {served.epsilon:g}" if served.epsilon else ""
    return f"{what}{noise}, {site.party.roster.terms.scheme_entry.upload}"
