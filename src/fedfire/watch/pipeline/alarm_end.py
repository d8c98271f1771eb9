"""Why an alarm has ended. It is `clear` only if the fire would have been seen, had it burnt on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fedfire.data.boxes import Box
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.memory.places import SeenPlace
from fedfire.watch.pipeline.alarm_rule import AlarmState, FrameDetections, Track, same_place
from fedfire.watch.pipeline.camera_movement import EdgeSpectrum
from fedfire.watch.pipeline.health import CameraHealth
from fedfire.watch.pipeline.thumbnail import Thumbnail

_NEAR = 0.05
_COVERS = 0.25
"""A mask over this share of a place may hide a part of the fire that outlasts the rest."""
_SOUND_SHARE = 1 / 3
"""Of the frames scored since the fire was last seen, this many must have been able to show it."""
_MAX_CHANGES = 256


@dataclass(frozen=True)
class _SettingsChange:
    """A change that may have put a place out of sight. Seeing the place hot again settles it."""

    reason: str
    track: Track
    frame_s: float
    """Of the newest frame at the time. Frames up to that one may have been scored the old way."""
    mask: CameraMask
    """The one that was in force before."""


class EndReasonTracker:
    def __init__(self) -> None:
        self._changes: list[_SettingsChange] = []
        self._frames = self._sound_frames = 0
        self._last_seen: Thumbnail | None = None
        self._remembered: Sequence[SeenPlace] = ()

    def note_change(self, reason: str, state: AlarmState, frame_s: float, mask: CameraMask) -> None:
        self._changes += [_SettingsChange(reason, track, frame_s, mask) for track in state.tracks]
        del self._changes[:-_MAX_CHANGES]

    def note_new_mask(
        self, state: AlarmState, frame_s: float, old: CameraMask, new: CameraMask
    ) -> None:
        hit = tuple(track for track in state.tracks if new.share_of(_near(track.box), old))
        self.note_change("masked", AlarmState(hit), frame_s, old)

    def note_memory(
        self, places: Sequence[SeenPlace], state: AlarmState, frame_s: float, mask: CameraMask
    ) -> None:
        """Nothing is learnt during an alarm, so a new place then is one that a person marked."""
        if places is not self._remembered:
            known = {place.id for place in self._remembered}
            new = [place.seen.box for place in places if place.id not in known]
            hit = tuple(track for track in state.tracks if any(same_place(track, b) for b in new))
            self.note_change("marked false", AlarmState(hit), frame_s, mask)
            self._remembered = places

    def note_frame(
        self, frame: FrameDetections, shift: float, mask: CameraMask, health: CameraHealth
    ) -> None:
        hot = [detection.box for detection in frame.detections if detection.margin + shift >= 0]
        self._changes = [
            change
            for change in self._changes
            if frame.time_s <= change.frame_s
            or not any(same_place(change.track, box) for box in hot)
            or (
                not change.track.box.is_whole
                and mask.share_of(change.track.box, change.mask) >= _COVERS
            )
        ]
        self._frames += 1
        self._sound_frames += not (health.is_blind or health.is_smeared or health.movement.is_off)

    def note_state(self, state: AlarmState, thumbnail: Thumbnail | None) -> None:
        """Call it after each update of the rule, once any reason has been asked for."""
        if not state.tracks:
            self._changes.clear()
        if state.is_alight:
            self._frames, self._sound_frames, self._last_seen = 0, 0, thumbnail

    def reason(self, health: CameraHealth, thumbnail: Thumbnail | None, moves: bool) -> str:
        if health.is_blind:  # The fire itself may be what hides the view.
            return "camera blind"
        if health.movement.is_off or (moves and self._has_panned(thumbnail)):
            return "camera moved"
        if self._changes:
            return self._changes[0].reason
        return "clear" if self._sound_frames >= _SOUND_SHARE * self._frames else "camera blind"

    def _has_panned(self, thumbnail: Thumbnail | None) -> bool:
        before = self._last_seen
        return bool(
            before and thumbnail and not EdgeSpectrum.of(thumbnail).match(EdgeSpectrum.of(before))
        )


def _near(box: Box) -> Box:
    return replace(
        box,
        x0=max(box.x0 - _NEAR, 0),
        y0=max(box.y0 - _NEAR, 0),
        x1=box.x1 + _NEAR,
        y1=box.y1 + _NEAR,
    )
