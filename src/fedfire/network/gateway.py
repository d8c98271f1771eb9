"""What gets from a site to the SuperLink: enrolled keys, six routes, bounded bodies and rates."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from time import monotonic, time

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fedfire.network import credentials, flower
from fedfire.network.credentials import TurnedAway
from fedfire.network.site_connection import Desk
from fedfire.network.superlink import SuperLink

SITE_REQUESTS_PER_S = 200
STRANGER_REQUESTS_PER_S = 20
"""For all strangers together."""
_SHORTEST_HOLD_S, _LONGEST_HOLD_S = 5, 25
"""Of an idle site's call for mail. It grows with the roster, to about 20 calls a second in all."""
_BODY_S = 600
_UPSTREAM_S = 60
_PASSED_ON = (credentials.KEY, credentials.TIME, credentials.SIGNATURE)


@dataclass
class _Rate:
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

    def __init__(self, desks: Iterable[Desk], roster_digest: bytes, superlink: SuperLink) -> None:
        self._desks = {credentials.as_header(desk.key): desk for desk in desks}
        self._hold_s = min(max(len(self._desks) / 20, _SHORTEST_HOLD_S), _LONGEST_HOLD_S)
        self._roster = roster_digest.hex()
        self._superlink = superlink
        self._rates: dict[str, _Rate] = defaultdict(lambda: _Rate(SITE_REQUESTS_PER_S))
        self._strangers = _Rate(STRANGER_REQUESTS_PER_S)
        self._busy: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(4))
        self._upstream = httpx.AsyncClient(
            verify=superlink.tls, timeout=_UPSTREAM_S, trust_env=False
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            response = await self._answer(Request(scope, receive))
            await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        headers, route = request.headers, request.scope["path"]
        desk = self._desks.get(headers.get(credentials.KEY, ""))
        signed_s = credentials.signed_time_s(desk.key, headers) if desk else None
        if desk is None or signed_s is None:
            if not self._strangers.allows():
                return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
            return _refusal(HTTPStatus.UNAUTHORIZED, TurnedAway.STRANGER)
        if not self._rates[desk.name].allows():
            return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
        desk.turned_away = self._objection(headers, time() - signed_s)
        if desk.turned_away:
            return _refusal(HTTPStatus.FORBIDDEN, desk.turned_away)
        desk.heard_s = monotonic()
        if route == credentials.HELLO:
            return Response(headers={credentials.NODE: str(desk.node_id)})
        if request.method != "POST" or route not in flower.FLEET_ROUTES:
            return _refusal(HTTPStatus.NOT_FOUND)
        if headers.get(credentials.NODE) != str(desk.node_id):
            return _refusal(HTTPStatus.GONE, TurnedAway.RESTARTED)
        if self._busy[desk.name].locked():
            return _refusal(HTTPStatus.TOO_MANY_REQUESTS)
        async with self._busy[desk.name]:
            return await self._pass_on(desk, route, request)

    def _objection(self, headers: Mapping[str, str], age_s: float) -> TurnedAway | None:
        if not -credentials.AHEAD_S < age_s < credentials.BEHIND_S:
            return TurnedAway.CLOCK
        speaks = headers.get(credentials.SPEAKS, "")
        if speaks != str(credentials.PROTOCOL):
            newer = speaks.isdecimal() and int(speaks[:9]) > credentials.PROTOCOL
            return TurnedAway.NEWER if newer else TurnedAway.OLDER
        return TurnedAway.ROSTER if headers.get(credentials.ROSTER) != self._roster else None

    async def _pass_on(self, desk: Desk, route: str, request: Request) -> Response:
        uploads = route in (flower.PUSH, flower.PUSH_OBJECT)
        most_bytes = flower.FLEET_ROUTES[route]
        length = request.headers.get("content-length")
        if length is None or "transfer-encoding" in request.headers:
            return _refusal(HTTPStatus.LENGTH_REQUIRED)
        if int(length) > (min(most_bytes, desk.allowance_bytes) if uploads else most_bytes):
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            body = await asyncio.wait_for(request.body(), _BODY_S)
        except TimeoutError:
            return _refusal(HTTPStatus.REQUEST_TIMEOUT)
        if route == flower.PULL and not await _mail_for(desk, self._hold_s):
            return Response(media_type=flower.MEDIA_TYPE)
        headers = {name: request.headers[name] for name in _PASSED_ON}
        headers |= {"content-type": flower.MEDIA_TYPE, "accept": flower.MEDIA_TYPE}
        try:
            answer = await self._upstream.post(
                self._superlink.url + route, content=body, headers=headers
            )
        except httpx.TransportError:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE)
        if answer.is_error:
            return _refusal(answer.status_code)
        if uploads:
            desk.allowance_bytes -= len(body)
            desk.pushes += 1
        # An empty answer means that the SuperLink dropped a withdrawn request ahead of this one.
        if route == flower.PULL and answer.content:
            desk.has_mail, desk.wake = False, None
        return Response(answer.content, media_type=flower.MEDIA_TYPE)


async def _mail_for(desk: Desk, hold_s: float) -> bool:
    """Holding the call delivers mail at once, and spares the SuperLink the idle sites' polling."""
    if not desk.has_mail:
        arrived, loop = asyncio.Event(), asyncio.get_running_loop()
        desk.wake = wake = lambda: loop.call_soon_threadsafe(arrived.set)
        with suppress(TimeoutError):
            await asyncio.wait_for(arrived.wait(), hold_s)
        desk.heard_s = monotonic()
        if desk.wake is wake:
            desk.wake = None
    return desk.has_mail


def _refusal(status: int, reason: TurnedAway | None = None) -> Response:
    """Closing the connection leaves an unwanted body unread."""
    headers = {credentials.REASON: reason.value} if reason else {}
    return Response(status_code=status, headers={"connection": "close", **headers})
