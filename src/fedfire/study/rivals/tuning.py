"""Giving the colour rivals their best settings, never from what they are scored on."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedfire.data.boxes import Box
from fedfire.data.clip_manifest import LabelledClip
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import Picture
from fedfire.data.video import upright
from fedfire.parallel import parallel_map
from fedfire.progress import track
from fedfire.storage.records import Record
from fedfire.study.rivals.colour import ColourRule, reduced, still_score
from fedfire.study.rivals.motion import MovingFlame
from fedfire.watch.clip_evaluation import ClipScore
from fedfire.watch.pipeline import alarm_rule
from fedfire.watch.replay import frames_of

_FRAME_S = 0.1
_STEP_S = 0.5
"""Flames flicker, so the alarm rule gets the mean score of this long, as often as a watch looks."""
_AREAS = np.geomspace(1e-5, 0.1, 17).tolist()


class StillScores(Record):
    scores: list[list[float]]
    """Pictures by rules."""


def score_stills(rules: Sequence[ColourRule], pictures: Sequence[Picture]) -> StillScores:
    def under_each(picture: Picture) -> list[float]:
        rgb = reduced(open_picture(picture))
        return [still_score(rule, rgb) for rule in rules]

    return StillScores(
        scores=list(track(parallel_map(under_each, pictures), "Scoring", len(pictures)))
    )


class ScoreSeries(Record):
    clip: LabelledClip
    frames: list[tuple[float, float, float]]
    """Time, score and growth."""
    cpu_s: float

    def at(self, area: float) -> ClipScore:
        """Through the product's own alarm rule."""
        times, scores, _ = np.array(self.frames).T
        steps = (times // _STEP_S).astype(int)
        state, alarms_s = alarm_rule.AlarmState(), []
        for step in np.unique(steps):
            time_s, mean = float(times[steps == step][-1]), float(scores[steps == step].mean())
            detections = (
                (alarm_rule.Detection(Box("fire", 0, 0, 1, 1), math.log(mean / area)),)
                if mean
                else ()
            )
            state, transitions = alarm_rule.update(
                alarm_rule.AlarmRule(), state, alarm_rule.FrameDetections(time_s, mean, detections)
            )
            alarms_s += [each.time_s for each in transitions if each.kind == "alarm_start"]
        return ClipScore(
            **self.clip.model_dump(),
            seconds=times[-1],
            alarms_s=tuple(alarms_s),
            faults=(),
            looks=len(times),
        )


class ClipSeries(Record):
    each: list[ScoreSeries]


def follow_clips(rule: ColourRule, clips: Sequence[LabelledClip]) -> ClipSeries:
    timelines = []
    for clip in track(clips, "Watching", len(clips)):
        began_s, flame, frames, due_s = time.process_time(), MovingFlame(rule), [], 0.0
        for time_s, frame in frames_of(Path(clip.path)):
            if time_s >= due_s:
                due_s = (time_s // _FRAME_S + 1) * _FRAME_S
                frames.append((time_s, flame(reduced(upright(frame)), time_s), flame.growth))
        timelines.append(ScoreSeries(clip=clip, frames=frames, cpu_s=time.process_time() - began_s))
    return ClipSeries(each=timelines)


def left_out_in_turn(timelines: Sequence[ScoreSeries]) -> list[ClipScore]:
    """There are no validation clips, so each clip gets the area that suits all the others best."""
    scored = [[timeline.at(area) for area in _AREAS] for timeline in timelines]
    right = np.array([[_is_right(each) for each in own] for own in scored], int)
    on_others = right.sum(axis=0) - right
    best = (np.flatnonzero(row == row.max()) for row in on_others)
    return [own[ties[len(ties) // 2]] for own, ties in zip(scored, best, strict=True)]


def _is_right(clip: ClipScore) -> bool:
    return not clip.false_alarms and (clip.onset_s is None or clip.delay_s is not None)
