"""What the gateway refuses, and what a site is told when it cannot get in."""

import select
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import httpx
import pytest
from starlette.responses import Response

from fedfire.errors import RunError
from fedfire.network import credentials, flower, gateway
from fedfire.network.client import Client
from fedfire.network.credentials import HELLO, Rejection
from fedfire.web import certificates, listener
from fedfire.web.address import Address
from fedfire.web.certificates import Authority, trusting
from tests.support.parties import keys_of, party, roster_of
from tests.support.services import free_port


@pytest.fixture
def call(gateway):
    """A request with all that a sound site would send."""
    tls = trusting(gateway.authority.public_pem)
    with httpx.Client(base_url=f"https://{gateway.address}", verify=tls, trust_env=False) as http:

        def call(route, content=b"", index=1, age_s=0, method="POST", **changes):
            headers = {
                **credentials.signed_headers(
                    credentials.link_key(keys_of(index)), time.time() - age_s
                ),
                credentials.SPEAKS: str(credentials.PROTOCOL),
                credentials.ROSTER: gateway.roster.digest.hex(),
                credentials.NODE: str(gateway.link.connections["a"].node_id),
                **{name.replace("_", "-"): value for name, value in changes.items()},
            }
            return http.request(method, route, content=content, headers=headers)

        yield call


def test_a_strangers_key_and_a_borrowed_one(gateway, call):
    assert call(HELLO).status_code == 200
    own = credentials.as_header(credentials.link_key(keys_of(1)).public_key())
    for response in (call(HELLO, index=3), call(flower.PULL, index=3, flwr_public_key=own)):
        assert response.status_code == 401
    stranger = gateway.client(party=party(roster_of("masked", 3, 3), 3))
    with pytest.raises(RunError, match="does not have this site's key in its roster"):
        stranger.greet()


def test_a_recorded_greeting_goes_stale(call):
    assert call(HELLO, age_s=400).headers[credentials.REASON] == Rejection.CLOCK


@pytest.mark.parametrize(
    "route",
    [
        "/v1/control/start-run",
        "/v1/control/register-node",
        "/v1/runtime/acquire-task",
        "/v1/fleet/get-fab",
        "/v1/fleet/register-node",
        "/v1/fleet/pull-messages/%2e%2e/%2e%2e/control/start-run",
        "/docs",
    ],
)
def test_no_other_route_is_reachable_even_for_an_enrolled_site(call, route):
    assert [call(route, method=method).status_code for method in ("POST", "GET")] == [404, 404]


def test_an_oversize_or_unasked_body(gateway, call, monkeypatch):
    assert call(flower.PULL, bytes(2000)).status_code == 413
    assert call(flower.PULL, iter([b"no length"])).status_code == 411
    assert call(flower.PUSH_OBJECT, b"nobody asked for this").status_code == 413
    monkeypatch.setattr(gateway.link.connections["a"], "allowance_bytes", 2**40)
    assert call(flower.PUSH_OBJECT, b"too short to be an object").status_code not in (200, 413)
    tls = trusting(gateway.authority.public_pem)
    headers = {**call(HELLO).request.headers, "content-length": 2**30}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with connect(gateway.address, tls) as raw:  # It answers before any of the body is sent.
        raw.sendall(f"POST {flower.PUSH_OBJECT} HTTP/1.1\r\n{head}\r\n".encode())
        assert raw.recv(12) == b"HTTP/1.1 413"


def test_too_many_requests_and_a_strangers_do_not_count_against_a_site(call, monkeypatch):
    monkeypatch.setattr(gateway, "monotonic", lambda: 7)
    strangers = Counter(call(HELLO, index=3).status_code for _ in range(25))
    assert strangers == {401: 20, 429: 5}
    assert Counter(call(HELLO, index=2).status_code for _ in range(205)) == {200: 200, 429: 5}


def connect(address, tls):
    plain = socket.create_connection((address.host, address.port), 30)
    return tls.wrap_socket(plain, server_hostname=address.host)


def test_a_silent_connection_is_dropped_and_old_tls_refused(gateway, monkeypatch):
    monkeypatch.setattr(listener, "FIRST_REQUEST_S", 0.1)
    tls = trusting(gateway.authority.public_pem)
    with connect(gateway.address, tls) as raw:
        assert raw.recv(1) == b""
    tls.minimum_version = tls.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises((ssl.SSLError, ConnectionResetError)):
        connect(gateway.address, tls)


