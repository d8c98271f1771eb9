"""Close-ups, each place's own score, and masks for one class, with the scorer of colours."""

from dataclasses import replace

import numpy as np
import pytest

from fedfire.data.boxes import WHOLE, Box
from fedfire.watch.motion.active_places import ActivePlace
from fedfire.watch.pipeline.alarm_rule import Detection, Track
from fedfire.watch.pipeline.close_ups import CloseUp, CloseUpPlanner
from tests.support.moving import flickering
from tests.support.pipelines import kinds, play
from tests.support.views import FIRE, SMOKE, colour_predictor, view

SIZE = (320, 240)
ORANGE = (255, 70, 0)
"""It scores a little above the threshold."""
LEFT_HALF = "0,0 0.5,0 0.5,1 0,1"


def small_flame(t, n):
    return view(*flickering(ORANGE, 0.61, 0.61, 0.04, n) * (t >= 3), size=SIZE, seed=n)


def test_a_flame_too_small_for_the_whole_frame_alarms_in_a_close_up():
    (start,) = play(small_flame, 9, fps=5)
    assert (start.label, 5 <= start.time_s <= 8) == ("fire", True)
    assert start.boxes[0].overlap(Box("fire", 0.61, 0.59, 0.65, 0.65)) > 0.2
    assert play(small_flame, 9, fps=5, masks="0.5,0.5 0.8,0.5 0.8,0.8 0.5,0.8") == []


def test_a_model_with_no_heat_map_gets_no_close_ups():
    assert play(small_flame, 9, colour_predictor(gives_places=False), fps=5) == []


@pytest.mark.parametrize(("fps", "alarms"), [(5, False), (2, True)])
def test_a_lamp_alarms_only_where_frames_are_too_few_to_tell(fps, alarms):
    said = play(lambda t, n: view((ORANGE, 0.25, 0.25, 0.25), seed=n), 25, fps=fps)
    assert kinds(said) == [("alarm_start", "fire")] * alarms


def test_movement_elsewhere_does_not_speak_for_a_lamp():
    def pixels_at(t, n):
        return view((ORANGE, 0.125, 0.25, 0.25), *flickering((250,) * 3, 0.7, 0.6, 0.2, n), seed=n)

    assert play(pixels_at, 12, fps=5) == []


def test_a_lamp_does_not_hide_a_weaker_flame():
    def pixels_at(t, n):
        flame = flickering((255, 90, 0), 0.6875, 0.625, 0.1875, n)
        return view(((255, 60, 0), 0.125, 0.25, 0.25), *flame, seed=n)

    (start,) = play(pixels_at, 8, fps=5)
    assert [box.x0 > 0.5 for box in start.boxes] == [True]


@pytest.mark.parametrize(
    ("setting", "hidden", "shown"), [("flame_masks", FIRE, SMOKE), ("smoke_masks", SMOKE, FIRE)]
)
def test_a_mask_for_one_class_lets_the_other_alarm_even_beside_it(setting, hidden, shown):
    def pixels_at(t, n):
        return view((hidden, 0.125, 0.5, 0.25), *[(shown, 0.125, 0.25, 0.25)] * (t >= 6), seed=n)

    (start,) = play(pixels_at, 12, **{setting: LEFT_HALF})
    assert (start.label, start.time_s >= 8) == ("fire" if shown == FIRE else "smoke", True)
    assert play(lambda t, n: view((hidden, 0.625, 0.5, 0.25), seed=n), 4, **{setting: LEFT_HALF})


def place_at(x, promise):
    return ActivePlace(Box("fire", x, 0, x + 0.02, 0.1), promise)


def looks(places_at, seconds, near_at=lambda time_s: []):
    """Each close-up's time and place, with a job every half second."""
    planner, found = CloseUpPlanner(), []
    planner.note_places(places_at(-0.5), -0.5)
    for time_s in (number / 2 for number in range(round(2 * seconds))):
        planner.note_places(places_at(time_s), time_s)
        found += [(time_s, box) for box in planner.take((), time_s)]
        planner.note_near(near_at(time_s), time_s)
    return found


def traffic(time_s):
    """Three bright cars, which never are where one was a moment ago."""
    return [place_at((0.06 * time_s + lane / 5) % 0.6, 0.9) for lane in range(3)]


def test_the_places_take_turns():
    places = [place_at(at / 10, 1 - at / 20) for at in range(6)]
    assert [box for _, box in looks(lambda t: places, 1.5)] == [place.box for place in places]


def test_what_only_passes_gets_a_short_burst_and_then_one_close_up_a_second():
    assert [time_s for time_s, _ in looks(traffic, 5)] == [0, 0, 0.5, 1, 2, 3, 4]


