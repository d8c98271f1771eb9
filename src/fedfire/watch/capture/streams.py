"""A live camera's frames. No wait is endless, and no message quotes an address."""

import io
import re
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPException
from typing import TYPE_CHECKING

import av
from av import VideoFrame

from fedfire.data.frames import is_damaged, skipped_before
from fedfire.data.video import MAX_FRAME_PIXELS, open_input, timed
from fedfire.data.video_decoder import VideoDecoder
from fedfire.watch.capture.deadline import FrameDeadline
from fedfire.watch.capture.errors import (
    LoginRefused,
    NoSuchTransport,
    StreamError,
    Unreachable,
    WrongPassword,
    stream_error,
)
from fedfire.watch.capture.http_stream import ResponseBody, fetched
from fedfire.watch.capture.mjpeg import MAX_PICTURE_BYTES, pictures_in
from fedfire.watch.capture.rtsp_relay import relayed
from fedfire.watch.capture.usb import open_device
from fedfire.watch.config.settings import CameraConfig

if TYPE_CHECKING:
    from av.container import InputContainer


TIMEOUT_S = 8
_BEHIND_S = 10
_NAP_S = 0.01
_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS), "analyzeduration": "500000"}
_HTTP_OPTIONS = _OPTIONS | {
    "format_whitelist": "png_pipe,bmp_pipe,webp_pipe,mpegts,flv,matroska,mov,dhav,h264,hevc",
    "protocol_whitelist": "none",
}
_RTSP_OPTIONS = _OPTIONS | {
    "format_whitelist": "rtsp,mpegts",
    "protocol_whitelist": "rtsp,rtp,tcp,udp",
    "allowed_media_types": "video",
    "buffer_size": str(2**22),  # Over UDP, a key frame comes in one burst.
}
_TRANSPORTS = {"tcp": "tcp", "udp": "udp+udp_multicast"}
_FFMPEG_HAS_SHA_DIGEST = av.library_versions["libavformat"] >= (63, 16)
_OTHER_FORMAT = re.compile(rb"(?s)\x89PNG|BM|RIFF|G|FLV|\x1aE|\0\0\0?\x01|....ftyp")
"""How the formats above begin. A camera may send any of them under a JPEG's name."""
_MJPEG = re.compile(rb"(?i)\s*(--|content-|\xff\xd8)")

Frames = Generator[tuple[VideoFrame, float], None, None]
MaySkip = Callable[[], bool] | None


def frames_from(camera: CameraConfig, may_skip: MaySkip = None) -> Frames:
    """One connection's frames, each with how far it lags. A snapshot address gives just one.

    While `may_skip` holds, an RTSP camera may give only its key frames.
    """
    over_rtsp = partial(_over_rtsp, may_skip=may_skip)
    readers: dict[str, Callable[[CameraConfig], Frames]]
    readers = {"rtsp": over_rtsp, "http": _over_http, "device": _from_device}
    with _as_stream_errors():
        yield from readers[camera.source.kind](camera)


@contextmanager
def _as_stream_errors() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, HTTPException) as error:
        raise stream_error(error) from None


def _over_rtsp(camera: CameraConfig, may_skip: MaySkip) -> Frames:
    """TCP loses no packets, so UDP is for a camera that answers but gives no video over TCP."""
    if camera.transport != "auto" or camera.source.is_secure:
        yield from _logged_in(camera, "udp" if camera.transport == "udp" else "tcp", may_skip)
        return
    failures = []
    for transport in ("tcp", "udp"):
        has_frames = False
        try:
            for frame in _logged_in(camera, transport, may_skip):
                has_frames = True
                yield frame
        except StreamError as failure:
            if has_frames or isinstance(failure, LoginRefused | Unreachable):
                raise
            failures.append(failure)
        if has_frames:
            return
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, NoSuchTransport))


