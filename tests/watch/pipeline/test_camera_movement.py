"""A camera that has been turned away, and what must not be taken for one."""

import numpy as np
import pytest
from PIL import Image

from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from tests.support.pipelines import drive, kinds, play, turned
from tests.support.views import FIRE, camera, colour_predictor, frame, view


def billows(number, colour):
    """Shapes that fill the view, and are new in each frame."""
    coarse = np.random.default_rng(number).integers(120, 256, (18, 24), np.uint8)
    shade = np.asarray(Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC))
    return (shade[..., None] / 255 * colour).astype(np.uint8)


def zoomed(pixels):
    return np.asarray(Image.fromarray(pixels).resize((160, 120), box=(20, 15, 131, 98)))


@pytest.mark.parametrize("away", [turned, zoomed])
def test_a_camera_that_is_turned_away_is_a_fault_until_it_is_turned_back(away):
    said = play(lambda t, n: away(view(seed=n)) if 6 <= t < 25 else view(seed=n), 30, fps=1)
    assert kinds(said) == [("fault_start", "moved"), ("fault_end", "moved")]
    assert (said[0].time_s, said[1].time_s, said[1].reason) == (16, 27, None)


def test_a_camera_that_comes_back_turned_away_is_a_fault():
    def pixels_at(t, n):
        return view(seed=n) if t < 6 else None if t < 25 else turned(view(seed=n))

    assert kinds(play(pixels_at, 40, fps=1))[-1] == ("fault_start", "moved")


def test_a_camera_that_is_set_to_move_may():
    assert play(lambda t, n: (turned if t > 6 else np.copy)(view(seed=n)), 25, moves=True) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels, n: np.roll(pixels, (n % 3, n % 5), (0, 1)),
        lambda pixels, n: pixels // 2,
        lambda pixels, n: 255 - pixels[..., 1:2].repeat(3, 2),
        lambda pixels, n: np.hstack([pixels[:, :80], np.flipud(pixels)[:, 80:]]),
        lambda pixels, n: billows(n, (230, 230, 230)),
    ],
    ids=["wind", "dusk", "infrared", "a lorry in half of it", "smoke that the model misses"],
)
def test_what_changes_a_view_without_turning_it_is_not_moved(change):
    said = play(lambda t, n: change(view(seed=n), n) if t >= 6 else view(seed=n), 25, fps=1)
    assert "moved" not in [each.label for each in said]


def test_a_fire_that_fills_the_view_and_holds_its_shape_is_not_moved():
    def pixels_at(t, n):
        pixels = view(seed=n)
        return turned(pixels)[..., 1:2] * np.uint8([1, 0, 0]) + 40 if t >= 6 else pixels

    assert kinds(play(pixels_at, 25, fps=1)) == [("alarm_start", "fire")]


def test_a_fire_in_a_turned_view_alarms_as_soon_as_in_any_other():
    def told(away):
        def pixels_at(t, n):
            return (away if t >= 6 else np.copy)(view(*[(FIRE, 0.2, 0.2, 0.2)] * (t >= 20), seed=n))

        return [(each.label, each.time_s) for each in play(pixels_at, 25, fps=2)]

    moved, *alarms = told(turned)
    assert (moved[0], alarms) == ("moved", told(np.copy))
    assert [label for label, _ in alarms] == ["fire"]


def test_a_view_that_is_kept_for_an_hour_becomes_the_new_one_and_says_so():
    pipeline = CameraPipeline(camera(), colour_predictor())
    drive(pipeline, lambda t, n: (turned if t >= 6 else np.copy)(view(seed=n)), 20, fps=1)
    said = [
        r.transition
        for t in range(3610, 3630)
        for r in pipeline.add_frame(frame(turned(view(seed=t))), t)
    ]
    assert [(each.kind, each.label, each.reason) for each in said] == [
        ("fault_end", "moved", "new view")
    ]
