"""A decoded video frame's pixels in any format, and whether the decoder found it damaged."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fedfire.errors import PictureError

if TYPE_CHECKING:
    from av import VideoFrame
    from av.video.reformatter import VideoReformatter

_UNSPECIFIED, _BT2020 = 2, 9
_MATRICES = {code: code for code in (0, 1, 4, 5, 6, 7, 9)} | dict.fromkeys((10, 14), _BT2020)
"""For each matrix code of H.273, the nearest that FFmpeg's scaler takes. Any other is read as if
the frame had no tag, since a camera is likelier to set a wrong tag than to use such a matrix."""


@dataclass(frozen=True)
class FrameNote:
    """What PyAV's frame has no field for. It travels as the frame's `opaque`."""

    sample_aspect: float = 1
    """A pixel's width over its height."""
    is_damaged: bool = False
    skipped: int = 0
    """How many frames were left out on purpose just before it."""


def is_damaged(frame: "VideoFrame") -> bool:
    """Whether data was lost in this frame, or in frames before it that could not be decoded."""
    return frame.is_corrupt or _note(frame).is_damaged


def skipped_before(frame: "VideoFrame") -> int:
    return _note(frame).skipped


def note_skipped(frame: "VideoFrame", skipped: int, had_damage: bool) -> None:
    note = _note(frame)
    frame.opaque = replace(note, skipped=skipped, is_damaged=note.is_damaged or had_damage)


def shown_size(frame: "VideoFrame") -> tuple[int, int]:
    """In square pixels. One side is stretched, so that no detail is lost."""
    aspect = _note(frame).sample_aspect
    return round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))


def converted(
    frame: "VideoFrame",
    pixel_format: str,
    size: tuple[int, int] | None = None,
    scaler: "VideoReformatter | None" = None,
    **how: Any,
) -> "VideoFrame":
    """The only way from a decoded frame to other pixels. The size defaults to `shown_size`."""
    if frame.format.is_bayer and (frame.width % 2 or frame.height % 2):
        raise PictureError("its raw sensor data has an odd size")  # FFmpeg would end the process.
    # The tags are mended for good: PyAV's own override would race with another thread's.
    frame.colorspace = _MATRICES.get(frame.colorspace, _UNSPECIFIED)
    frame.color_trc = frame.color_primaries = _UNSPECIFIED
    wanted = (*(size or shown_size(frame)), pixel_format)
    how["threads"] = 1  # Each scaler would otherwise keep a thread for every core.
    result = scaler.reformat(frame, *wanted, **how) if scaler else frame.reformat(*wanted, **how)
    if result is not frame:
        result.opaque = None
    return result


def _note(frame: "VideoFrame") -> FrameNote:
    return frame.opaque if isinstance(frame.opaque, FrameNote) else FrameNote()
