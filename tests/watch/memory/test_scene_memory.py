"""What a camera learns of its scene, on a made-up clock, and what it must never learn."""

import json

import pytest
from typer.testing import CliRunner

from fedfire.cli.app import app
from fedfire.watch.config.settings import WatchConfig
from fedfire.watch.memory import scene
from fedfire.watch.memory.store import FILE_NAME, MAX_NEAR_MISSES, MemoryStore
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.service import WatchService
from tests.support.moving import flickering
from tests.support.pipelines import drive, kinds
from tests.support.views import camera, colour_predictor, film, view

WAIT_S = 40
DIM, LIT, BRIGHT = (255, 110, 0), (255, 95, 0), (255, 40, 0)
"""Their margins are about -0.4, 0.3 and 2.9."""


@pytest.fixture(autouse=True)
def short_hours(monkeypatch):
    monkeypatch.setattr(scene, "LEARNT_AFTER_S", WAIT_S)


def lamp(colour, x=0.25):
    return lambda t, n: view((colour, x, 0.25, 0.25), seed=n)


def lit_later(t, n):
    return lamp(LIT)(t, n) if t >= 2 else view(seed=n)


def having_seen(picture_at, seconds=WAIT_S + 5, fps=1):
    pipeline = CameraPipeline(camera(), colour_predictor())
    drive(pipeline, picture_at, seconds, fps=fps)
    return pipeline


def alarms_next(pipeline, picture_at, fps=1):
    said = drive(pipeline, picture_at, WAIT_S + 13, from_s=WAIT_S + 5, fps=fps)
    return any(kind == "alarm_start" for kind, _ in kinds(said))


def test_a_lamp_that_is_long_past_stops_counting():
    assert not alarms_next(having_seen(lamp(DIM)), lamp(LIT))
    assert alarms_next(having_seen(lambda t, n: view(seed=n)), lamp(LIT))


def test_nothing_is_learnt_before_its_time():
    assert having_seen(lamp(DIM), WAIT_S - 2).detector.memory.places == ()


@pytest.mark.parametrize(
    "later",
    [
        lamp(LIT, x=0.625),
        lamp(BRIGHT),
        lambda t, n: view((LIT, 0.25, 0.25, 0.25), ((0, 0, 0), 0.3, 0.3, 0.1), seed=n),
    ],
    ids=["elsewhere", "stronger", "another look"],
)
def test_it_explains_only_the_same_thing_again(later):
    assert alarms_next(having_seen(lamp(DIM)), later)


def test_a_flame_in_front_of_a_remembered_lamp_alarms():
    pipeline = having_seen(lamp(DIM), fps=4)
    assert pipeline.detector.memory.places
    assert alarms_next(
        pipeline, lambda t, n: view(*flickering(LIT, 0.25, 0.25, 0.25, n), seed=n), 5
    )


def test_what_came_before_an_alarm_is_never_learnt():
    def picture_at(t, n):
        return lamp(DIM)(t, n) if t < 10 else lamp(BRIGHT)(t, n) if t < 15 else view(seed=n)

    assert having_seen(picture_at, 2 * WAIT_S).detector.memory.places == ()


def test_a_fire_that_burns_from_the_start_is_never_learnt_and_stays_open():
    pipeline = having_seen(lamp(LIT), 3 * WAIT_S)
    assert (pipeline.detector.memory.places, pipeline.state.label) == ((), "fire")


def test_what_flickers_is_never_learnt_even_if_it_is_too_faint_to_alarm():
    pipeline = CameraPipeline(camera(persist_s=600), colour_predictor())
    drive(
        pipeline,
        lambda t, n: view(*flickering(LIT, 0.25, 0.25, 0.25, n) * (t > 2), seed=n),
        50,
        fps=4,
    )
    assert pipeline.detector.memory.places == ()
    assert any(sighting.frame for sighting in pipeline.detector.memory.news())


def watch(state, colour, seconds, fps=1):
    """One start of a watch, whose events it gives."""
    clip = film(state.parent / "lamp.mp4", seconds, lambda t: [(colour, 0.25, 0.25, 0.25)], fps)
    config, events = WatchConfig(cameras=[camera(clip, frozen_s=600)], state=state), []
    WatchService(config, colour_predictor()).watch_files(events.append, None)
    return [(event.event, event.label) for event in events if not event.is_end]


def memory_command(*arguments):
    result = CliRunner().invoke(app, ["memory", *map(str, arguments), "--json"])
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_it_lasts_across_restarts_and_can_be_seen_and_reset(tmp_path):
    state = tmp_path / "state"
    assert watch(state, DIM, WAIT_S + 5) == watch(state, LIT, 6) == []
    (shown,) = memory_command(state)
    assert (shown["camera"], [place["label"] for place in shown["places"]]) == ("yard", ["fire"])
    assert memory_command(state, "--reset") == [{"camera": "yard", "places": []}]
    assert watch(state, LIT, 6) == [("alarm_start", "fire")]


