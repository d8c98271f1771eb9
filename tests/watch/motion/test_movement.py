"""What the motion history makes of flames, plumes, lamps, beacons, passers-by and shaking."""

import numpy as np
import pytest

from fedfire.data.boxes import Box
from fedfire.watch.motion.active_places import active_places
from fedfire.watch.motion.drift import drift_in
from fedfire.watch.motion.history import MotionHistory
from fedfire.watch.motion.movement import flickers, is_newly_lit, movement_in
from tests.support.moving import PLACE, scene, with_fire, with_lamp
from tests.support.pipelines import through_h264
from tests.support.views import frame

PLUME = Box("smoke", 0.1, 0.3, 0.3, 0.7)


def motion_of(picture_at, fps=5, seconds=5, is_encoded=True):
    history = MotionHistory()
    frame_at = through_h264(picture_at, seconds, fps) if is_encoded else None
    for number in range(seconds * fps):
        at = (number / fps, number)
        history.add(frame_at(*at) if frame_at else frame(picture_at(*at)), number / fps)
    return history.now()


def places_in(motion):
    return active_places(motion, np.zeros(motion.colours.shape[1:], bool))


def passer_by(pixels, time_s):
    left = round(70 * time_s)
    pixels = pixels.copy()
    pixels[110:170, left : left + 25] = 230
    return pixels


@pytest.mark.parametrize(
    ("picture_at", "expected"),
    [
        (lambda t, n: with_fire(scene(n), t), "changing"),
        (lambda t, n: with_fire(with_lamp(scene(n)), t), "changing"),
        (lambda t, n: with_fire(scene(int(t)), int(t)), "changing"),
        (lambda t, n: with_lamp(scene(n)), "still"),
        (lambda t, n: with_lamp(scene(n), t > 3), "still"),
        (lambda t, n: with_lamp(scene(n), t % 1 < 0.5), "blinking"),
        (lambda t, n: with_lamp(scene(n), np.sin(4 * t) ** 2), "blinking"),
        (lambda t, n: np.roll(with_lamp(scene(n)), 3 * n, axis=1), "unknown"),
    ],
    ids=[
        "flame",
        "flame before a lamp",
        "flame in repeated frames",
        "lamp",
        "lamp switched on",
        "flashing beacon",
        "turning beacon",
        "panning view",
    ],
)
def test_each_thing_moves_in_its_own_way(picture_at, expected):
    assert movement_in(motion_of(picture_at), PLACE) == expected


def test_a_lamp_is_still_again_as_soon_as_someone_has_passed():
    motion = motion_of(lambda t, n: passer_by(with_lamp(scene(n)), t + 0.5))
    assert movement_in(motion, PLACE) == "still"


def test_each_place_is_judged_on_its_own():
    motion = motion_of(lambda t, n: with_fire(with_lamp(scene(n)), t, PLUME))
    assert [movement_in(motion, box) for box in (PLUME, PLACE)] == ["changing", "still"]


@pytest.mark.parametrize(("fps", "seconds"), [(1, 12), (3, 5), (5, 1)])
def test_too_few_frames_are_no_evidence(fps, seconds):
    motion = motion_of(lambda t, n: with_lamp(scene(n)), fps, seconds, is_encoded=False)
    assert movement_in(motion, PLACE) == "unknown"


@pytest.mark.parametrize("box", [PLACE, Box("fire", 0.2, 0.7, 0.225, 0.75), PLUME])
def test_a_flame_or_a_plume_is_the_most_promising_place(box):
    def picture_at(t, n):
        pixels = with_lamp(scene(n), box=Box("fire", 0.8, 0.1, 0.9, 0.2))
        return with_fire(pixels, t - 1, box) if t >= 1 else pixels

    found = places_in(motion_of(picture_at))
    assert found[0].box.label == box.label
    assert found[0].box.overlap(box) > 0.25
    assert all(place.box.common_area(box) for place in found)


def test_a_plume_rises_and_a_cloud_drifts_sideways():
    plume = motion_of(lambda t, n: with_fire(scene(n), t, PLUME))
    cloud = motion_of(
        lambda t, n: with_lamp(scene(n), 0.4, Box("smoke", 0.1 + t / 50, 0.3, 0.2 + t / 50, 0.7))
    )
    assert [drift_in(motion, PLUME) for motion in (plume, cloud)] == ["up", "sideways"]


def test_only_a_flame_both_flickers_and_is_new():
    def of(picture_at):
        motion = motion_of(picture_at)
        return flickers(motion, PLACE), is_newly_lit(motion, PLACE)

    assert of(lambda t, n: with_fire(scene(n), t) if t > 1 else scene(n)) == (True, True)
    assert of(lambda t, n: with_lamp(passer_by(scene(n), t), t > 1)) == (False, True)
    assert of(lambda t, n: with_lamp(scene(n))) == (False, False)


def test_what_is_masked_is_no_place():
    motion = motion_of(lambda t, n: with_fire(scene(n), t))
    assert places_in(motion)
    assert not active_places(motion, np.ones(motion.colours.shape[1:], bool))


def test_a_history_starts_again_after_a_gap_or_a_new_size():
    for time_s, size in ((60, (320, 240)), (2, (160, 120))):
        history = MotionHistory()
        for number in range(10):
            history.add(frame(scene(number)), number / 5)
        assert history.now().shows_flicker
        history.add(frame(scene(0, size)), time_s)
        assert not history.now().is_steady
