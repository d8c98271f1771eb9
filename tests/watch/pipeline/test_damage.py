"""Frames that the decoder could not rebuild whole."""

import pytest

from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from tests.support.views import camera, colour_predictor, frame, view

FRAMES = [frame(view(seed=n)) for n in range(70)]


def faults(is_damaged, seconds, fps=5):
    pipeline = CameraPipeline(camera(), colour_predictor())
    return [
        (report.transition.kind, report.transition.label, n / fps)
        for n in range(round(seconds * fps))
        for report in pipeline.add_frame(FRAMES[n % 70], n / fps, is_damaged(n / fps, n))
    ]


@pytest.mark.parametrize(("fps", "within_s"), [(5, 15), (0.5, 22)])
def test_damaged_frames_are_a_fault_until_they_come_whole(fps, within_s):
    start, end = faults(lambda t, n: 10 <= t < 40 and n % 2, 70, fps)
    assert (start[:2], end[:2]) == (("fault_start", "damaged"), ("fault_end", "damaged"))
    assert 10 < start[2] <= 10 + within_s
    assert 40 < end[2] <= 40 + within_s


def test_a_glitch_now_and_then_is_no_fault():
    assert faults(lambda t, n: t % 20 < 1.5, 50) == []
    assert faults(lambda t, n: n % 12 == 11, 50) == []


def test_damage_in_bursts_does_not_flap():
    kinds = [kind for kind, *_ in faults(lambda t, n: t % 25 < 5, 200, fps=2)]
    assert kinds == ["fault_start", "fault_end", "fault_start"]


@pytest.mark.parametrize(
    ("down_s", "every_s", "cause", "labels"),
    [
        (10, 12, "it closed the connection", ["damaged", "damaged"]),
        (10, 70, "it closed the connection", []),
        (2, 6, "it closed the connection", []),
        (10, 11, None, []),  # A snapshot address that is asked seldom.
    ],
)
def test_breaks_that_are_too_short_to_be_lost_add_up_to_a_fault(down_s, every_s, cause, labels):
    pipeline, reports = CameraPipeline(camera(), colour_predictor()), []
    for n in range(400):
        time_s = n / 2
        if time_s < 100 and time_s % every_s > every_s - down_s:
            reports += pipeline.tick(time_s, cause)
        else:
            reports += pipeline.add_frame(FRAMES[n % 70], time_s)
    assert [r.transition.label for r in reports if r.transition.label != "unscored"] == labels


@pytest.mark.parametrize("frames", [1, 2])
def test_a_camera_that_shows_itself_too_seldom_to_alarm_is_never_well(frames):
    pipeline, well_s = CameraPipeline(camera(), colour_predictor()), []
    for time_s in range(150):
        if time_s % 18 < frames:
            pipeline.add_frame(FRAMES[time_s % 70], time_s)
        else:
            pipeline.tick(time_s, "it answers with the status 503")
        well_s += [time_s] * (not pipeline.health.fault)
    assert max(well_s) < 36
