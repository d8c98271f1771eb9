"""One RTSP connection, passed on to FFmpeg over loopback.

FFmpeg can neither pin a certificate nor take a socket that is open already, and before PyAV 19 it
lacks SHA-256 digests. So the relay holds the connection to the camera and logs in, and FFmpeg gets
no password.
"""

import re
import secrets
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from fedfire.watch.capture.errors import StreamError, Unreachable, WrongPassword, stream_error
from fedfire.watch.capture.login import CameraLogin, Challenge, challenges_in, hash_of
from fedfire.watch.capture.sockets import connect, host_and_port
from fedfire.watch.config.settings import CameraConfig

_MAX_BYTES = 2**18
_NAP_S = 0.1
_HEAD_END = re.compile(rb"\r?\n\r?\n")
_LENGTH = re.compile(rb"(?im)^content-length: *(\d{1,9})")
_START = re.compile(rb"\$|[A-Z]")


class RtspRelay:
    def __init__(
        self, camera: CameraConfig, remote: socket.socket, port: int, is_retry: bool
    ) -> None:
        self.address = f"rtsp://127.0.0.1:{port}/{secrets.token_hex(16)}"
        """Any user of this machine can reach the port, but only FFmpeg knows the path."""
        self.failure: StreamError | None = None
        self.is_let_in = False
        self._remote, self._is_retry = remote, is_retry
        address = urlsplit(camera.source.target)
        host, port = host_and_port(address)
        rest = camera.source.target.partition(address.netloc)[2]
        target = f"{address.scheme}://{f'[{host}]' if ':' in host else host}:{port}{rest}"
        self._target, self._login = target.encode().decode("latin-1"), CameraLogin(address)
        self._request: str | None = None

    def serve(self, listener: socket.socket, ended: threading.Event) -> None:
        with ExitStack() as stack:
            try:
                local = stack.enter_context(self._accept(listener, ended))
                self._pump(local, ended)
            except StreamError as failure:
                self.failure = failure
            except OSError as error:
                self.failure = stream_error(error)

    def _accept(self, listener: socket.socket, ended: threading.Event) -> socket.socket:
        with listener:
            listener.settimeout(_NAP_S)
            while not ended.is_set():
                with suppress(TimeoutError):
                    (local := listener.accept()[0]).settimeout(self._remote.gettimeout())
                    return local
        raise TimeoutError

    def _pump(self, local: socket.socket, ended: threading.Event) -> None:
        held = {local: bytearray(), self._remote: bytearray()}
        with selectors.DefaultSelector() as selector:
            for end in held:
                selector.register(end, selectors.EVENT_READ, end)
            # FFmpeg's last words, which free the camera's session, are passed on before it ends.
            while (ready := selector.select(_NAP_S)) or not ended.is_set():
                for end in (key.data for key, _ in ready):
                    if not _receive(end, held[end]):
                        return
                    if end is local:
                        for message in _messages(held[end]):
                            self._send(message)
                    else:
                        local.sendall(b"".join(map(self._passed_back, _messages(held[end]))))

    def _send(self, message: bytes) -> None:
        if self._request is None and f" {self.address} ".encode() not in message:
            raise Unreachable("another program on this machine took its connection")
        if message.startswith((b"$", b"RTSP/")):
            self._remote.sendall(message)
        else:
            self._request = message.decode("latin-1").replace(self.address, self._target)
            self._ask(self._request)

    def _ask(self, request: str) -> None:
        line, _, rest = request.partition("\r\n")
        method, _, target = line.rpartition(" ")[0].partition(" ")
        login = map(": ".join, self._login.headers(method, target).items())
        self._remote.sendall("\r\n".join([line, *login, rest]).encode("latin-1"))

    def _passed_back(self, message: bytes) -> bytes:
        if not (status := re.match(rb"RTSP/\S+ +(\d+)", message)):
            return message
        text = message.decode("latin-1")
        if status[1] == b"401" and self._request:
            offered = challenges_in(re.findall(r"(?im)^www-authenticate:(.*)", text))
            if self._is_retry and _ffmpeg_answers(offered):
                raise WrongPassword
            self._is_retry = False
            self._login.challenged(offered)
            self._ask(self._request)
            return b""
        if status[1].startswith(b"3"):  # FFmpeg would go there by itself, and check nothing.
            raise Unreachable("it redirects to another address; give that one as its source")
        self._login.accepted()
        self.is_let_in |= not self._is_retry
        # FFmpeg would send its UDP reports to the relay.
        source = f"source={self._remote.getpeername()[0]};"
        unnamed = r"(?im)^(transport:(?!.*source=).*;)(?=server_port)"
        return re.sub(unnamed, lambda found: found[1] + source, text).encode("latin-1")


@contextmanager
def relayed(camera: CameraConfig, timeout_s: float, is_retry: bool = False) -> Iterator[RtspRelay]:
    """`is_retry` says that FFmpeg was refused. What it has sent in vain is not sent again."""
    with (
        connect(camera, urlsplit(camera.source.target), timeout_s) as remote,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        relay, ended = (
            RtspRelay(camera, remote, listener.getsockname()[1], is_retry),
            threading.Event(),
        )
        thread = threading.Thread(target=relay.serve, args=(listener, ended), daemon=True)
        thread.start()
        try:
            yield relay
        finally:
            ended.set()
            thread.join(timeout_s)


def _ffmpeg_answers(offered: list[Challenge]) -> bool:
    """It heeds only the last Digest challenge."""
    digests = [each for each in offered if each[""] == "digest"]
    return hash_of(digests[-1]) == "md5" if digests else any(e[""] == "basic" for e in offered)


def _receive(end: socket.socket, held: bytearray) -> bool:
    """Whether it is still open. A TLS socket can be readable and yet have nothing to give."""
    timeout_s = end.gettimeout()
    end.setblocking(False)
    try:
        held += (data := end.recv(2**16))
    except (ssl.SSLWantReadError, BlockingIOError):
        return True
    finally:
        end.settimeout(timeout_s)
    if len(held) > _MAX_BYTES:
        raise StreamError("what it sends is not RTSP")
    return bool(data)


def _messages(held: bytearray) -> Iterator[bytes]:
    """Takes each whole request, reply or block of media (RFC 2326, section 10.12) off the front."""
    while start := _START.search(held):
        del held[: start.start()]
        if held.startswith(b"$"):
            size = 4 + int.from_bytes(held[2:4])
        elif head := _HEAD_END.search(held):
            length = _LENGTH.search(held, 0, head.end())
            size = head.end() + (int(length[1]) if length else 0)
        else:
            return
        if size > len(held):
            return
        yield bytes(held[:size])
        del held[:size]
