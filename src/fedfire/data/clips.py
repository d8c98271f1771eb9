"""Choosing the frames of a video clip that are worth training on."""

import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedfire.data.decoding import reading
from fedfire.data.frame_store import DraftFrames, clip_digest, stored_frames, storing
from fedfire.data.frames import converted
from fedfire.data.pictures import ClipFrame
from fedfire.data.video import (
    GUESSED_FPS,
    MAX_FRAME_PIXELS,
    is_rate_guessed,
    opened,
    stated_length_s,
    timed,
    upright,
)
from fedfire.errors import PictureError
from fedfire.progress import log

if TYPE_CHECKING:
    from av import VideoFrame

MAX_FRAMES = 300
EVERY_MS = 1000
KEY_FRAMES_FROM_S = 600

_SUFFIXES = ".mp4 .m4v .mov .3gp .mkv .webm .avi .ts .mts .m2ts .mpg .mpeg .wmv .asf .flv .dav"
CLIP_SUFFIXES = frozenset([*_SUFFIXES.split(), ".h264", ".264", ".h265", ".265", ".hevc"])
_CONTAINERS = re.compile(rb"(?s)....ftyp|\x1aE\xdf\xa3|RIFF|G|\0\0\x01\xba|FLV|DHAV")
"""How the usual containers begin. Each gives its frames their times."""
# Frames differ if this many cells of a coarse grid do: more than a burnt-in clock changes.
_GRID, _CELLS, _LEVELS = (64, 36), 12, 12


def is_clip(path: Path) -> bool:
    return path.suffix.lower() in CLIP_SUFFIXES


def frames_of(clip: Path) -> tuple[bytes, list[ClipFrame]]:
    """The clip's digest and its chosen frames, which depend on its bytes alone."""
    with reading(clip):
        digest = clip_digest(clip)
    if not (frames := stored_frames(digest)):
        with storing(digest) as draft:
            _choose(clip, draft)
        frames = stored_frames(digest)
    if _is_rate_guessed(clip):
        log.warning(
            "%s states no frame rate, so %d frames a second is a guess. Too few of its frames may"
            " be taken, and an onset misplaced. To give the true rate N, wrap it:"
            " ffmpeg -r N -i CLIP -c copy CLIP.mp4",
            clip,
            GUESSED_FPS,
        )
    return digest, frames


def frame_digest(clip: bytes, frame: ClipFrame) -> bytes:
    """The ledger knows a frame by this, so the rule can never change."""
    return hashlib.sha256(b"fedfire frame" + clip + frame.time_ms.to_bytes(8)).digest()


def _is_rate_guessed(clip: Path) -> bool:
    """The first bytes rule most clips out, so that a later load need not open them."""
    with reading(clip), clip.open("rb") as file:
        if _CONTAINERS.match(file.read(8)):
            return False
    with opened(clip) as container:
        return is_rate_guessed(container)


def _choose(clip: Path, draft: DraftFrames) -> None:
    with opened(clip) as container:
        kept = _thin(timed(container, stated_length_s(container) > KEY_FRAMES_FROM_S), draft)
    if not kept:
        raise PictureError(
            f"its frames are all blank, damaged, or of over {MAX_FRAME_PIXELS:,} pixels"
        )


def _thin(frames: Iterator[tuple[int, "VideoFrame"]], draft: DraftFrames) -> int:
    """Keep a frame a second, unless it looks like one that is kept already."""
    kept: dict[int, NDArray[np.int16]] = {}
    due_ms, every_ms = 0, EVERY_MS
    for time_ms, frame in frames:
        if time_ms < due_ms or frame.is_corrupt:
            continue
        due_ms = (time_ms // EVERY_MS + 1) * EVERY_MS
        look = converted(frame, "gbrp", _GRID, interpolation="AREA").to_ndarray().astype(np.int16)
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
    file = io.BytesIO()
    upright(frame).save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()
