"""Why an alarm has ended. It is `clear` only if the fire would have been seen, had it burnt on."""

from dataclasses import dataclass

from fedfire.model.tiles import WHOLE, Region
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.pipeline.alarm_rule import AlarmState, FrameDetections, Track, same_place
from fedfire.watch.pipeline.camera_movement import EdgeSpectrum
from fedfire.watch.pipeline.health import CameraHealth
from fedfire.watch.pipeline.thumbnail import Thumbnail

_NEAR = 0.05
_COVERS = 0.25
"""A mask over this share of a place may hide a part of the fire that outlasts the rest."""
_SOUND_SHARE = 1 / 3
"""Of the looks since the fire was last seen, this many must have been able to show it."""
_MAX_DOUBTS = 256


@dataclass(frozen=True)
class _SettingsChange:
    """A change that may have put a place out of sight. Seeing the place hot again settles it."""

    reason: str
    track: Track
    frame_s: float
    """Of the newest frame at the time. Looks up to that one may have been made the old way."""
    mask: CameraMask
    """The one that was in force before."""


class EndReasonTracker:
    def __init__(self) -> None:
        self._doubts: list[_SettingsChange] = []
        self._looks = self._sound_looks = 0
        self._last_seen: Thumbnail | None = None

    def doubt(self, reason: str, state: AlarmState, frame_s: float, mask: CameraMask) -> None:
        self._doubts += [_SettingsChange(reason, track, frame_s, mask) for track in state.tracks]
        del self._doubts[:-_MAX_DOUBTS]

    def remask(self, state: AlarmState, frame_s: float, old: CameraMask, new: CameraMask) -> None:
        hit = tuple(track for track in state.tracks if new.share_of(_near(track.box), old))
        self.doubt("masked", AlarmState(hit), frame_s, old)

    def look(
        self, seen: FrameDetections, shift: float, mask: CameraMask, health: CameraHealth
    ) -> None:
        hot = [detection.box for detection in seen.detections if detection.margin + shift >= 0]
        self._doubts = [
            doubt
            for doubt in self._doubts
            if seen.time_s <= doubt.frame_s
            or not any(same_place(doubt.track, box) for box in hot)
            or (doubt.track.box != WHOLE and mask.share_of(doubt.track.box, doubt.mask) >= _COVERS)
        ]
        self._looks += 1
        self._sound_looks += not (health.is_blind or health.is_smeared or health.aim.is_off)

    def follow(self, state: AlarmState, thumbnail: Thumbnail | None) -> None:
        """Call it after each step of the rule, once any reason has been asked for."""
        if not state.tracks:
            self._doubts.clear()
        if state.is_alight:
            self._looks, self._sound_looks, self._last_seen = 0, 0, thumbnail

    def reason(self, health: CameraHealth, thumbnail: Thumbnail | None, moves: bool) -> str:
        if health.is_blind:  # The fire itself may be what hides the view.
            return "camera blind"
        if health.aim.is_off or (moves and self._has_panned(thumbnail)):
            return "camera moved"
        if self._doubts:
            return self._doubts[0].reason
        return "clear" if self._sound_looks >= _SOUND_SHARE * self._looks else "camera blind"

    def _has_panned(self, thumbnail: Thumbnail | None) -> bool:
        before = self._last_seen
        return bool(
            before and thumbnail and not EdgeSpectrum.of(thumbnail).match(EdgeSpectrum.of(before))
        )


def _near(box: Region) -> Region:
    return Region(max(box.x0 - _NEAR, 0), max(box.y0 - _NEAR, 0), box.x1 + _NEAR, box.y1 + _NEAR)
