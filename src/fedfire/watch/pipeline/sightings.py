"""Telling a camera's scene memory what each scored frame showed, and whether that alarmed."""

from dataclasses import replace

from PIL import Image

from fedfire.watch.memory.places import Observation
from fedfire.watch.memory.scene import SceneMemory
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, AlarmState, FrameDetections, same_place


def note_sightings(
    memory: SceneMemory,
    found: FrameDetections,
    image: Image.Image,
    state: AlarmState,
    shift: float,
    is_announced: bool,
) -> None:
    """`state` is the one after this frame, and `is_announced` says that the frame raised news."""
    warm = [
        (Observation(each.box, each.margin, each.movement, found.night), shifted)
        for each in sorted(found.detections, key=lambda each: -each.margin)
        if (shifted := replace(each, margin=each.margin + shift)).margin >= -HYSTERESIS
        and not each.box.is_whole
    ]
    if state.label:
        alight = [track for track in state.tracks if track.is_open and is_announced]
        causes = [seen for seen, _ in warm if any(same_place(t, seen.box) for t in alight)]
        memory.note_alarm(causes, image, found.time_s)
        return
    for seen, detection in warm:
        moves = seen.movement == "changing"
        # One hot look at a passing car is not worth a person's time.
        if not moves or any(t.evidence_s > 0 and same_place(t, seen.box) for t in state.tracks):
            may_be_fire = moves or detection.is_hot
            memory.note(seen, image, found.time_s, detection.margin >= 0, may_be_fire)
        if moves:
            memory.note_flicker(seen.box)
    memory.tick(found.time_s)