def test_a_wrong_certificate(gateway):
    with pytest.raises(RunError, match="not from this consortium"):
        gateway.client(authority_pem=Authority.generate().public_pem).greet()
    with pytest.raises(RunError, match="certificate is not for localhost"):
        gateway.client(address=replace(gateway.address, host="localhost")).greet()


def test_a_certificate_from_the_future_points_at_the_clock(gateway, tmp_path, monkeypatch):
    monkeypatch.setattr(certificates, "_BACKDATED", timedelta(days=-3))
    address = Address("127.0.0.1", free_port())
    (tmp_path / "pem").write_bytes(gateway.authority.issue(address))
    with listener.serving(None, listener.bind(address), tmp_path / "pem"):  # noqa: SIM117
        with pytest.raises(RunError, match="Check the clock"):
            gateway.client(address=address).greet()


@pytest.mark.parametrize(("skew_s", "told"), [(600, "ahead of"), (-3600, "behind")])
def test_a_skewed_clock_is_named_and_allowed_for(gateway, caplog, skew_s, told):
    gateway.client(clock=lambda: time.time() + skew_s).greet()
    (record,) = caplog.records
    assert f"s {told} the coordinator's" in record.getMessage()
    assert record.args[0] == pytest.approx(abs(skew_s), abs=30)


@pytest.mark.parametrize(
    ("step", "at_site", "at_coordinator"),
    [
        (-1, "This site must upgrade", Rejection.OLDER),
        (1, "The coordinator must upgrade", Rejection.NEWER),
    ],
)
def test_both_sides_learn_who_must_upgrade(gateway, monkeypatch, step, at_site, at_coordinator):
    with monkeypatch.context() as patch:
        patch.setattr(credentials, "PROTOCOL", credentials.PROTOCOL + step)
        client = gateway.client()
    with pytest.raises(RunError, match=at_site):
        client.greet()
    assert gateway.link.connections["a"].rejection == at_coordinator


def test_another_roster(gateway):
    with pytest.raises(RunError, match="another roster than this site accepted"):
        gateway.client(party=party(roster_of("masked", 3, 3), 1)).greet()


def test_a_port_in_use(gateway):
    with pytest.raises(RunError, match=f"{gateway.address}: the port is in use"):
        listener.bind(gateway.address)


def test_a_wrong_address(gateway, monkeypatch):
    nowhere = Address("127.0.0.1", free_port())
    with pytest.raises(RunError, match=f"{nowhere} after 0 s: nothing listens there"):
        gateway.client(address=nowhere, wait_s=0).greet()

    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(RunError, match="name is not found"):
        gateway.client(address=Address("localhost", 1), wait_s=0).greet()


@pytest.mark.parametrize("status", [307, 200])
def test_a_site_follows_no_redirect_and_reads_no_endless_response(gateway, tmp_path, status):
    address, seen = Address("127.0.0.1", free_port()), []

    async def app(scope, receive, send):
        seen.append(scope["path"])
        headers = [(b"location", b"/elsewhere"), (credentials.NODE.encode(), b"5")]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": bytes(2**21)})

    (tmp_path / "pem").write_bytes(gateway.authority.issue(address))
    client = Client(party(gateway.roster, 1), address, gateway.authority.public_pem, 30)
    with listener.serving(app, listener.bind(address), tmp_path / "pem"):  # noqa: SIM117
        with pytest.raises(RunError, match="is not a fedfire coordinator"):
            client.greet()
    assert seen == [HELLO]


def test_a_site_dials_through_a_proxy(gateway, tmp_path, monkeypatch):
    named, asked = Address("fire.invalid", 8443), []
    (tmp_path / "pem").write_bytes(gateway.authority.issue(named))
    port = listener.bind(Address("127.0.0.1", 0))

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[:2])
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(port.getsockname()) as inner:
                other = {inner: self.request, self.request: inner}
                while data := (end := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[end].sendall(data)

    app = Response(headers={credentials.NODE: "5"})
    with (
        socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy,
        listener.serving(app, port, tmp_path / "pem"),
    ):
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_address[1]}")
        client = gateway.client(address=named, wait_s=0)
        with client.present():
            client.greet()
    assert asked == [[b"CONNECT", b"fire.invalid:8443"]]
