"""What gets from a site to the SuperLink: enrolled keys, six routes, bounded bodies and rates."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from time import monotonic, time

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fedfire.network import credentials, flower
from fedfire.network.credentials import Rejection
from fedfire.network.site_connection import SiteConnection
from fedfire.network.superlink import SuperLink

SITE_REQUESTS_PER_S = 200
STRANGER_REQUESTS_PER_S = 20
"""For all strangers together."""
_SHORTEST_HOLD_S, _LONGEST_HOLD_S = 5, 25
"""Of an idle site's call for mail. It grows with the roster, to about 20 calls a second in all."""
_BODY_S = 600

Bulletins = Mapping[str, Callable[[], bytes]]
"""By route, what any enrolled site may fetch, whichever roster it has."""


@dataclass
class _RequestRate:
    per_s: int
    second: int = 0
    used: int = 0

    def allows(self) -> bool:
        if (second := int(monotonic())) != self.second:
            self.second, self.used = second, 0
        self.used += 1
        return self.used <= self.per_s


class Gateway:
    """An ASGI application. It knows the site from the headers, before it reads any body."""

    def __init__(
        self,
        connections: Iterable[SiteConnection],
        roster_digest: bytes,
        superlink: SuperLink,
        bulletins: Bulletins,
    ) -> None:
        self._bulletins = bulletins
        self._connections = {
            credentials.as_header(connection.key): connection for connection in connections
        }
        self._hold_s = min(max(len(self._connections) / 20, _SHORTEST_HOLD_S), _LONGEST_HOLD_S)
        self._roster = roster_digest.hex()
        self._superlink = superlink
        self._rates: dict[str, _RequestRate] = defaultdict(
            lambda: _RequestRate(SITE_REQUESTS_PER_S)
        )
        self._strangers = _RequestRate(STRANGER_REQUESTS_PER_S)
        self._busy: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(4))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            response = await self._answer(Request(scope, receive))
            await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        headers, route = request.headers, request.scope["path"]
        connection = self._connections.get(headers.get(credentials.KEY, ""))
        signed_s = credentials.signed_time_s(connection.key, headers) if connection else None
        if connection is None or signed_s is None:
            if not self._strangers.allows():
                return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
            return _refusal(HTTPStatus.UNAUTHORIZED, Rejection.STRANGER)
        if not self._rates[connection.name].allows():
            return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
        objection = self._objection(headers, time() - signed_s)
        if route in self._bulletins:
            if objection in (None, Rejection.ROSTER):
                return Response(self._bulletins[route]())
            return _refusal(HTTPStatus.FORBIDDEN, objection)
        connection.rejection = objection
        connection.revision = credentials.REVISION if credentials.RUNS in headers else 1
        if connection.rejection:
            return _refusal(HTTPStatus.FORBIDDEN, connection.rejection)
        connection.heard_s = monotonic()
        if route == credentials.HELLO:
            return Response(headers={credentials.NODE: str(connection.node_id)})
        if request.method != "POST" or route not in flower.FLEET_ROUTES:
            return _refusal(HTTPStatus.NOT_FOUND)
        if headers.get(credentials.NODE) != str(connection.node_id):
            return _refusal(HTTPStatus.GONE, Rejection.RESTARTED)
        if self._busy[connection.name].locked():
            return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
        async with self._busy[connection.name]:
            return await self._pass_on(connection, route, request)

    def _objection(self, headers: Mapping[str, str], age_s: float) -> Rejection | None:
        if not -credentials.AHEAD_S < age_s < credentials.BEHIND_S:
            return Rejection.CLOCK
        speaks = headers.get(credentials.SPEAKS, "")
        if speaks != str(credentials.PROTOCOL):
            newer = speaks.isdecimal() and int(speaks[:9]) > credentials.PROTOCOL
            return Rejection.NEWER if newer else Rejection.OLDER
        return Rejection.ROSTER if headers.get(credentials.ROSTER) != self._roster else None

    async def _pass_on(self, connection: SiteConnection, route: str, request: Request) -> Response:
        uploads = route in (flower.PUSH, flower.PUSH_OBJECT)
        max_bytes = flower.FLEET_ROUTES[route]
        length = request.headers.get("content-length")
        if length is None or "transfer-encoding" in request.headers:
            return _refusal(HTTPStatus.LENGTH_REQUIRED)
        if int(length) > (min(max_bytes, connection.allowance_bytes) if uploads else max_bytes):
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            body = await asyncio.wait_for(request.body(), _BODY_S)
        except TimeoutError:
            return _refusal(HTTPStatus.REQUEST_TIMEOUT)
        if route == flower.PULL and not await _await_request(connection, self._hold_s):
            return Response(media_type=flower.MEDIA_TYPE)
        if uploads:
            connection.allowance_bytes -= len(body)
        if (answer := self._superlink.answer(route, body, connection.node_id)) is None:
            return _refusal(HTTPStatus.BAD_REQUEST)
        connection.pushes += uploads
        if route == flower.PULL and answer:
            connection.has_request, connection.wake = False, None
        return Response(answer, media_type=flower.MEDIA_TYPE)


async def _await_request(connection: SiteConnection, hold_s: float) -> bool:
    """Holding the call delivers mail at once, and spares the SuperLink the idle sites' polling."""
    if not connection.has_request:
        arrived, loop = asyncio.Event(), asyncio.get_running_loop()
        connection.wake = wake = lambda: loop.call_soon_threadsafe(arrived.set)
        with suppress(TimeoutError):
            await asyncio.wait_for(arrived.wait(), hold_s)
        connection.heard_s = monotonic()
        if connection.wake is wake:
            connection.wake = None
    return connection.has_request


def _refusal(status: int, reason: Rejection | None = None) -> Response:
    """Closing the connection leaves an unwanted body unread."""
    headers = {credentials.REASON: reason.value} if reason else {}
    return Response(status_code=status, headers={"connection": "close", **headers})
