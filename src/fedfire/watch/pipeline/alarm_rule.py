"""The alarm rule: a pure function of timed scores and places.

A place must stay hot for `persist_s` where it first appeared, which passing lights do not. It
then stays open while it is even warm, and closes after `clear_s` without.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fedfire.data.labels import Label
from fedfire.model.heat_maps import ScoredBox
from fedfire.model.tiles import WHOLE, Region
from fedfire.watch.events.transition import EventKind, Transition

HYSTERESIS = 1.0
"""How far below the threshold, in logits, a place is still warm."""
_SAME_PLACE = 0.25
"""The share of the smaller box that two boxes have in common."""
_REACH = 0.05
"""Flames flicker and smoke drifts, so an open place takes in what lies this near."""
FRAMES_OF_FLAME = 2
_FRAMES_TO_END = 2
"""Flames flicker, so one look ends no alarm, however long the wait for it was."""


@dataclass(frozen=True)
class Detection:
    label: Label
    box: Region
    margin: float
    """The logit of the score, less that of the model's threshold."""
    region: Region = WHOLE


@dataclass(frozen=True)
class FrameDetections:
    """One frame's spots. A model that gives no places has one, which is the whole frame."""

    time_s: float
    score: float
    detections: tuple[Detection, ...]
    night: bool = False
    is_complete: bool = True
    """False if the model gave no numbers for the frame, or for a tile of it."""


@dataclass(frozen=True)
class AlarmRule:
    sensitivity: float = 0
    night_sensitivity: float | None = None
    persist_s: float = 2
    clear_s: float = 15
    repeat_s: float = 300

    def shift(self, night: bool) -> float:
        by_night = self.night_sensitivity
        return by_night if night and by_night is not None else self.sensitivity


@dataclass(frozen=True)
class Track:
    box: Region
    region: Region
    warm_s: float
    """When it was last warm."""
    hot_s: float
    """When it was last hot, and known to be alight."""
    was_hot: bool = True
    evidence_s: float = 0
    flames: int = 0
    """Hot looks in a row that said fire."""
    misses: int = 0
    """Looks since it was last warm."""
    label: Label = "smoke"
    is_open: bool = False


@dataclass(frozen=True)
class AlarmState:
    tracks: tuple[Track, ...] = ()
    time_s: float = 0
    night: bool | None = None
    label: Label | None = None
    """Of the open alarm. It may rise from smoke to fire, and never falls."""
    told_s: float = 0

    @property
    def is_suspicious(self) -> bool:
        return any(not track.is_open for track in self.tracks)

    @property
    def is_alight(self) -> bool:
        """The last look still saw what the open alarm is about."""
        return any(track.is_open and not track.misses for track in self.tracks)


def update(
    rule: AlarmRule, state: AlarmState, seen: FrameDetections
) -> tuple[AlarmState, list[Transition]]:
    shift = rule.shift(seen.night)
    detections = [
        replace(s, margin=s.margin + shift)
        for s in seen.detections
        if s.margin + shift >= -HYSTERESIS
    ]
    # Switching to infrared and back flashes the whole picture, so evidence starts again.
    switched = state.night not in (None, seen.night)
    # However slowly the looks come, an alarm takes three of them.
    passed_s = min(seen.time_s - state.time_s, rule.persist_s / 2)
    tracks, news = [], set()
    for track in sorted(state.tracks, key=lambda track: not track.is_open):
        own = [detection for detection in detections if same_place(track, detection.box)]
        detections = [detection for detection in detections if detection not in own]
        if switched and not track.is_open:
            detections += own
        elif later := _advance(track, own, seen.time_s, passed_s, rule):
            tracks.append(later)
            news.add(_news(rule, track, later))
    for detection in sorted(
        detections, key=lambda detection: (detection.region != WHOLE, -detection.margin)
    ):
        if detection.margin >= 0 and not any(same_place(t, detection.box) for t in tracks):
            tracks.append(
                Track(
                    detection.box,
                    detection.region,
                    seen.time_s,
                    seen.time_s,
                    flames=detection.label == "fire",
                )
            )
    after = replace(state, tracks=tuple(tracks), time_s=seen.time_s, night=seen.night)
    return _announce(rule, after, news, seen)


