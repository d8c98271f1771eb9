"""Why a camera gives no frames, in words that never quote its address."""

import errno
import socket
import ssl
from http.client import HTTPException, IncompleteRead

import av

from fedfire.errors import DataError


class StreamError(DataError):
    """The text completes 'Camera X is lost: ...'."""


class LoginRefused(StreamError):
    """Cameras count these, and lock the address out after a few."""


class WrongPassword(LoginRefused):
    def __init__(self) -> None:
        super().__init__("it refuses the user name or password")


class Unreachable(StreamError):
    """No other transport would fare better."""


class ConnectionClosed(StreamError):
    """The camera ended the connection, as a snapshot address does after each picture."""


class NoSuchTransport(StreamError):
    pass


CLOSED = "it closed the connection"
_NOT_FOUND = "it has no stream at that path"
_FORBIDDEN = "it forbids access"
_CAUSES: dict[type[BaseException], tuple[type[StreamError], str]] = {
    av.error.HTTPForbiddenError: (LoginRefused, _FORBIDDEN),
    av.error.HTTPNotFoundError: (Unreachable, _NOT_FOUND),
    av.error.ExitError: (Unreachable, "it does not answer"),
    av.error.InvalidDataError: (StreamError, "what it sends is not video of a known kind"),
    av.error.DecoderNotFoundError: (StreamError, "its codec is not known"),
    av.error.EOFError: (ConnectionClosed, CLOSED),
    ConnectionRefusedError: (Unreachable, "it refuses the connection"),
    ConnectionError: (ConnectionClosed, CLOSED),
    IncompleteRead: (ConnectionClosed, CLOSED),
    HTTPException: (StreamError, "what it sends is not HTTP"),
    socket.gaierror: (Unreachable, "its name is not found"),
    ssl.SSLEOFError: (ConnectionClosed, CLOSED),
    ssl.SSLError: (Unreachable, "it does not speak TLS 1.2 or later on that port"),
    TimeoutError: (Unreachable, "it does not answer"),
    FileNotFoundError: (Unreachable, "there is no such device"),
    PermissionError: (Unreachable, "this user may not open it"),
}
_ERRNOS: dict[int | None, tuple[type[StreamError], str]] = {
    errno.EIO: (Unreachable, "its name is not found, or the connection broke"),
    errno.EHOSTUNREACH: (Unreachable, "there is no route to it"),
    errno.ENETUNREACH: (Unreachable, "there is no route to it"),
    errno.EPROTONOSUPPORT: (NoSuchTransport, "it does not offer that transport"),
}


def stream_error(error: av.FFmpegError | OSError | HTTPException) -> StreamError:
    """The error's own text is left out, since FFmpeg's holds the address, password and all."""
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return WrongPassword()
    for kind, (failure, words) in _CAUSES.items():
        if isinstance(error, kind):
            return failure(words)
    otherwise = StreamError, f"it cannot be read ({getattr(error, 'strerror', None)})"
    failure, words = _ERRNOS.get(getattr(error, "errno", None), otherwise)
    return failure(words)


def status_error(status: int) -> StreamError:
    known = {403: LoginRefused(_FORBIDDEN), 404: Unreachable(_NOT_FOUND)}
    return known.get(status, StreamError(f"it answers with the status {status}"))
