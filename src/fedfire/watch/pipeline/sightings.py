"""Telling a camera's scene memory what each scored frame showed, and whether that alarmed."""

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
        Observation(each.box, each.margin, each.movement, found.night)
        for each in sorted(found.detections, key=lambda each: -each.margin)
        if each.margin + shift >= -HYSTERESIS and not each.box.is_whole
    ]
    if state.label:
        alight = [track for track in state.tracks if track.is_open and is_announced]
        causes = [seen for seen in warm if any(same_place(track, seen.box) for track in alight)]
        memory.note_alarm(causes, image, found.time_s)
        return
    for seen in warm:
        # One hot look at a passing car is not worth a person's time.
        has_lasted = any(t.evidence_s > 0 and same_place(t, seen.box) for t in state.tracks)
        if has_lasted or seen.movement != "changing":
            memory.note(seen, image, found.time_s, is_hot=seen.margin + shift >= 0)
        if seen.movement == "changing":
            memory.note_flicker(seen.box)
    memory.tick(found.time_s)
