"""Scoring the whole watch on labelled clips: events caught, time to alarm, and false alarms."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from fedfire.data.clip_manifest import LabelledClip, clips_in
from fedfire.model.predictor import Predictor
from fedfire.progress import log, track
from fedfire.storage.records import Record


class ClipScore(LabelledClip):
    seconds: float
    alarms_s: tuple[float, ...]
    """When each alarm began."""
    faults: tuple[str, ...]
    looks: int
    """The frames that were scored."""
    fps_guessed: bool = False
    """The clip states no frame rate, so its times may be wrong."""

    @property
    def delay_s(self) -> float | None:
        """An alarm that began before the onset is a false one, and catches nothing."""
        onset_s = self.onset_s
        if onset_s is None:
            return None
        return next((time_s - onset_s for time_s in self.alarms_s if time_s >= onset_s), None)

    @property
    def quiet_s(self) -> float:
        return self.seconds if self.onset_s is None else min(self.onset_s, self.seconds)

    @property
    def false_alarms(self) -> int:
        return sum(self.onset_s is None or time_s < self.onset_s for time_s in self.alarms_s)


class ClipScores(Record):
    events: int
    caught: int
    early: int
    """Event clips that alarmed before their onset."""
    median_delay_s: float | None
    neutral: int
    neutral_alarmed: int
    quiet_hours: float
    false_alarms: int
    false_alarms_per_hour: float | None
    clips: tuple[ClipScore, ...]


def evaluate_clips(
    manifest: Path, predictor: Predictor, class_map: str | None, fps: float | None = None
) -> ClipScores:
    listed = clips_in(manifest, class_map)
    predictor.card.log_warnings()
    watched = track(listed, "Watching", len(listed))
    scores = summed_up([watch_clip(clip, predictor, fps) for clip in watched])
    if scores.quiet_hours < 24:
        quiet_s = 3600 * scores.quiet_hours
        log.warning(
            "%.0f s of quiet footage is too little to tell how many false alarms a day to expect.",
            quiet_s,
        )
    return scores


def summed_up(clips: Sequence[ClipScore]) -> ClipScores:
    events = [clip for clip in clips if clip.onset_s is not None]
    delays = [delay_s for clip in events if (delay_s := clip.delay_s) is not None]
    hours = sum(clip.quiet_s for clip in clips) / 3600
    false_alarms = sum(clip.false_alarms for clip in clips)
    return ClipScores(
        events=len(events),
        caught=len(delays),
        early=sum(bool(clip.false_alarms) for clip in events),
        median_delay_s=round(statistics.median(delays), 3) if delays else None,
        neutral=len(clips) - len(events),
        neutral_alarmed=sum(bool(clip.alarms_s) for clip in clips if clip.onset_s is None),
        quiet_hours=hours,
        false_alarms=false_alarms,
        false_alarms_per_hour=false_alarms / hours if hours else None,
        clips=tuple(clips),
    )


def watch_clip(clip: LabelledClip, predictor: Predictor, fps: float | None = None) -> ClipScore:
    from fedfire.watch.config.settings import CameraConfig, checked
    from fedfire.watch.config.source import CameraSource
    from fedfire.watch.events.pending import PendingEvent
    from fedfire.watch.replay import replay

    events: list[PendingEvent] = []
    source = CameraSource("file", clip.path, clip.path, "clip")
    camera = checked(
        CameraConfig, {"name": "clip", "source": source, "fps": fps}, "The command line"
    )
    replayed = replay(camera, predictor, events.append)
    transitions = [event.transition for event in events]
    return ClipScore(
        **clip.model_dump(),
        seconds=replayed.length_s,
        fps_guessed=replayed.is_rate_guessed,
        looks=len(replayed.scored),
        alarms_s=tuple(each.time_s for each in transitions if each.kind == "alarm_start"),
        faults=tuple(each.label for each in transitions if each.kind == "fault_start"),
    )
