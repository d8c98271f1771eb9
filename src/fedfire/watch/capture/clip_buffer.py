"""A camera's last few seconds, small and at a low rate, from which an alarm's clip is cut."""

import io
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import BinaryIO

import av
import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter

from fedfire.data.frames import converted, shown_size

BEFORE_S, AFTER_S = 7, 5
_LONG_SIDE_PX = 640
_MILLISECONDS = Fraction(1, 1000)

TimedFrame = tuple[float, VideoFrame]


@dataclass
class PendingClip:
    until_s: float
    rotation: int
    frames: list[TimedFrame]
    done: threading.Event = field(default_factory=threading.Event)

    def to_mp4(self) -> bytes:
        def upright(frame: VideoFrame) -> VideoFrame:
            turned = np.rot90(converted(frame, "rgb24").to_ndarray(), self.rotation // 90)
            return VideoFrame.from_ndarray(np.ascontiguousarray(turned, np.uint8), format="rgb24")

        write_mp4(file := io.BytesIO(), ((time_s, upright(f)) for time_s, f in list(self.frames)))
        return file.getvalue()


class ClipBuffer:
    def __init__(self) -> None:
        self._frames: deque[TimedFrame] = deque()
        self._clips: list[PendingClip] = []
        self._rotation = 0
        self._scaler = VideoReformatter()

    def add(self, frame: VideoFrame, time_s: float) -> None:
        small = converted(frame, "yuv420p", fitted(*shown_size(frame), _LONG_SIDE_PX), self._scaler)
        self._rotation = frame.rotation
        self._frames.append((time_s, small))
        while self._frames[0][0] < time_s - BEFORE_S:
            self._frames.popleft()
        for clip in self._clips:
            clip.frames.append((time_s, small))
            if time_s >= clip.until_s:
                clip.done.set()
        self._clips = [clip for clip in self._clips if not clip.done.is_set()]

    def start_clip(self, time_s: float) -> PendingClip:
        self._clips.append(PendingClip(time_s + AFTER_S, self._rotation, list(self._frames)))
        return self._clips[-1]

    def finish_clips(self) -> None:
        """No more frames will come for now."""
        while self._clips:
            self._clips.pop().done.set()


def fitted(width: int, height: int, long_side_px: int) -> tuple[int, int]:
    """No larger than it was, and even, as H.264 needs."""
    scale = min(1, long_side_px / max(width, height))
    return max(2, int(width * scale) // 2 * 2), max(2, int(height * scale) // 2 * 2)


def write_mp4(file: BinaryIO, frames: Iterable[TimedFrame]) -> None:
    """At the size of the first frame, and with each frame at its own time."""
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", options={"preset": "veryfast", "crf": "24"})
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", _MILLISECONDS, 1
        first_s, last_ms = None, -1
        for time_s, frame in frames:
            if first_s is None:
                first_s, encoder.width, encoder.height = time_s, frame.width, frame.height
            frame.pts = last_ms = max(last_ms + 1, round(1000 * (time_s - first_s)))
            frame.time_base = _MILLISECONDS
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
