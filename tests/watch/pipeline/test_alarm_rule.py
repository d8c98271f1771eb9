"""The alarm rule, on made-up scores and places."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.model.tiles import TILES, WHOLE, Window
from fedfire.watch.pipeline.alarm_rule import Observation, Rule, Spot, State, step


def spot(x=0.1, label="smoke", margin=1.0, seen_in=WHOLE):
    return Spot(label, Window(x, 0.4, x + 0.1, 0.5), margin, seen_in)


def play(spots_at, seconds, every_s=0.5, night_at=lambda t: False, **rule):
    state, told = State(), []
    for time_s in np.arange(0, seconds, every_s).tolist():
        seen = Observation(time_s, 0.9, tuple(spots_at(time_s)), night_at(time_s))
        state, said = step(Rule(**rule), state, seen)
        told += [(each.kind, each.label, each.time_s, each.reason) for each in said]
    return told


@pytest.mark.parametrize("every_s", [0.125, 0.5, 1])
def test_one_fire_is_one_alarm_at_any_rate(every_s):
    told = play(lambda t: [spot(label="fire")] * (5 <= t <= 20), 60, every_s)
    assert told == [("alarm_start", "fire", 7, None), ("alarm_end", "fire", 35, "clear")]


def test_slow_looks_still_take_three():
    assert play(lambda t: [spot()] * (t < 20), 100, every_s=10) == []
    assert play(lambda t: [spot()], 25, every_s=10)[0][2] == 20


@pytest.mark.parametrize(
    "spots_at",
    [
        lambda t: [spot(x=0.1 * t % 0.9)],
        lambda t: [spot()] * (t % 3 < 1),
        lambda t: [spot()] * (t % 1 == 0),
        lambda t: [spot(margin=-0.5)],
        lambda t: [spot(margin=0.2 if t % 5 == 0 else -0.5)],
    ],
    ids=["a passing light", "a slow beacon", "a fast one", "only warm", "hot now and then"],
)
def test_what_does_not_persist_in_one_place_is_no_alarm(spots_at):
    assert play(spots_at, 300) == []


def test_a_flickering_flame_alarms():
    assert play(lambda t: [spot()] * (t % 2 != 0.5), 10)[0][0] == "alarm_start"


def test_an_alarm_holds_while_it_is_warm_and_repeats():
    told = play(lambda t: [spot(margin=1 if t < 5 else -0.9)], 130, repeat_s=60)
    assert [each[2:] for each in told] == [(2, None), (62, "repeat"), (122, "repeat")]


def test_an_open_alarm_hides_neither_flame_nor_a_second_place():
    def spots_at(t):
        return [spot(label="fire" if 10 <= t < 15 else "smoke"), *[spot(x=0.7)] * (t >= 20)]

    assert play(spots_at, 40) == [
        ("alarm_start", "smoke", 2, None),
        ("alarm_update", "fire", 10.5, "flame"),
        ("alarm_update", "fire", 22, "new place"),
    ]


def test_flame_in_a_second_place_and_a_flare_up_are_news_too():
    told = play(lambda t: [spot(label="fire"), spot(0.7, "fire" if t >= 10 else "smoke")], 20)
    assert [each[2:] for each in told] == [(2, None), (10.5, "flame")]
    told = play(lambda t: [spot(margin=-0.9 if 4 <= t < 100 and t != 50 else 2)], 110)
    assert [each[2:] for each in told] == [(2, None), (102, "again")]


def test_night_has_its_own_sensitivity_and_the_switch_raises_no_alarm():
    def night_at(t):
        return t >= 10

    told = play(lambda t: [spot(margin=-0.5)], 20, night_at=night_at, night_sensitivity=1)
    assert [each[2] for each in told] == [12]
    assert play(lambda t: [spot()] * (8.5 <= t <= 11.5), 20, night_at=night_at) == []
    assert [each[2] for each in play(lambda t: [spot()], 40, night_at=night_at)] == [2]


def test_a_tile_is_followed_only_while_it_sees_more_than_the_frame():
    state, _ = step(Rule(), State(), Observation(0, 0.9, (spot(seen_in=TILES[2]),)))
    assert [track.seen_in for track in state.tracks] == [TILES[2]]
    state, _ = step(Rule(), state, Observation(1, 0.9, (spot(seen_in=TILES[2]), spot())))
    assert [track.seen_in for track in state.tracks] == [WHOLE]


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from([0.1, 0.15, 0.7]), st.floats(-2, 2)), max_size=3),
        min_size=30,
    ),
    st.integers(0, 30),
)
def test_a_fire_amid_any_other_scores_alarms_and_ends_only_when_it_is_cold(looks, onset_s):
    looks[onset_s:onset_s] = [[(0.4, 1.0)]] * 3

    def spots_at(t):
        return [spot(x, margin=margin) for x, margin in dict(enumerate(looks)).get(int(t), [])]

    told = play(spots_at, len(looks) + 10, 1, clear_s=2)
    borders = [(kind, time_s) for kind, _, time_s, _ in told if kind != "alarm_update"]
    assert [kind for kind, _ in borders] == ["alarm_start", "alarm_end"] * (len(borders) // 2)
    spans = [(start[1], end[1]) for start, end in zip(borders[::2], borders[1::2], strict=True)]
    assert any(start_s <= onset_s + 2 and end_s >= onset_s + 4 for start_s, end_s in spans)
    assert all(any(s.margin >= 0 for s in spots_at(start_s)) for start_s, _ in spans)


def test_one_cold_look_ends_no_alarm_however_late_it_comes():
    told = play(lambda t: [spot()] * (t <= 100 and t != 60), 200, every_s=20)
    assert [each[2:] for each in told if each[0] == "alarm_end"] == [(140, "clear")]
