"""A site's HTTPS client for its coordinator. It only connects out, and follows no redirect."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import httpx

from fedfire.errors import RunError
from fedfire.network import connection_errors, credentials
from fedfire.network.bulletins import https_client
from fedfire.network.credentials import Rejection
from fedfire.network.flower import CHUNK_BYTES, PULL, Fleet, Undeliverable
from fedfire.privacy.messages import MAX_MESSAGE_BYTES
from fedfire.privacy.roster import Party
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.web.address import Address

_PRESENCE_S = 2.5
_ONLINE_S = 600
_SILENCE_S = 30
_LONGEST_PAUSE_S = 5
_MAX_RESPONSE_BYTES = CHUNK_BYTES + 2**17
_PASSING = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.INTERNAL_SERVER_ERROR,  # A call that is held open ends so when the port closes.
)


class CoordinatorRestarted(Exception):
    """The coordinator has started anew, and the site must greet it again."""


class _Unreachable(Exception):
    """For now."""


class Client:
    def __init__(
        self,
        party: Party,
        address: Address,
        authority_pem: str,
        wait_s: float,
        clock: Callable[[], float] = time.time,
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        """It gives up once the coordinator has been out of reach for `wait_s`, or if
        `while_waiting` raises."""
        self._key = credentials.link_key(party.keys)
        self._address = address
        self.wait_s = wait_s
        self._clock = clock
        self._while_waiting = while_waiting
        self._skew_s = 0.0
        self._told, self._is_idle = "", False
        self._answered_s = self._online_s = 0.0
        self._fleet = Fleet(self._post, 0)
        self._http = https_client(address, authority_pem, _SILENCE_S)
        self._http.headers[credentials.ROSTER] = party.roster.digest.hex()

    @contextmanager
    def present(self) -> Iterator[None]:
        """Keep calling while the site is at work, so that it does not look dead."""
        done = threading.Event()

        def call() -> None:
            while not done.wait(_PRESENCE_S):
                if not self._is_idle and time.monotonic() - self._answered_s > _PRESENCE_S:
                    with suppress(_Unreachable, RunError, CoordinatorRestarted, Undeliverable):
                        self._once(credentials.HELLO, b"", {})
                        self._stay_online()

        threading.Thread(target=call, daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self._http.close()

    def try_once(self) -> None:
        """Tell at once of a wrong address or key, before the site turns to slow work."""
        try:
            with suppress(Undeliverable, CoordinatorRestarted):
                self._once(credentials.HELLO, b"", {})
        except _Unreachable as error:
            self._tell(error)

    def greet(self) -> None:
        try:
            headers, _ = self._patiently(credentials.HELLO, b"", {})
            node_id = int(headers[credentials.NODE])
            if not 0 < node_id < 2**64:
                raise ValueError
        except (Undeliverable, CoordinatorRestarted, KeyError, ValueError) as error:
            raise RunError(
                f"What answers at {self._address} is not a fedfire coordinator."
            ) from error
        self._fleet.node_id, self._online_s = node_id, float("-inf")

    def serve_one(self, reply_to: Callable[[Buffer], Buffer | None]) -> None:
        """Wait a few seconds for a request, and answer it. Raises `CoordinatorRestarted`."""
        try:
            self._stay_online()
            if stored := self._fleet.next_message():
                request = self._fleet.fetch(stored, MAX_MESSAGE_BYTES)
                self._fleet.discard(stored)
                self._fleet.reply(stored, reply_to(request) or b"")
        except Undeliverable as error:
            log.warning("A message was dropped: %s. It will come again if it is needed.", error)
            time.sleep(1)

    def _stay_online(self) -> None:
        if self._fleet.node_id and time.monotonic() - self._online_s > _ONLINE_S:
            self._fleet.stay_online()
            self._online_s = time.monotonic()

    def _post(self, route: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        node = {credentials.NODE: str(self._fleet.node_id)}
        self._is_idle = route == PULL
        try:
            return self._patiently(route, body, {**headers, **node})[1]
        finally:
            self._is_idle = False

    def _patiently(
        self, route: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[httpx.Headers, bytes]:
        began_s, pause_s = time.monotonic(), 0.25
        while True:
            try:
                return self._once(route, body, headers)
            except _Unreachable as error:
                if time.monotonic() - began_s > self.wait_s:
                    raise RunError(
                        f"Gave up on the coordinator at {self._address} after {self.wait_s:g} s:"
                        f" {error}."
                    ) from error
                if pause_s > 0.25:
                    self._tell(error)
            time.sleep(pause_s)
            self._while_waiting()
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    def _tell(self, error: _Unreachable) -> None:
        if str(error) != self._told:
            log.warning("Cannot reach %s yet: %s. fedfire will keep trying.", self._address, error)
        self._told = str(error)

    def _once(
        self, route: str, body: bytes, headers: Mapping[str, str]
    ) -> tuple[httpx.Headers, bytes]:
        now_s = self._clock() - self._skew_s - credentials.BACKDATED_S
        signed = credentials.signed_headers(self._key, now_s)
        try:
            with self._http.stream(
                "POST", route, content=body, headers={**headers, **signed}
            ) as got:
                self._check(got)
                content = bytearray()
                for block in got.iter_raw():
                    content += block
                    if len(content) > _MAX_RESPONSE_BYTES:
                        raise Undeliverable("the coordinator's response is too large")
        except httpx.TransportError as error:
            raise _Unreachable(connection_errors.transient_cause(self._address, error)) from error
        self._answered_s, self._told = time.monotonic(), ""
        return got.headers, bytes(content)

    def _check(self, response: httpx.Response) -> None:
        """None of the response's own words reach the site's log."""
        if response.status_code == HTTPStatus.OK:
            return
        if response.status_code in _PASSING:
            raise _Unreachable("it is busy, starting or stopping")
        reason = {r.value: r for r in Rejection}.get(response.headers.get(credentials.REASON))
        if reason == Rejection.RESTARTED:
            raise CoordinatorRestarted
        if reason == Rejection.CLOCK:
            with suppress(ValueError):
                self._follow_clock(parsedate_to_datetime(response.headers.get("date")).timestamp())
        if reason:
            raise connection_errors.rejection_error(self._address, reason)
        raise Undeliverable(f"the coordinator answered with status {response.status_code}")

    def _follow_clock(self, theirs_s: float) -> None:
        self._skew_s = self._clock() - theirs_s
        log.warning(
            "This machine's clock is %.0f s %s the coordinator's. fedfire allows for it, but one"
            " of the two should be set right.",
            abs(self._skew_s),
            "ahead of" if self._skew_s > 0 else "behind",
        )
        raise _Unreachable("the clocks disagree")
