"""The coordinator's link to sites on other machines.

One rule covers a late start, a restart, a lost request and a broken upload: a site that owes a
reply and is idle is sent the request, again if need be. Its journal makes that safe.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedfire.federation.link import Addressed, Requests
from fedfire.network import credentials
from fedfire.network.flower import CHUNK_BYTES, StoredMessage, Undeliverable
from fedfire.network.gateway import Bulletins, Gateway
from fedfire.network.presence import Presence, Timeouts
from fedfire.network.site_connection import SiteConnection
from fedfire.network.superlink import SuperLink
from fedfire.privacy.roster import Roster
from fedfire.privacy.wire import Buffer
from fedfire.storage.atomic import PRIVATE, write_atomically
from fedfire.web.address import Address
from fedfire.web.certificates import Authority
from fedfire.web.listener import bind, serving

_TICK_S = 0.05
_BETWEEN_TRIES_S = 2
_SPARE_TTL_S = 600


@dataclass
class _PendingRequest:
    """One site's part in a phase."""

    connection: SiteConnection
    request: StoredMessage | None = None
    reply: StoredMessage | None = None
    sent_s: float = float("-inf")
    pushes_seen: int = 0


class FlowerLink:
    def __init__(
        self, superlink: SuperLink, connections: list[SiteConnection], timeouts: Timeouts
    ) -> None:
        self._superlink = superlink
        self.connections = {connection.name: connection for connection in connections}
        self._ttl_s = timeouts.deadline_s + _SPARE_TTL_S
        for connection in connections:
            connection.node_id = superlink.register(credentials.as_pem(connection.key))
        self._presence = Presence(connections, timeouts, time.monotonic())

    def exchange(self, requests: Requests) -> Iterator[Addressed]:
        began_s = time.monotonic()
        owing = {name: _PendingRequest(self.connections[name]) for name in requests.sites}
        while owing:
            now_s = time.monotonic()
            for name, pending in list(owing.items()):
                if (reply := self._attend(pending, requests)) is not None:
                    self._withdraw(owing.pop(name))
                    yield name, reply
                    del reply
            self._presence.show(owing, began_s, now_s)
            if not any(
                self._presence.is_awaited(e.connection, began_s, now_s) for e in owing.values()
            ):
                break
            time.sleep(_TICK_S)
        for name, pending in owing.items():
            state = self._presence.state(pending.connection, True, began_s, time.monotonic())
            requests.absence_reasons[name] = pending.connection.rejection or state
            self._withdraw(pending)

    def _attend(self, pending: _PendingRequest, requests: Requests) -> Buffer | None:
        connection = pending.connection
        # Read first: a site that was idle before its reply was sought has sent all that it will.
        idle = not connection.has_request and connection.wake is not None
        if pending.request and pending.pushes_seen != connection.pushes:
            pending.pushes_seen = connection.pushes
            try:
                pending.reply = pending.reply or self._superlink.reply_to(pending.request)
                if pending.reply and self._superlink.is_whole(pending.reply):
                    return self._superlink.fetch(pending.reply, requests.max_reply_bytes)
            except Undeliverable:
                return b""
        if idle and time.monotonic() - pending.sent_s > _BETWEEN_TRIES_S:
            self._withdraw(pending)
            requests.revisions[connection.name] = connection.revision
            pending.request = self._superlink.send(
                connection.node_id, requests.make(connection.name), self._ttl_s
            )
            pending.sent_s, pending.pushes_seen = time.monotonic(), connection.pushes
            # A chunk may come twice, when the answer to its first coming is lost.
            connection.allowance_bytes = 2 * requests.max_reply_bytes + CHUNK_BYTES
            connection.has_request = True
            if wake := connection.wake:
                wake()
        return None

    def _withdraw(self, pending: _PendingRequest) -> None:
        """Free the SuperLink's memory, and keep a site that wakes late from stale work."""
        pending.connection.has_request, pending.connection.allowance_bytes = False, 0
        if pending.request:
            self._superlink.discard(pending.request)
        pending.request = pending.reply = None


@contextmanager
def open_link(
    roster: Roster,
    authority: Authority,
    public_address: Address,
    listen: Address,
    folder: Path,
    timeouts: Timeouts,
    bulletins: Bulletins | None = None,
) -> Iterator[FlowerLink]:
    """Every start has a new certificate, so none ever needs renewing by hand."""
    connections = [
        SiteConnection(site.name, credentials.from_hex(site.link_key or ""))
        for site in roster.sites
    ]
    superlink, certificate = SuperLink(), folder / "gateway.pem"
    with bind(listen) as port:
        link = FlowerLink(superlink, connections, timeouts)
        folder.mkdir(mode=0o700, exist_ok=True)
        write_atomically(certificate, authority.issue(public_address), PRIVATE)
        gateway = Gateway(connections, roster.digest, superlink, bulletins or {})
        with serving(gateway, port, certificate):
            yield link
