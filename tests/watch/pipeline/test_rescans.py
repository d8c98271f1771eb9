"""What rests while a view is calm, and that a fire ends the rest."""

from functools import cache

import numpy as np
import pytest

from fedfire.data.boxes import WHOLE
from fedfire.model.tiles import TILES
from fedfire.watch.motion.history import MotionHistory
from fedfire.watch.pipeline.alarm_rule import FrameDetections
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.pipeline.rescans import RescanPlanner
from fedfire.watch.pipeline.tile_planner import TilePlanner
from tests.support.moving import flickering
from tests.support.pipelines import play
from tests.support.views import FIRE, SMOKE, camera, colour_predictor, frame, view

SIZE, FPS = (480, 360), 5


@cache
def _drawn(*blobs):
    return view(*blobs, size=SIZE)


def calm(number, *blobs):
    """With a clock whose seconds change."""
    return _drawn(((255 * (number // FPS % 2),) * 3, 0.9, 0.02, 0.015), *blobs)


def scans(blobs_at, seconds, **settings):
    """When each region was scored, and whether the view was idle at the end."""
    pipeline, found = CameraPipeline(camera(frozen_s=999, **settings), colour_predictor()), {}
    for number in range(seconds * FPS):
        picture = frame(calm(number, *blobs_at(number / FPS)))
        if scored := pipeline.process(picture, number / FPS)[1]:
            for region in scored.regions:
                found.setdefault(region, []).append(round(number / FPS))
    return found, pipeline.detector.is_idle


def test_a_calm_view_with_a_clock_rests_but_not_for_ever():
    found, is_idle = scans(lambda t: [], 75)
    assert is_idle
    assert len(found[WHOLE]) == 7
    assert [len(found[tile]) for tile in TILES] == [2] * 4


def test_only_the_tile_in_which_something_stays_is_scored_again():
    found, _ = scans(lambda t: [((0, 0, 0), 0.1, 0.8, 0.1)] * (t >= 4), 11)
    assert [len(found[tile]) > 1 for tile in TILES] == [False, False, True, False]
    assert 6 <= found[WHOLE][1] <= 8


def shifting(time_s):
    """Something dark stays for a while in the middle, where all the tiles overlap."""
    return [((0, 0, 0), 0.41 + 0.06 * (time_s // 3 % 3), 0.45, 0.06)]


def tile_times(blobs_at, seconds, **settings):
    found, _ = scans(blobs_at, seconds, **settings)
    return sorted(time_s for tile in TILES for time_s in found[tile][1:])


@pytest.mark.parametrize("rate", [1, 0.2])
def test_tiles_that_keep_changing_take_turns_while_nothing_hints_at_a_fire(rate):
    times_s = tile_times(shifting, 30, rate=rate)
    assert len(times_s) >= 7
    assert min(np.diff(times_s)) == 3


def test_a_rise_in_the_whole_frames_score_has_every_changed_tile_scored_at_once():
    faint = ((200, 150, 0), 0.1, 0.1, 0.15)
    times_s = tile_times(lambda t: shifting(t) + [faint] * (t >= 10), 16)
    assert max(map(times_s.count, times_s)) >= 3


def test_changed_tiles_do_not_take_turns_beside_a_score_near_an_alarm():
    times_s = tile_times(lambda t: [*shifting(t), ((255, 130, 0), 0.1, 0.1, 0.15)], 16)
    assert len(times_s) >= 12


@pytest.mark.parametrize(("lateness", "bursts"), [(1, 5), (3, 2)])
def test_a_score_that_keeps_rising_and_falling_gets_all_the_tiles_only_now_and_then(
    lateness, bursts
):
    planner, motion, taken = TilePlanner(RescanPlanner()), MotionHistory().now(), []
    planner.tiles = TILES
    for time_s in range(30):
        planner.note_found(FrameDetections(time_s, 0, (), whole_margin=time_s % 2), False, True)
        taken += planner.take(0, motion, time_s, lateness)
    assert len(taken) == bursts * len(TILES)


def test_of_tiles_that_have_waited_equally_long_the_most_changed_goes_first():
    history, planner = MotionHistory(), RescanPlanner()
    history.add(frame(_drawn()), 0)
    planner.note_scanned(TILES, history.now(), 0)
    history.add(frame(_drawn(((0, 0, 0), 0.1, 0.1, 0.05), ((0, 0, 0), 0.8, 0.8, 0.1))), 1)
    assert planner.in_turn(TILES, history.now())[:2] == [TILES[3], TILES[0]]


def test_a_region_that_is_near_an_alarm_never_rests():
    found, _ = scans(lambda t: [((255, 130, 0), 0.25, 0.25, 0.25)], 13)
    assert found[WHOLE] == [0, 3, 6, 9, 12]


@pytest.mark.parametrize(
    ("blobs_at", "within_s"),
    [
        (lambda number: flickering((255, 70, 0), 0.61, 0.61, 0.03, number), 5),
        (lambda number: [(FIRE, 0.25, 0.25, 0.25)], 4),
        (lambda number: [((0, 60, SMOKE[2]), 0.7375, 0.7375, 0.08)], 30),
    ],
    ids=["a small flame", "a blaze", "faint smoke that stands still"],
)
def test_a_fire_in_a_view_that_has_long_been_idle_alarms_in_time(blobs_at, within_s):
    def pixels_at(time_s, number):
        return calm(number, *(blobs_at(number) if time_s >= 14 else ()))

    said = play(pixels_at, 14 + within_s, fps=FPS, spare_tiles=4, frozen_s=999)
    assert [each.kind for each in said][:1] == ["alarm_start"]


def test_a_new_model_ends_every_rest_and_the_camera_keeps_its_place_in_the_queue():
    pipeline = CameraPipeline(camera(), colour_predictor())
    for number in range(5 * FPS):
        pipeline.process(frame(calm(number)), number / FPS)
    pipeline.add_frame(frame(calm(0)), 5)
    assert pipeline.urgency(5) < 1
    pipeline.reconfigure(camera(), colour_predictor())
    assert 1 <= pipeline.urgency(5) < pipeline.urgency(8) < pipeline.urgency(20)
