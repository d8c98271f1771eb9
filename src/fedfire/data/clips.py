"""Choosing the frames of a video clip that are worth training on."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.data.decoding import reading
from fedfire.data.frame_store import Draft, clip_digest, stored_frames, storing
from fedfire.data.pictures import Frame
from fedfire.errors import PictureError

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

MAX_FRAMES = 300
MAX_FRAME_PIXELS = 36_000_000
EVERY_MS = 1000
KEY_FRAMES_FROM_S = 600
_LONGEST_GAP_S = 86_400

_SUFFIXES = ".mp4 .m4v .mov .3gp .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .wmv .asf .flv .dav"
CLIP_SUFFIXES = frozenset([*_SUFFIXES.split(), ".h264", ".264", ".h265", ".265", ".hevc"])
# A playlist under a clip's name would make FFmpeg open other files and addresses.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,dhav,h264,hevc",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}
# Frames differ if this many cells of a coarse grid do: more than a burnt-in clock changes.
_GRID, _CELLS, _LEVELS = (64, 36), 12, 12


def is_clip(path: Path) -> bool:
    return path.suffix.lower() in CLIP_SUFFIXES


def frames_of(clip: Path) -> tuple[bytes, list[Frame]]:
    """The clip's digest and its chosen frames, which depend on its bytes alone."""
    with reading(clip):
        digest = clip_digest(clip)
    if not (frames := stored_frames(digest)):
        with storing(digest) as draft:
            _choose(clip, draft)
        frames = stored_frames(digest)
    return digest, frames


def frame_digest(clip: bytes, frame: Frame) -> bytes:
    """The ledger knows a frame by this, so the rule can never change."""
    return hashlib.sha256(b"fedfire frame" + clip + frame.time_ms.to_bytes(8)).digest()


def _choose(clip: Path, draft: Draft) -> None:
    import av

    try:
        # FFmpeg would take a name with a colon for an address.
        with (
            clip.open("rb") as file,
            av.open(file, "r", options=_OPTIONS, metadata_errors="replace") as container,
        ):
            kept = _thin(_timed(container), draft)
    except (av.FFmpegError, OSError) as error:
        raise PictureError("it is damaged, or not a clip of a known kind") from error
    if not kept:
        raise PictureError(
            f"its frames are all blank, damaged, or of over {MAX_FRAME_PIXELS:,} pixels"
        )


def _timed(container: "InputContainer") -> Iterator[tuple[int, "VideoFrame"]]:
    """Frames on a clock that starts at 0 and only goes forward, whatever the recorder's did."""
    import av

    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or not stream.codec_context:
        return
    stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    if (container.duration or 0) > KEY_FRAMES_FROM_S * av.time_base:
        stream.codec_context.skip_frame = "NONKEY"
    tick_s = 1 / float(stream.guessed_rate or 25)
    clock_s, before = -tick_s, None
    for frame in _decoded(container, stream):
        now = None if frame.pts is None else frame.time
        gap_s = 0 if now is None or before is None else now - before
        clock_s += gap_s if 0 < gap_s < _LONGEST_GAP_S else tick_s
        before = now
        yield round(1000 * clock_s), frame


def _decoded(container: "InputContainer", stream: "VideoStream") -> Iterator["VideoFrame"]:
    """Recorders drop packets, and are cut off in mid-frame."""
    import av

    with suppress(av.InvalidDataError, av.EOFError):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError, av.ArgumentError):
                yield from stream.decode(packet)


def _thin(frames: Iterator[tuple[int, "VideoFrame"]], draft: Draft) -> int:
    """Keep a frame a second, unless it looks like one that is kept already."""
    kept: dict[int, NDArray[np.int16]] = {}
    due_ms, every_ms = 0, EVERY_MS
    for time_ms, frame in frames:
        if time_ms < due_ms or frame.is_corrupt:
            continue
        due_ms = (time_ms // EVERY_MS + 1) * EVERY_MS
        look = frame.reformat(*_GRID, "gbrp", interpolation="AREA").to_ndarray().astype(np.int16)
        blank = np.ptp(look, axis=(0, 1)).max() < _LEVELS
        if blank or any(_alike(look, other) for other in reversed(kept.values())):
            continue
        kept[time_ms] = look
        draft.add(time_ms, _jpeg(frame))
        if len(kept) > MAX_FRAMES:
            for dropped in list(kept)[1::2]:
                del kept[dropped]
                draft.remove(dropped)
            every_ms *= 2
        due_ms += every_ms - EVERY_MS
    return len(kept)


def _alike(one: NDArray[np.int16], other: NDArray[np.int16]) -> bool:
    changed = np.abs(one - other) > _LEVELS
    return bool(np.count_nonzero(changed[..., 0] | changed[..., 1] | changed[..., 2]) < _CELLS)


def _jpeg(frame: "VideoFrame") -> bytes:
    image = Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()