def _logged_in(camera: CameraConfig, transport: str, may_skip: MaySkip) -> Frames:
    """FFmpeg knows the quirks of many cameras, so it goes by itself wherever it can."""
    is_direct = not camera.source.is_secure
    if is_direct:
        try:
            yield from _rtsp_frames(camera.source.target, transport, may_skip)
            return
        except WrongPassword as refusal:
            if _FFMPEG_HAS_SHA_DIGEST:
                raise
            doubted = refusal
    relay = None
    try:
        with _as_stream_errors(), relayed(camera, TIMEOUT_S, is_retry=is_direct) as relay:
            try:
                yield from _rtsp_frames(relay.address, transport, may_skip)
            except StreamError as failure:
                raise relay.failure or failure from None
    except StreamError as failure:
        if is_direct and not (isinstance(failure, LoginRefused) or (relay and relay.is_let_in)):
            raise doubted from None
        raise


def _rtsp_frames(address: str, transport: str, may_skip: MaySkip) -> Frames:
    options = _RTSP_OPTIONS | {"rtsp_transport": _TRANSPORTS[transport]}
    min_s = float("inf")
    with _as_stream_errors(), open_input(address, timeout=TIMEOUT_S, options=options) as container:
        try:
            for time_ms, frame in _in_time(container, FrameDeadline(TIMEOUT_S), may_skip):
                offset_s = time.monotonic() - time_ms / 1000
                # Only RTSP has true timestamps. The slack allows for a camera's slow clock.
                min_s = min(min_s + 1e-3 * (1 + skipped_before(frame)), offset_s)
                if offset_s - min_s > _BEHIND_S:
                    raise StreamError("its frames come too late to be of use")
                yield frame, offset_s - min_s
        except av.error.ExitError:
            raise StreamError("it sends no video") from None


def _over_http(camera: CameraConfig) -> Frames:
    deadline = FrameDeadline(TIMEOUT_S)
    with fetched(camera, deadline) as body:
        try:
            read = _jpeg_frames if _is_mjpeg(camera, body) else _container_frames
            yield from read(body, deadline)
        except av.FFmpegError:
            if not body.failure:
                raise
        if body.failure:
            raise body.failure


def _is_mjpeg(camera: CameraConfig, body: ResponseBody) -> bool:
    is_named = re.search("multipart|jpe?g", body.content_type) or re.search(
        r"(?i)\.m?jpe?g(\?|$)", camera.source.target
    )
    return bool(_MJPEG.match(body.head) or (is_named and not _OTHER_FORMAT.match(body.head)))


def _jpeg_frames(body: ResponseBody, deadline: FrameDeadline) -> Frames:
    """FFmpeg's readers need sound boundaries, or else hold several pictures back at the start."""
    decoder = VideoDecoder.for_jpeg(MAX_FRAME_PIXELS)
    for picture in pictures_in(iter(body.read, b"")):
        packet = av.Packet(len(picture))  # This, unlike bytes, has the padding that decoders need.
        packet.update(picture)
        for frame in decoder.decode(packet):
            yield frame, 0
            deadline.renew(not is_damaged(frame))


def _container_frames(body: ResponseBody, deadline: FrameDeadline) -> Frames:
    # A short MP4 may have its index at its end.
    is_clip = body.head[4:8] == b"ftyp" and 0 < (body.length or 0) <= MAX_PICTURE_BYTES
    file = io.BytesIO(b"".join(iter(body.read, b""))) if is_clip else body
    with open_input(file, options=_HTTP_OPTIONS) as container:
        for _, frame in _in_time(container, deadline):
            yield frame, 0


def _from_device(camera: CameraConfig) -> Frames:
    with open_device(camera, TIMEOUT_S) as container:
        for _, frame in _in_time(container, FrameDeadline(TIMEOUT_S)):
            yield frame, 0


def _in_time(
    container: "InputContainer", deadline: FrameDeadline, may_skip: MaySkip = None
) -> Iterator[tuple[int, VideoFrame]]:
    while True:
        try:
            frames = timed(container, on_packet=lambda _: deadline.check(), may_skip=may_skip)
            for time_ms, frame in frames:
                yield time_ms, frame
                deadline.renew(not is_damaged(frame))
            return
        except BlockingIOError:  # AVFoundation does not wait for its next frame.
            deadline.check()
            time.sleep(_NAP_S)
