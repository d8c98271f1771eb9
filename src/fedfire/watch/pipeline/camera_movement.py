"""Whether a camera still points where it did, by phase correlation of the edges in its view."""

from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedfire.watch.events.transition import FaultTimer, Transition
from fedfire.watch.pipeline.thumbnail import Thumbnail

MOVED_S, NEW_VIEW_S = 10, 3600
_CHECK_S, _SETTLED_S, _BACK_S, _LEARN_S = 0.85, 2.5, 2, 10
_MIDDLE = np.s_[17:77, 9:117]
"""Of a thumbnail. Clocks, names and black bars lie outside it, and would turn with the camera."""
_FAINT_EDGE = 0.1
_WHITENING = 0.85
_SHAKE_PX = 8
_SAME, _STEADY, _ALIKE = 0.055, 0.08, 0.3
"""Correlations. Unrelated views reach about 0.04, and one view a second later about 0.7."""
_DIM, _INFRARED, _COLOURED = 45, 0.5, 1.6
_VIEWS_KEPT = 8


@dataclass(frozen=True, eq=False)
class EdgeSpectrum:
    spectrum: NDArray[np.complex64]
    brightness: float
    colour: float

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> Self:
        """Only an edge's place and slant count. Light changes its strength, and infrared even
        which side is the brighter, which squaring the gradient takes away."""
        y = np.log(np.maximum(thumbnail.luma - 8, 1))
        gradient = ((y[1:-1, 2:] - y[1:-1, :-2]) + 1j * (y[2:, 1:-1] - y[:-2, 1:-1]))[_MIDDLE]
        edges = gradient**2 / (np.abs(gradient) ** 2 + _FAINT_EDGE**2)
        spectrum = np.fft.fft2(edges - edges.mean())
        spectrum /= (np.abs(spectrum) + 1e-6) ** _WHITENING
        spectrum /= np.sqrt(np.mean(np.abs(spectrum) ** 2)) + 1e-9
        brightness = max(float(np.median(thumbnail.luma[_MIDDLE])) - 16, 1)
        return cls(spectrum.astype(np.complex64), brightness, thumbnail.colour)

    def likeness(self, other: "EdgeSpectrum") -> tuple[float, float]:
        """The best correlation within a shake of where it was, and the best further off."""
        surface = np.fft.ifft2(self.spectrum * other.spectrum.conj()).real
        surface = np.roll(surface, (_SHAKE_PX, _SHAKE_PX), (0, 1))
        near = surface[: 2 * _SHAKE_PX + 1, : 2 * _SHAKE_PX + 1]
        in_place, near[:] = float(near.max()), 0
        return in_place, float(surface.max())

    def match(self, other: "EdgeSpectrum") -> float:
        """0 for another view. A watermark stays in place while the scene behind it shifts."""
        in_place, shifted = self.likeness(other)
        return in_place if in_place >= max(_SAME, shifted / 3) else 0

    def is_lit_as(self, other: "EdgeSpectrum") -> bool:
        dim, bright = sorted((self.brightness, other.brightness))
        pale, vivid = sorted((self.colour, other.colour))
        is_switched = pale < _INFRARED and vivid > _COLOURED
        return not (is_switched or (dim < _DIM and bright >= 2 * dim))


class CameraMovementDetector:
    """It knows the camera's view in several lights. The fault is a view that is none of them, and
    that holds together from second to second, as smoke, flame and passing traffic do not."""

    def __init__(self) -> None:
        self.moved = FaultTimer("moved", over_s=_BACK_S)
        self._known: deque[EdgeSpectrum] = deque(maxlen=_VIEWS_KEPT)
        self._unknown: tuple[float, EdgeSpectrum] | None = None
        """A view that is not known, and since when it has held."""
        self._checked_s = self._learnt_s = self._moved_s = float("-inf")

    @property
    def is_off(self) -> bool:
        """Just now, even if not for long enough to be a fault."""
        return self.moved.is_open or bool(self._known and self._unknown)

    def pause(self) -> None:
        """Nothing can be told of the view just now."""
        self._unknown = None

    def forget(self, time_s: float) -> list[Transition]:
        self._known.clear()
        self._unknown = None
        return self.moved.end(time_s, "new view")

    def check(self, thumbnail: Thumbnail, time_s: float, alight: bool) -> list[Transition]:
        """`alight` says that fire or smoke is in sight, which explains any change."""
        if time_s - self._checked_s < _CHECK_S:
            return []
        self._checked_s, view = time_s, EdgeSpectrum.of(thumbnail)
        if self._recognise(view, time_s):
            self._unknown = None
            return self.moved.note(False, time_s)
        if self.moved.is_open:
            is_kept = time_s - self._moved_s >= NEW_VIEW_S
            return self.forget(time_s) if is_kept else self.moved.note(True, time_s)
        is_explained = alight and bool(self._known)
        if not self._unknown or is_explained or view.likeness(self._unknown[1])[0] < _STEADY:
            self._unknown = (time_s, view)
        if time_s - self._unknown[0] < (MOVED_S if self._known else _SETTLED_S):
            return []
        if self._is_new_light(view):
            self._known.appendleft(view)
            self._unknown = None
            return []
        self._moved_s = time_s
        reason = (
            "it has been turned away, or something stands in front of it; if it is meant to pan,"
            " set moves = true"
        )
        return self.moved.note(True, time_s, reason)

    def _recognise(self, view: EdgeSpectrum, time_s: float) -> bool:
        """It follows dusk and snow by learning a known view that has come to look different."""
        best = 0.0
        for known in self._known:
            best = max(best, view.match(known))
            if best >= _ALIKE:
                self._known.remove(known)
                self._known.appendleft(known)
                return True
        if best >= 2 * _SAME and time_s - self._learnt_s >= _LEARN_S:
            self._known.appendleft(view)
            self._learnt_s = time_s
        return best > 0

    def _is_new_light(self, view: EdgeSpectrum) -> bool:
        """Lamps or infrared can leave no edge as it was. A turn seldom changes the light so much,
        since a camera sets its own exposure."""
        return not any(
            view.is_lit_as(known) or view.likeness(known)[1] >= 2 * _SAME for known in self._known
        )
