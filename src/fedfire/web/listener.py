"""The one port of a coordinator, or of a console."""

import asyncio
import errno
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from fedfire.errors import RunError, UsageError
from fedfire.web.address import Address

FIRST_REQUEST_S = 20
_IDLE_S = 30
_MAX_HEADER_BYTES = 2**13
_ADVICE = {
    errno.EADDRINUSE: "the port is in use. Stop the program that has it, or choose another port",
    errno.EADDRNOTAVAIL: "this machine has no such address. Check where it is told to listen",
    errno.EACCES: "this user may not open that port. Choose one above 1023",
}


class _FirstRequestTimeout(H11Protocol):
    """Uvicorn would wait for ever for a connection's first request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(FIRST_REQUEST_S, self._drop_if_silent)

    def _drop_if_silent(self) -> None:
        if self.cycle is None:
            self.transport.abort()


def bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        port = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        why = _ADVICE.get(error.errno or 0, f"{error.strerror}. Check where it is told to listen")
        raise RunError(f"Cannot listen on {address}: {why}.") from error
    port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each call waits 40 ms.
    return port


@contextmanager
def serving(app: ASGIApp, port: socket.socket, key_and_certificate: Path | None) -> Iterator[None]:
    """Only a port on loopback may go without TLS."""
    if key_and_certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        tls.load_cert_chain(key_and_certificate)
    elif not ip_address(port.getsockname()[0]).is_loopback:
        raise UsageError("Other machines could read the password and the pictures. Add --tls FILE.")
    config = uvicorn.Config(
        app,
        http=_FirstRequestTimeout,
        loop="asyncio",
        ws="none",
        lifespan="off",
        ssl_context_factory=(lambda *_: tls) if key_and_certificate else None,
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_S,
        timeout_graceful_shutdown=1,
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[port]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(5)