def end(state: AlarmState, time_s: float, reason: str) -> tuple[AlarmState, list[Transition]]:
    """When the camera can no longer be seen, its old verdict does not stand."""
    said = [Transition("alarm_end", state.label, time_s, reason)] if state.label else []
    return AlarmState(time_s=time_s), said


def boxes_of(state: AlarmState, score: float) -> tuple[ScoredBox, ...]:
    return tuple(
        ScoredBox(t.label, t.box.x0, t.box.y0, t.box.x1, t.box.y1, round(score, 3))
        for t in state.tracks
        if t.is_open and t.warm_s == state.time_s and t.box != WHOLE
    )


def _advance(
    track: Track, detections: Sequence[Detection], time_s: float, passed_s: float, rule: AlarmRule
) -> Track | None:
    hot = [detection for detection in detections if detection.margin >= 0]
    flames = track.flames + 1 if any(detection.label == "fire" for detection in hot) else 0
    label: Label = "fire" if flames >= FRAMES_OF_FLAME else track.label
    track = replace(track, flames=flames, label=label, misses=0 if detections else track.misses + 1)
    if detections:
        # The whole frame is looked at anyway, so a tile is followed only if it sees more.
        best = max(
            hot or detections, key=lambda detection: (detection.region == WHOLE, detection.margin)
        )
        track = replace(track, warm_s=time_s, region=best.region)
    if track.is_open:
        if time_s - track.warm_s >= rule.clear_s and track.misses >= _FRAMES_TO_END:
            return None
        track = replace(track, box=_around(hot or detections)) if detections else track
        if time_s - track.hot_s < rule.clear_s:
            return replace(track, hot_s=time_s) if hot else track
        # It has long been merely warm. If it flares up, that must persist as a new place would.
    gain = (1 if track.was_hot else 0.5) if hot else (-0.25 if detections else -1)
    evidence_s = track.evidence_s + gain * passed_s
    if evidence_s >= rule.persist_s - 1e-6:
        return replace(track, is_open=True, box=_around(hot), hot_s=time_s, evidence_s=0)
    # A first miss is forgiven: flames flicker.
    if evidence_s < 0 and not (track.was_hot or track.is_open):
        return None
    return replace(track, evidence_s=max(0, evidence_s), was_hot=bool(hot))


def _news(rule: AlarmRule, before: Track, after: Track) -> str | None:
    if not before.is_open:
        return "new place" if after.is_open else None
    if after.label != before.label:
        return "flame"
    return "again" if after.hot_s - before.hot_s >= rule.clear_s else None


def _announce(
    rule: AlarmRule, state: AlarmState, news: set[str | None], seen: FrameDetections
) -> tuple[AlarmState, list[Transition]]:
    labels = {track.label for track in state.tracks if track.is_open}
    if not labels:
        said = [Transition("alarm_end", state.label, seen.time_s, "clear")] if state.label else []
        return replace(state, label=None), said
    label: Label = "fire" if "fire" in (*labels, state.label) else "smoke"
    kind: EventKind = "alarm_update" if state.label else "alarm_start"
    if state.label is None:
        reason = None
    elif told := sorted(filter(None, news)):
        reason = told[-1]
    elif seen.time_s - state.told_s >= rule.repeat_s:
        reason = "repeat"
    else:
        return state, []
    said = [Transition(kind, label, seen.time_s, reason, seen.score, boxes_of(state, seen.score))]
    return replace(state, label=label, told_s=seen.time_s), said


def same_place(track: Track, box: Region) -> bool:
    own, reach = track.box, _REACH * track.is_open
    wide = min(own.x1 + reach, box.x1) - max(own.x0 - reach, box.x0)
    high = min(own.y1 + reach, box.y1) - max(own.y0 - reach, box.y0)
    smaller = min((w.x1 - w.x0) * (w.y1 - w.y0) for w in (own, box))
    return wide > 0 and high > 0 and wide * high >= _SAME_PLACE * smaller


def _around(detections: Sequence[Detection]) -> Region:
    x0, y0, x1, y1 = zip(
        *((s.box.x0, s.box.y0, s.box.x1, s.box.y1) for s in detections), strict=True
    )
    return Region(min(x0), min(y0), max(x1), max(y1))
