"""A live camera's frames, through FFmpeg. No wait is endless, and no message quotes an address."""

import errno
import re
import time
from collections.abc import Iterator
from typing import Any

import av
import certifi
from av import VideoFrame

from fedfire.data.video import MAX_FRAME_PIXELS, open_input, timed
from fedfire.errors import DataError
from fedfire.watch.config import Camera
from fedfire.watch.source import DEVICE_FORMAT

TIMEOUT_S = 8
_BEHIND_S = 10
_FORMATS = "rtsp,mpjpeg,mjpeg,jpeg_pipe,png_pipe,image2,mpegts,flv,matroska,mov,h264,hevc"
_CAUSES: dict[type[BaseException], str] = {
    av.error.HTTPUnauthorizedError: "it refuses the user name or password",
    av.error.HTTPForbiddenError: "it refuses this user",
    av.error.HTTPNotFoundError: "it has no stream at that path",
    av.error.ExitError: "it does not answer",
    av.error.InvalidDataError: "what it sends is no video of a known kind",
    av.error.DecoderNotFoundError: "its codec is not known",
    av.error.EOFError: "it closed the connection",
    ConnectionRefusedError: "it refuses the connection",
    TimeoutError: "it does not answer",
    FileNotFoundError: "there is no such device",
    PermissionError: "this user may not open it",
}


class StreamFault(DataError):
    """The text completes 'Camera X is lost: ...'."""


class LoginRefused(StreamFault):
    """Cameras count these, and lock the address out after a few."""


def frames_from(camera: Camera) -> Iterator[tuple[VideoFrame, float]]:
    """One connection's frames, each with how far it lags. A snapshot address gives just one."""
    source, least_s = camera.source, float("inf")
    try:
        with open_input(source.target, timeout=TIMEOUT_S, **_how(camera)) as container:
            for time_ms, frame in timed(container):
                offset_s = time.monotonic() - time_ms / 1000
                # Only RTSP has true timestamps. The slack allows for a camera's slow clock.
                least_s = min(least_s + 1e-3, offset_s) if source.kind == "rtsp" else offset_s
                if offset_s - least_s > _BEHIND_S:
                    raise StreamFault("its frames come too late to be of use")
                yield frame, offset_s - least_s
    except (av.FFmpegError, OSError) as error:
        # FFmpeg's own text holds the address, password and all.
        refused = isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError)
        raise (LoginRefused if refused else StreamFault)(_cause(camera, error)) from None


def _how(camera: Camera) -> dict[str, Any]:
    options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    if camera.source.kind == "device":
        return {"format": DEVICE_FORMAT, "options": options}
    options |= {
        "format_whitelist": _FORMATS,
        "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls,http,https",
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "analyzeduration": "500000",
        "http_proxy": "none",  # A proxy from the environment would be shown the password.
        "tls_verify": "1",
        "ca_file": str(camera.ca_file or certifi.where()),
    }
    # For such a name FFmpeg would pick a reader that needs a Content-Length, which cameras omit.
    jpeg = camera.source.kind == "http" and re.search(r"(?i)\.jpe?g(\?|$)", camera.source.target)
    return {"format": "mjpeg" if jpeg else None, "options": options}


def _cause(camera: Camera, error: av.FFmpegError | OSError) -> str:
    for kind, words in _CAUSES.items():
        if isinstance(error, kind):
            return words
    if error.errno == errno.EIO:
        secure = camera.source.target.startswith(("https", "rtsps"))
        return (
            "its name is not found, or the connection broke"
            + ", or its certificate is not trusted (see ca_file)" * secure
        )
    return f"it cannot be read ({error.strerror})"