def test_a_restart_starts_the_wait_again(tmp_path):
    for _ in range(2):
        watch(tmp_path / "state", DIM, WAIT_S - 10)
    assert MemoryStore(tmp_path / "state").remembered("yard") == []


def test_a_near_miss_is_kept_and_is_no_event(tmp_path):
    assert watch(tmp_path / "state", LIT, 8, fps=5) == []
    store = MemoryStore(tmp_path / "state")
    (near_miss,) = store.near_misses()
    assert near_miss.place.seen.box.corners == pytest.approx((0.25, 0.25, 0.5, 0.5), abs=0.04)
    assert store.frame(near_miss.place.id).startswith(b"\xff\xd8")


def test_the_start_of_an_alarm_is_no_near_miss(tmp_path):
    assert watch(tmp_path / "state", LIT, 6) == [("alarm_start", "fire")]
    assert MemoryStore(tmp_path / "state").near_misses() == []


def test_a_near_miss_that_was_marked_as_fire_is_not_learnt(tmp_path):
    store, memory = MemoryStore(tmp_path), having_seen(lit_later, fps=4).detector.memory
    offered, learnt = memory.news()
    store.add("yard", [offered], "2030-01-01T00:00:00Z", 10**6)
    store.mark(store.get(offered.place.id), "fire")
    store.add("yard", [learnt], "2030-01-01T03:00:00Z", 10**6)
    assert learnt.is_learnt
    assert store.remembered("yard") == []


def test_near_misses_are_limited_in_number_and_in_bytes(tmp_path):
    store, (seen, _) = MemoryStore(tmp_path), having_seen(lit_later, fps=4).detector.memory.news()
    place = type(seen.place)
    many = [
        scene.Sighting(place(seen.place.seen, seen.place.look), 0, b"x" * 100) for _ in range(50)
    ]
    store.add("yard", many, "2030-01-01T00:00:00Z", 10**6)
    assert [each.place for each in store.near_misses()] == [
        s.place for s in many[::-1][:MAX_NEAR_MISSES]
    ]
    store.add("yard", [], "2030-01-01T00:00:00Z", 550)
    assert len(store.near_misses()) == 5


def test_a_damaged_memory_is_a_fault_and_stops_no_alarm(tmp_path):
    (state := tmp_path / "state").mkdir()
    (state / FILE_NAME).write_bytes(b"not a database" * 100)
    assert sorted(watch(state, LIT, 6)) == [("alarm_start", "fire"), ("fault_start", "storage")]


def test_smoke_that_grows_for_twenty_minutes_alarms_and_stays_open(monkeypatch):
    monkeypatch.undo()

    def picture_at(t, n):
        """Each step lasts a minute, so nothing is ever seen to move."""
        return view(((0, 0, round(120 + 4 * min(t // 60, 20))), 0.25, 0.25, 0.25), seed=n % 9)

    pipeline, said = CameraPipeline(camera(frozen_s=9999), colour_predictor()), []
    for minute in range(26):  # The first 20 s of each are enough for the rule.
        said += drive(pipeline, picture_at, 60 * minute + 20, from_s=60 * minute, fps=4)
    assert [(each.kind, each.label) for each in said if each.is_alarm and not each.reason] == [
        ("alarm_start", "smoke")
    ]
    assert (pipeline.state.label, pipeline.detector.memory.places) == ("smoke", ())
    assert "alarm_end" not in dict(kinds(said))


def test_hours_in_which_the_camera_was_lost_teach_it_nothing():
    pipeline = having_seen(lambda t, n: None if 10 < t < WAIT_S else lamp(DIM)(t, n))
    assert pipeline.detector.memory.places == ()


def test_a_flare_that_was_only_too_brief_to_alarm_is_not_learnt():
    pipeline = having_seen(lambda t, n: lamp(BRIGHT)(t, n) if t < 1 else view(seed=n))
    assert pipeline.detector.memory.places == ()


@pytest.mark.parametrize(("after", "label"), [(LIT, "fire"), (DIM, None)])
def test_an_alarm_at_a_remembered_place_ends_only_when_that_is_as_it_was(after, label):
    pipeline = having_seen(lamp(DIM))
    assert alarms_next(pipeline, lamp(BRIGHT))
    drive(pipeline, lamp(after), WAIT_S + 40, from_s=WAIT_S + 13, fps=1)
    assert pipeline.state.label == label