def test_a_flame_that_stays_in_place_does_not_wait_for_the_traffics_ration():
    flame = place_at(0.9, 0.7)
    found = looks(lambda t: traffic(t) + [flame] * (t >= 4), 8)
    assert [time_s for time_s, box in found if box == flame.box] == [4.5, 6, 7.5]


@pytest.mark.parametrize("is_close_up", [False, True])
def test_an_unlikely_place_is_not_rationed_while_something_there_is_near_an_alarm(is_close_up):
    faint = place_at(0.9, 0.3)
    region = CloseUp.around(faint.box, SIZE) if is_close_up else WHOLE
    found = looks(lambda t: [*traffic(t), faint], 12, lambda t: [Detection(faint.box, -2, region)])
    gaps_s = np.diff([time_s for time_s, box in found if box == faint.box])
    assert set(gaps_s[1:]) == {0.5 if is_close_up else 1.5}


@pytest.mark.parametrize("place", [Box("fire", 0, 0, 0.01, 0.01), Box("smoke", 0.5, 0, 1, 1)])
def test_a_close_up_holds_its_place_and_stays_in_the_frame(place):
    crop = CloseUp.around(place, (640, 480))
    assert crop.contains(place)
    assert all(0 <= edge <= 1 for edge in crop.corners)


@pytest.mark.parametrize("size", [SIZE, (160, 120)])
def test_a_gap_or_a_new_size_while_a_close_up_is_tracked_does_no_harm(size):
    def pixels_at(t, n):
        if t < 5 or t >= 10:
            return small_flame(t, n) if t < 5 or size == SIZE else view(size=size, seed=n)
        return None

    assert len(play(pixels_at, 14, fps=5)) == (size == SIZE)


def test_a_model_with_no_heat_map_alarms_whether_or_not_anything_moves(caplog):
    lamp, predictor = (ORANGE, 0.25, 0.25, 0.25), colour_predictor(gives_places=False)
    assert play(lambda t, n: view(lamp, seed=n), 4, predictor, fps=5, flame_masks=LEFT_HALF)
    assert caplog.text.count("hide nothing") == 1


def test_a_flame_alarms_in_a_stream_that_has_a_new_picture_every_five_seconds():
    def pixels_at(t, n):
        return view(*flickering(ORANGE, 0.25, 0.5, 0.25, int(t // 5)), seed=int(t // 5))

    assert kinds(play(pixels_at, 16, fps=6)) == [("alarm_start", "fire")]


def test_a_model_that_was_trained_on_no_close_ups_is_asked_for_more():
    def faint_flame(t, n):
        return view(*flickering((255, 105, 0), 0.61, 0.61, 0.04, n) * (t >= 3), size=SIZE, seed=n)

    trained = colour_predictor()
    untrained = replace(trained, card=trained.card.model_copy(update={"training": {}}))
    assert [len(play(faint_flame, 9, each, fps=5)) for each in (trained, untrained)] == [1, 0]
    assert play(small_flame, 9, untrained, fps=5)


def test_no_place_waits_for_ever_among_more_promising_ones():
    places = [
        ActivePlace(Box("smoke", at / 10, 0, at / 10 + 0.05, 0.1), promise)
        for at, promise in enumerate((*[0.9] * 7, 0.25))
    ]
    looked_s = [time_s for time_s, box in looks(lambda t: places, 60) if box == places[-1].box]
    assert max(np.diff([0, *looked_s, 60])) <= 7


@pytest.mark.parametrize("seed", range(4))
def test_thin_smoke_that_comes_and_goes_keeps_its_turn(seed):
    others, faint = [place_at(at / 10, 0.55) for at in range(7)], place_at(0.9, 0.35)
    chance = np.random.default_rng(seed)
    found = looks(lambda t: others + [faint] * (chance.random() > 0.25), 12)
    assert faint.box in [box for _, box in found]


def test_lights_that_pass_where_a_fire_was_do_not_keep_its_alarm_open():
    def pixels_at(t, n):
        if t < 9:
            return small_flame(t, n)
        lights = [((255, 135, 0), 0.6 + 0.003 * (n % 25), 0.6, 0.05)] * (t >= 15 and n % 25 < 6)
        return view(*lights, size=SIZE, seed=n)

    said = play(pixels_at, 34, fps=5)
    assert [(each.kind, each.reason) for each in said][1:] == [("alarm_end", "clear")]


@pytest.mark.parametrize(("misses", "time_s", "is_in_sight"), [(5, 2, 1), (1, 9, 1), (2, 4, 0)])
def test_an_open_alarms_fire_is_lost_from_sight_only_after_both_looks_and_seconds(
    misses, time_s, is_in_sight
):
    track = Track(place_at(0, 1).box, WHOLE, 0, 0, misses=misses, is_open=True)
    assert track.is_in_sight(time_s) == is_in_sight
