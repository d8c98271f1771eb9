"""A picture that is frozen under a running on-screen clock."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.pipeline.freeze import RepeatedFrameDetector
from tests.support.pipelines import kinds, play, through_h264
from tests.support.views import FIRE, camera, colour_predictor, frame, view

FPS = 2


def clocked(pixels, time_s, top=2):
    pen = ImageDraw.Draw(image := Image.fromarray(pixels))
    pen.text((4, top), f"12:{int(time_s) // 60:02}:{int(time_s) % 60:02}", "white")
    return np.asarray(image)


def noisy(pixels, number):
    noise = np.random.default_rng(number).normal(0, 2, (*pixels.shape[:2], 1))
    return (pixels + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("is_encoded", "top"), [(True, 2), (False, 106)])
def test_a_picture_frozen_under_a_running_clock_is_a_fault_until_it_thaws(is_encoded, top):
    def pixels_at(t, n):
        return clocked(noisy(view(), 0 if 4 <= t < 42 else n), t, top)

    said = play(through_h264(pixels_at, 54, FPS) if is_encoded else pixels_at, 54, fps=FPS)
    assert kinds(said) == [("fault_start", "frozen"), ("fault_end", "frozen")]
    assert 18 <= said[0].time_s < 42
    assert "clock" in said[0].reason
    assert said[1].time_s >= 42


def test_a_still_scene_under_a_running_clock_is_no_fault():
    encoded = through_h264(lambda t, n: clocked(noisy(view(), n), t), 45, FPS)
    assert play(encoded, 45, fps=FPS) == []


def test_a_fire_in_a_view_that_is_taken_for_frozen_alarms_as_soon_as_in_any_other():
    def alarm_s(seed_at):
        def pixels_at(t, n):
            return clocked(view(*[(FIRE, 0.8, 0.02, 0.15)] * (t >= 25), seed=seed_at(n)), t)

        return {(each.kind, each.label): each.time_s for each in play(pixels_at, 30, fps=FPS)}

    frozen, live = alarm_s(lambda n: 0), alarm_s(lambda n: n)
    assert frozen["fault_start", "frozen"] < 25
    assert frozen["alarm_start", "fire"] == live["alarm_start", "fire"]


@pytest.mark.parametrize("has_clock", [True, False])
def test_an_alarm_is_not_cleared_by_an_old_picture_that_has_frozen(has_clock):
    def pixels_at(t, n):
        pixels = view((FIRE, 0.4, 0.4, 0.2), seed=n) if t < 4 else view(seed=0)
        return clocked(pixels, t) if has_clock else pixels

    ends = [each.reason for each in play(pixels_at, 30, fps=FPS) if each.kind == "alarm_end"]
    assert ends == ["camera blind"]


def test_a_camera_that_returns_with_the_picture_that_it_left_with_is_not_frozen():
    pipeline, same = CameraPipeline(camera(), colour_predictor()), frame(view(seed=0))
    reports = pipeline.add_frame(same, 0) + pipeline.tick(30, "it refuses the connection")
    reports += pipeline.add_frame(same, 60) + pipeline.add_frame(frame(view(seed=1)), 60.2)
    assert [report.transition.label for report in reports] == ["lost", "lost"]


def test_a_faint_change_is_no_sign_of_life_whichever_frame_the_camera_froze_on():
    for frozen_at in range(10, 15):
        detector = RepeatedFrameDetector(0)
        for number in range(300):
            rows = view(seed=min(number, frozen_at))[..., 1].copy()
            rows[0, 0] += number > 200
            detector.update(rows, number / 15, excused=False)
        assert 0 < detector.alive_s <= frozen_at / 15
