"""A small copy of a frame, and what it shows without the model: change, darkness, detail."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedfire.data.frames import converted
from fedfire.watch.motion.quantile import quantile

_SIZE = (128, 96)
_CHANGED_LEVELS = 10
_CHANGED_CELLS = 4
_DARK = 30
_WITHOUT_TEXT = np.s_[20:76]
"""The rows in which even a large clock or name does not lie."""


@dataclass(frozen=True)
class Thumbnail:
    luma: NDArray[np.float32]
    """From 16 to 235."""
    colour: float
    """How far the chroma spreads. An even tint, which infrared often has, does not count."""

    @classmethod
    def of(cls, frame: VideoFrame, scaler: VideoReformatter) -> Self:
        small = converted(
            frame, "yuv444p", _SIZE, scaler, interpolation="AREA", dst_color_range="MPEG"
        )
        luma, *chroma = small.to_ndarray().astype(np.float32)
        return cls(luma, float(max(plane.std() for plane in chroma)))

    @property
    def is_black(self) -> bool:
        """A burnt-in clock or name may take a fiftieth of the picture, or a tenth at its edge."""
        lit = self.luma > _DARK
        return bool(lit.mean() < (0.02 if lit[_WITHOUT_TEXT].any() else 0.1))

    @property
    def detail(self) -> float:
        """The strength of the stronger edges, leaving out those few that text would make."""
        y = self.luma
        edges = np.abs(4 * y[1:-1, 1:-1] - y[2:, 1:-1] - y[:-2, 1:-1] - y[1:-1, 2:] - y[1:-1, :-2])
        strong = quantile(edges[::2], 0.93)
        # Large text makes more than a few, and then only the rest of the view tells.
        return min(strong, quantile(edges[_WITHOUT_TEXT][::2], 0.99))

    def differs_from(self, other: "Thumbnail") -> bool:
        moved = np.abs(self.luma - other.luma) > _CHANGED_LEVELS
        return bool(np.count_nonzero(moved) >= _CHANGED_CELLS)


def sampled_rows(frame: VideoFrame) -> NDArray[np.uint8]:
    """Every eighth row, as decoded."""
    plane = frame.planes[0]
    if plane.line_size < plane.width:  # Stored bottom up, or with several pixels to a byte.
        return np.array(converted(frame, "gray").to_ndarray()[::8], np.uint8)
    rows = np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)  # type: ignore[call-overload]
    # A pixel may take several bytes, and a row ends in padding that holds anything.
    return np.array(rows[::8, : plane.line_size - plane.line_size % plane.width])
