"""The body of an HTTP camera's answer. FFmpeg's own client cannot pin, and may lack SHA-256."""

import io
import socket
import string
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from typing import Any, cast
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from fedfire.watch.capture.deadline import FrameDeadline
from fedfire.watch.capture.errors import StreamError, status_error, stream_error
from fedfire.watch.capture.login import CameraLogin, challenges_in
from fedfire.watch.capture.sockets import connect
from fedfire.watch.config.settings import CameraConfig

_MAX_REQUESTS = 8
_HEAD_BYTES = 16


class ResponseBody:
    """A file for FFmpeg. A fault ends it and waits in `failure`, since FFmpeg would garble it."""

    def __init__(self, response: HTTPResponse) -> None:
        self.content_type = response.headers.get("content-type", "").lower()
        self.failure: StreamError | None = None
        if "multipart" in self.content_type:
            response.length = None  # Some cameras state the length of the first picture.
        self.length, self._response = response.length, response
        self.head = b""
        while len(self.head) < _HEAD_BYTES and (more := self._more(_HEAD_BYTES)):
            self.head += more
        self._unread = self.head

    def read(self, size: int = 2**16) -> bytes:
        """Whatever has come, without waiting for `size` bytes."""
        data, self._unread = self._unread[:size], self._unread[size:]
        return data or self._more(size)

    def _more(self, size: int) -> bytes:
        try:
            return b"" if self.failure else self._response.read1(size)
        except (OSError, HTTPException) as error:
            self.failure = stream_error(error)
        except StreamError as failure:
            self.failure = failure
        return b""


@contextmanager
def fetched(camera: CameraConfig, deadline: FrameDeadline) -> Iterator[ResponseBody]:
    address = urlsplit(camera.source.target)
    login, cookies = CameraLogin(address), dict[str, str]()
    for _ in range(_MAX_REQUESTS):
        with connect(camera, address, deadline.wait_s) as connection:
            connection.sendall(_request(address, login, cookies))
            with HTTPResponse(cast(socket.socket, _Reader(connection, deadline))) as response:
                response.begin()
                if response.status // 100 == 2:
                    yield ResponseBody(response)
                    return
        for cookie in response.headers.get_all("set-cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            cookies[name.strip()] = value.strip()
        if response.status == 401:
            login.challenged(challenges_in(response.headers.get_all("www-authenticate", [])))
        elif response.status // 100 == 3 and "location" in response.headers:
            before, address = address, _redirected(address, response.headers["location"])
            login.accepted()
            if address.username or address.hostname != before.hostname:
                login, cookies = CameraLogin(address), {}
        else:
            raise status_error(response.status)
    raise StreamError("it redirects without end")


def _request(address: SplitResult, login: CameraLogin, cookies: dict[str, str]) -> bytes:
    path = (address.path or "/") + f"?{address.query}" * bool(address.query)
    target = quote(path, safe=string.punctuation)
    headers = {
        "Host": quote(address.netloc.rpartition("@")[2], safe=":[]"),
        "User-Agent": "fedfire",
        "Accept": "*/*",
        "Connection": "close",
        **login.headers("GET", target),
    }
    if cookies:
        headers["Cookie"] = "; ".join(map("=".join, cookies.items()))
    lines = [f"GET {target} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    return "\r\n".join(lines).encode("latin-1")


def _redirected(address: SplitResult, location: str) -> SplitResult:
    bare = address._replace(netloc=address.netloc.rpartition("@")[2])
    try:
        moved = urlsplit(urljoin(bare.geturl(), location))
    except ValueError:
        raise StreamError("it redirects to an address that cannot be read") from None
    if moved.scheme not in (address.scheme, "https"):
        raise StreamError("it redirects to an address that is not https")
    return moved


class _Reader(io.RawIOBase):
    """A socket's time limit is for each read, so headers that trickle in would have none."""

    def __init__(self, connection: socket.socket, deadline: FrameDeadline) -> None:
        self._connection, self._deadline = connection, deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self, 2**16)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._deadline.check()
        return self._connection.recv_into(buffer)
