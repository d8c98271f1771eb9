"""From packets to frames, with each loss of data noted. FFmpeg flags it for few codecs itself."""

import re
from contextlib import suppress
from typing import Any, Self, cast

import av
import numpy as np
from av import Packet, VideoCodecContext, VideoFrame, VideoStream
from numpy.typing import NDArray

from fedfire.data.frames import FrameNote

_WIDEST_PIXEL = 4
"""A sample aspect beyond this, either way, is a wrong tag."""
_JPEG_END = b"\xff\xd9"
_MAX_OWED = 50
_MAX_BUFFERS = 64
_PARAMETER_SETS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67]"),
    "hevc": re.compile(rb"\0\0\x01\x40\x01"),
}
_ANY_PARAMETERS = {
    "h264": re.compile(rb"\0\0\x01[\x27\x47\x67\x28\x48\x68]"),
    "hevc": re.compile(rb"\0\0\x01[\x40\x42\x44]\x01"),
}
_IDR_SLICES = {
    "h264": re.compile(rb"\0\0\x01[\x25\x45\x65]"),
    "hevc": re.compile(rb"\0\0\x01[\x26\x28]\x01"),
}
"""After an IDR frame nothing refers to an earlier one. Other key frames make no such promise."""


class VideoDecoder:
    def __init__(self, codec: VideoCodecContext, max_pixels: int, aspect: float = 0) -> None:
        """`aspect` is the container's sample aspect, which outranks the codec's first."""
        self.undecoded = 0
        """Packets since the last frame."""
        self._options = {"max_pixels": str(max_pixels), "threads": "1"}
        self._max_pixels = max_pixels
        self._stated_aspects = (aspect, float(codec.sample_aspect_ratio or 0))
        # With lengths in place of start codes, any packet could pass for a parameter set.
        self._has_start_codes = codec.name in _PARAMETER_SETS and (codec.extradata or b"\0")[0] == 0
        self._owed: int | None = None
        """Frames that were lost, and are yet to be counted. Before the first, a loss is usual."""
        self._use(codec)

    @classmethod
    def of(cls, stream: VideoStream, max_pixels: int) -> Self:
        return cls(stream.codec_context, max_pixels, float(stream.sample_aspect_ratio or 0))

    @classmethod
    def for_jpeg(cls, max_pixels: int) -> Self:
        return cls(_codec("mjpeg"), max_pixels)

    def decode(self, packet: "Packet[Any]") -> list[VideoFrame]:
        """An empty packet ends the stream. Each frame that is lost marks a later one as damaged."""
        self._follow_codec(packet)
        frames, failed = self._frames_of(packet)
        self.undecoded += bool(packet.size)
        if self._owed is not None or (failed and frames):
            is_lost = failed or packet.is_corrupt or (not frames and self._is_skipping())
            self._owed = min((self._owed or 0) + is_lost, _MAX_OWED)
        for frame in frames:
            unfinished = self._codec.name == "hevc" and self._is_unfinished(frame)
            note = FrameNote(self._aspect(frame), bool(self._owed) or unfinished)
            if note != FrameNote():
                frame.opaque = note
            self._owed, self.undecoded = max((self._owed or 0) - 1, 0), 0
        return frames

    def restarts_at(self, packet: "Packet[Any]") -> bool:
        """Whether its frame would come without delay, and whole, if the last packets were lost."""
        if not (packet.is_keyframe and self._has_start_codes) or self._codec.reorder_depth:
            return False
        return bool(_IDR_SLICES[self._codec.name].search(memoryview(packet)))

    def may_lose(self, packet: "Packet[Any]") -> bool:
        """Whether nothing after the next restart depends on it, and no frame waits for it, as one
        that is coded in two fields does."""
        if self.undecoded or packet.is_keyframe or packet.is_corrupt or not self._has_start_codes:
            return False
        return not _ANY_PARAMETERS[self._codec.name].search(memoryview(packet))

    def _use(self, codec: VideoCodecContext) -> None:
        self._codec, self._strict = codec, None
        self._was_whole = False
        self._corners: dict[int, NDArray[np.int16]] = {}
        self._corner: NDArray[np.int16] | None = None
        codec.options = dict(self._options)
        if codec.name == "mjpeg":
            # Only a strict JPEG decoder tells of damage, and only a lenient one gives the picture.
            self._strict, self._codec = codec, _codec("mjpeg")
            self._codec.options, self._codec.extradata = dict(self._options), codec.extradata
            codec.options = self._options | {"err_detect": "explode"}

    def _follow_codec(self, packet: "Packet[Any]") -> None:
        """A recorder that is set to another codec goes on in the same file or connection."""
        if not (self._has_start_codes and packet.size):
            return
        other = "hevc" if self._codec.name == "h264" else "h264"
        if _PARAMETER_SETS[other].search(bytes(memoryview(packet)[:128])):
            # A damaged byte can look the same, so the other decoder must prove itself.
            (trial := _codec(other)).options = dict(self._options)
            with suppress(av.FFmpegError):
                if trial.decode(packet) or trial.decode(None):
                    (codec := _codec(other)).skip_frame = self._codec.skip_frame
                    self._use(codec)

    def _frames_of(self, packet: "Packet[Any]") -> tuple[list[VideoFrame], bool]:
        failed = False
        if self._strict:
            with suppress(av.FFmpegError):
                frames, self._was_whole = self._strict.decode(packet), True
                return frames, False
            # Some cameras bend the standard in every picture, but none cuts every one short.
            failed = self._was_whole or _JPEG_END not in bytes(packet)
        try:
            return self._codec.decode(packet), failed
        except av.FFmpegError:
            return [], True

    def _is_skipping(self) -> bool:
        """A frame whose reference is missing is dropped with no error. A sound stream holds some
        back to reorder them, and an interlaced one may take two packets for each."""
        held_back = 2 * (self._codec.reorder_depth + 1)
        return self._codec.name in _PARAMETER_SETS and self.undecoded > held_back

    def _is_unfinished(self, frame: VideoFrame) -> bool:
        """The H.265 decoder stops at damage and says nothing. The end of the picture then holds
        what its buffer held before, which is not what the last frame showed there."""
        plane = frame.planes[0]
        start = (plane.height - 1) * plane.line_size
        row = np.frombuffer(memoryview(plane), np.uint8, plane.width, start)
        corner, before = row[-plane.width // 4 :].astype(np.int16), self._corner
        if len(self._corners) > _MAX_BUFFERS:
            self._corners.clear()
        held = self._corners.get(plane.buffer_ptr, np.zeros_like(corner))
        self._corners[plane.buffer_ptr] = self._corner = corner
        if before is None or before.shape != corner.shape or not np.array_equal(held, corner):
            return False
        is_flat = corner.any() and not np.ptp(corner)  # A blinking lamp repeats exactly.
        return bool(not is_flat and np.abs(corner - before).mean() > 1)

    def _aspect(self, frame: VideoFrame) -> float:
        stated, first = self._stated_aspects
        now = float((self._strict or self._codec).sample_aspect_ratio or 0)
        aspect = (stated if now in (0, first) else now) or now or 1
        stretch = max(aspect, 1 / aspect)
        fits = frame.width * frame.height * stretch <= self._max_pixels
        return aspect if stretch <= _WIDEST_PIXEL and fits else 1


def _codec(name: str) -> VideoCodecContext:
    return cast(VideoCodecContext, av.CodecContext.create(name, "r"))
