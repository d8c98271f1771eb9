"""Why an alarm has ended. It is `clear` only if the fire would have been seen, had it burnt on."""

from dataclasses import dataclass

from fedfire.model.tiles import WHOLE, Window
from fedfire.watch.config.masks import Mask
from fedfire.watch.pipeline.alarm_rule import Observation, State, Track, same_place
from fedfire.watch.pipeline.camera_movement import View
from fedfire.watch.pipeline.health import Health
from fedfire.watch.pipeline.thumbnail import Glimpse

_NEAR = 0.05
_COVERS = 0.25
"""A mask over this share of a place may hide a part of the fire that outlasts the rest."""
_SOUND_SHARE = 1 / 3
"""Of the looks since the fire was last seen, this many must have been able to show it."""
_MOST_DOUBTS = 256


@dataclass(frozen=True)
class _Doubt:
    """A change that may have put a place out of sight. Seeing the place hot again settles it."""

    reason: str
    track: Track
    frame_s: float
    """Of the newest frame at the time. Looks up to that one may have been made the old way."""
    mask: Mask
    """The one that was in force before."""


class Ending:
    def __init__(self) -> None:
        self._doubts: list[_Doubt] = []
        self._looks = self._sound_looks = 0
        self._last_seen: Glimpse | None = None

    def doubt(self, reason: str, state: State, frame_s: float, mask: Mask) -> None:
        self._doubts += [_Doubt(reason, track, frame_s, mask) for track in state.tracks]
        del self._doubts[:-_MOST_DOUBTS]

    def remask(self, state: State, frame_s: float, old: Mask, new: Mask) -> None:
        hit = tuple(track for track in state.tracks if new.share_of(_near(track.box), old))
        self.doubt("masked", State(hit), frame_s, old)

    def look(self, seen: Observation, shift: float, mask: Mask, health: Health) -> None:
        hot = [spot.box for spot in seen.spots if spot.margin + shift >= 0]
        self._doubts = [
            doubt
            for doubt in self._doubts
            if seen.time_s <= doubt.frame_s
            or not any(same_place(doubt.track, box) for box in hot)
            or (doubt.track.box != WHOLE and mask.share_of(doubt.track.box, doubt.mask) >= _COVERS)
        ]
        self._looks += 1
        self._sound_looks += not (health.is_blind or health.is_smeared or health.aim.is_off)

    def follow(self, state: State, glimpse: Glimpse | None) -> None:
        """Call it after each step of the rule, once any reason has been asked for."""
        if not state.tracks:
            self._doubts.clear()
        if state.is_alight:
            self._looks, self._sound_looks, self._last_seen = 0, 0, glimpse

    def reason(self, health: Health, glimpse: Glimpse | None, moves: bool) -> str:
        if health.is_blind:  # The fire itself may be what hides the view.
            return "camera blind"
        if health.aim.is_off or (moves and self._has_panned(glimpse)):
            return "camera moved"
        if self._doubts:
            return self._doubts[0].reason
        return "clear" if self._sound_looks >= _SOUND_SHARE * self._looks else "camera blind"

    def _has_panned(self, glimpse: Glimpse | None) -> bool:
        before = self._last_seen
        return bool(before and glimpse and not View.of(glimpse).match(View.of(before)))


def _near(box: Window) -> Window:
    return Window(max(box.x0 - _NEAR, 0), max(box.y0 - _NEAR, 0), box.x1 + _NEAR, box.y1 + _NEAR)
