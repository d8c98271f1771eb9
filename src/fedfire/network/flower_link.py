"""The coordinator's link to sites on other machines.

One rule covers a late start, a restart, a lost request and a broken upload: a site that owes a
reply and is idle is sent the request, again if need be. Its journal makes that safe.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fedfire.federation.link import Addressed, Requests
from fedfire.network import credentials
from fedfire.network.flower import CHUNK_BYTES, Parcel, Undeliverable
from fedfire.network.gateway import Gateway
from fedfire.network.presence import Attendance, Patience
from fedfire.network.site_connection import Desk
from fedfire.network.superlink import SuperLink, SuperLinkDown
from fedfire.privacy.roster import Roster
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.web.address import Address
from fedfire.web.certificates import Authority
from fedfire.web.listener import bind, serving

_TICK_S = 0.05
_BETWEEN_TRIES_S = 2
_RESTARTS_IN_A_PHASE = 3
_SPARE_TTL_S = 600


@dataclass
class _Errand:
    """One site's part in a phase."""

    desk: Desk
    request: Parcel | None = None
    reply: Parcel | None = None
    sent_s: float = float("-inf")
    pushes_seen: int = 0


class FlowerLink:
    def __init__(self, superlink: SuperLink, desks: list[Desk], patience: Patience) -> None:
        self._superlink = superlink
        self._desks = {desk.name: desk for desk in desks}
        self._ttl_s = patience.deadline_s + _SPARE_TTL_S
        self._start()
        self._attendance = Attendance(desks, patience, time.monotonic())

    def exchange(self, requests: Requests) -> Iterator[Addressed]:
        began_s, restarts = time.monotonic(), 0
        owing = {name: _Errand(self._desks[name]) for name in requests.sites}
        while owing:
            now_s = time.monotonic()
            try:
                if not self._superlink.is_running:
                    raise SuperLinkDown("Flower's SuperLink has stopped.")
                for name, errand in list(owing.items()):
                    if (reply := self._attend(errand, requests)) is not None:
                        self._withdraw(owing.pop(name))
                        yield name, reply
                        del reply
            except SuperLinkDown as error:
                if (restarts := restarts + 1) > _RESTARTS_IN_A_PHASE:
                    raise
                log.warning("%s Starting it again.", error)
                self._start()
                owing = {name: _Errand(errand.desk) for name, errand in owing.items()}
            self._attendance.show(owing, began_s, now_s)
            if not any(self._attendance.is_awaited(e.desk, began_s, now_s) for e in owing.values()):
                break
            time.sleep(_TICK_S)
        for name, errand in owing.items():
            state = self._attendance.state(errand.desk, True, began_s, time.monotonic())
            requests.excuses[name] = errand.desk.turned_away or state
            self._withdraw(errand)

    def _start(self) -> None:
        self._runtime = self._superlink.start()
        for desk in self._desks.values():
            desk.node_id = self._runtime.register(credentials.as_pem(desk.key))
            desk.has_mail, desk.allowance_bytes, desk.wake = False, 0, None

    def _attend(self, errand: _Errand, requests: Requests) -> Buffer | None:
        desk = errand.desk
        # Read first: a site that was idle before its reply was sought has sent all that it will.
        idle = not desk.has_mail and desk.wake is not None
        if errand.request and errand.pushes_seen != desk.pushes:
            errand.pushes_seen = desk.pushes
            try:
                errand.reply = errand.reply or self._runtime.reply_to(errand.request)
                if errand.reply and self._runtime.is_whole(errand.reply):
                    return self._runtime.fetch(errand.reply, requests.most_reply_bytes)
            except Undeliverable:
                return b""
        if idle and time.monotonic() - errand.sent_s > _BETWEEN_TRIES_S:
            self._withdraw(errand)
            errand.request = self._runtime.send(desk.node_id, requests.make(desk.name), self._ttl_s)
            errand.sent_s, errand.pushes_seen = time.monotonic(), desk.pushes
            # A chunk may come twice, when the answer to its first coming is lost.
            desk.allowance_bytes = 2 * requests.most_reply_bytes + CHUNK_BYTES
            desk.has_mail = True
            if wake := desk.wake:
                wake()
        return None

    def _withdraw(self, errand: _Errand) -> None:
        """Free the SuperLink's memory, and keep a site that wakes late from stale work."""
        errand.desk.has_mail, errand.desk.allowance_bytes = False, 0
        with suppress(SuperLinkDown):
            for parcel in filter(None, [errand.request, errand.reply]):
                self._runtime.discard(parcel)
        errand.request = errand.reply = None


@contextmanager
def open_link(
    roster: Roster,
    authority: Authority,
    dialled: Address,
    listen: Address,
    folder: Path,
    patience: Patience,
) -> Iterator[FlowerLink]:
    """Every start has a new certificate, so none ever needs renewing by hand."""
    desks = [Desk(site.name, credentials.from_hex(site.link_key or "")) for site in roster.sites]
    superlink, certificate = SuperLink(folder), folder / "gateway.pem"
    with bind(listen) as port:
        try:
            link = FlowerLink(superlink, desks, patience)
            write_atomically(certificate, authority.issue(dialled), PRIVATE)
            with serving(Gateway(desks, roster.digest, superlink), port, certificate):
                yield link
        finally:
            superlink.stop()
