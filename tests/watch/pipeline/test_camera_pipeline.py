"""One camera on a made-up clock: faults, masks, tiles and how often it looks."""

from dataclasses import replace

import numpy as np
import pytest
from av import VideoFrame

from fedfire.watch.config.masks import CameraMask
from fedfire.watch.pipeline import camera_pipeline as pipeline_module
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from tests.support.pipelines import drive, kinds, play, score_newest
from tests.support.views import FIRE, SMOKE, camera, colour_predictor, frame, view

LEFT_HALF = "0,0 0.5,0 0.5,1 0,1"


def flat(level, number):
    return np.random.default_rng(number).integers(level, level + 3, (120, 160, 3), np.uint8)


@pytest.mark.parametrize(
    ("blind", "label"),
    [
        (lambda n: None, "lost"),
        (lambda n: view(seed=n % 2), "frozen"),
        (lambda n: flat(2, n), "black"),
        (lambda n: flat(0, 0) * 0, "black"),
        (lambda n: flat(120, n), "covered"),
    ],
)
def test_a_blind_camera_is_a_fault_within_thirty_seconds_and_recovers(blind, label):
    said = play(lambda t, n: blind(n) if 5 <= t < 45 else view(seed=n), 55)
    assert kinds(said) == [("fault_start", label), ("fault_end", label)]
    assert 10 < said[0].time_s < 35
    assert 45 <= said[1].time_s < 50


def test_a_still_scene_is_not_frozen_even_if_only_key_frames_differ():
    assert play(lambda t, n: view(seed=int(t) // 15), 70) == []


def test_a_frozen_picture_that_its_encoder_keeps_polishing_is_frozen():
    def pixels_at(t, n):
        pixels = view(seed=0)
        pixels[::8, n % 160] += 3
        return view((SMOKE, 0.5, 0.5, 0.05), seed=0) if t > 25 else pixels

    assert kinds(play(pixels_at, 30)) == [("fault_start", "frozen"), ("fault_end", "frozen")]


def test_a_lost_camera_keeps_no_verdict():
    said = play(lambda t, n: view((FIRE, 0.2, 0.2, 0.2), seed=n) if t < 6 else None, 25)
    assert kinds(said) == [("alarm_start", "fire"), ("fault_start", "lost"), ("alarm_end", "fire")]
    assert said[-1].reason == "camera blind"


def test_a_fire_that_hides_the_view_is_not_said_to_be_over():
    said = play(lambda t, n: view((FIRE, 0.2, 0.2, 0.2), seed=n) if t < 6 else flat(120, n), 25)
    assert (said[-1].kind, said[-1].reason) == ("alarm_end", "camera blind")


def test_frames_that_nobody_scores_are_a_fault():
    pipeline = CameraPipeline(camera(), colour_predictor())
    said = [
        r
        for t in range(35)
        for r in pipeline.add_frame(frame(view(seed=t)), t) + pipeline.tick(t, None)
    ]
    assert kinds(report.transition for report in said) == [("fault_start", "unscored")]


def test_a_black_view_is_still_watched():
    def pixels_at(t, n):
        pixels = flat(2, n)
        pixels[15:30, 20:40] = FIRE if t > 15 else 0
        return pixels

    assert kinds(play(pixels_at, 20)) == [("fault_start", "black"), ("alarm_start", "fire")]


@pytest.mark.parametrize("gives_places", [True, False])
def test_a_mask_stops_an_alarm_but_not_for_what_leaves_it(gives_places):
    def pixels_at(t, n):
        return view((FIRE, 0.1, 0.1, 0.2), (SMOKE, 0.3, 0.5, 0.15 if t < 10 else 0.4), seed=n)

    predictor = colour_predictor(gives_places=gives_places)
    (start,) = play(pixels_at, 15, predictor, masks=LEFT_HALF)
    assert (start.label, 12 <= start.time_s <= 13.5) == ("smoke", True)
    assert [round(box.x0, 1) for box in start.boxes] == [0.5] * gives_places


def test_a_blaze_does_not_hide_a_weaker_second_fire():
    def pixels_at(t, n):
        return view((FIRE, 0.05, 0.1, 0.3), *[((180, 0, 0), 0.7, 0.6, 0.2)] * (t > 6), seed=n)

    start, update = play(pixels_at, 12)
    assert (len(start.boxes), update.reason, len(update.boxes)) == (1, "new place", 2)


def test_a_watch_with_no_time_to_spare_still_finds_a_small_fire_in_a_tile():
    def pixels_at(t, n):
        return view((FIRE, 0.8125 - 0.025, 0.8125 - 0.025, 0.06), size=(480, 360), seed=n % 60)

    (start,) = play(pixels_at, 18, spare_tiles=0)
    assert start.boxes[0].x0 < 0.81 < start.boxes[0].x1


def test_a_still_view_is_scored_less_often_but_every_twelve_seconds():
    still, busy = colour_predictor(), colour_predictor()
    play(lambda t, n: view(seed=n), 30, still)
    play(lambda t, n: view(((0, 0, 0), n % 70 / 100, 0.5, 0.2), seed=n), 30, busy, fps=1)
    assert 3 == still.classifier.looks < 30 <= busy.classifier.looks


def test_grey_is_night_even_with_a_tint():
    pipeline, grey = (
        CameraPipeline(camera(), colour_predictor()),
        view(seed=1)[..., 1:2].repeat(3, 2),
    )
    for time_s, (pixels, night) in enumerate(
        [(view(), False), (grey + np.uint8([9, 0, 12]), True)]
    ):
        pipeline.add_frame(frame(pixels), time_s)
        assert pipeline.health.is_night == night


def test_a_camera_that_is_back_is_not_well_until_a_whole_frame_is_scored():
    pipeline, faults = CameraPipeline(camera(), colour_predictor()), []
    drive(pipeline, lambda t, n: view(seed=n) if t < 2 else None, 20)
    for time_s, damaged in ((20, True), (25, False)):
        pipeline.add_frame(frame(view(seed=time_s)), time_s, damaged)
        faults.append(pipeline.fault)
        score_newest(pipeline, time_s)
        faults.append(pipeline.fault)
    assert faults == ["lost", "lost", "starting", None]


def test_scores_that_are_not_numbers_are_a_fault_until_they_are_again():
    pipeline = CameraPipeline(camera(), predictor := colour_predictor())
    look = predictor.classifier.infer
    predictor.classifier.infer = lambda image: replace(look(image), logits=np.full(3, np.nan))
    said = drive(pipeline, lambda t, n: view(seed=n), 5)
    assert (kinds(said), pipeline.fault) == ([("fault_start", "unscored")], "unscored")
    predictor.classifier.infer = look
    said = drive(pipeline, lambda t, n: view(seed=n), 20, from_s=5)
    assert (kinds(said), pipeline.fault) == ([("fault_end", "unscored")], None)


def test_a_camera_that_is_masked_all_over_is_not_well():
    said = play(lambda t, n: view(seed=n), 2, masks="0,0 0.98,0 0.98,1 0,1")
    assert kinds(said) == [("fault_start", "masked")]


def test_an_event_goes_even_if_its_pictures_cannot_be_made(monkeypatch):
    def fail(*_):
        raise MemoryError

    pipeline = CameraPipeline(camera(persist_s=1), colour_predictor())
    drive(pipeline, lambda t, n: view((FIRE, 0.2, 0.2, 0.2), seed=n), 1, fps=2)
    pipeline.add_frame(frame(view((FIRE, 0.2, 0.2, 0.2), seed=9)), 1)
    job = pipeline.next_job(1, 0)
    seen, image = job.detect(), job.image
    monkeypatch.setattr(pipeline_module, "upright", fail)
    monkeypatch.setattr(CameraMask, "over", fail)
    said = [report.transition for report in pipeline.update(seen, image) + pipeline.tick(20, None)]
    assert kinds(said) == [("alarm_start", "fire"), ("fault_start", "lost"), ("alarm_end", "fire")]


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "yuyv422", "gray", "monob", "rgba"])
def test_frames_of_any_format_and_changing_size_are_watched(pixel_format):
    pipeline, sizes = (
        CameraPipeline(camera(), colour_predictor()),
        [(2, 2), (14, 400), (400, 2), (160, 120)],
    )
    for number in range(12):
        whole = VideoFrame.from_ndarray(view(seed=number), format="rgb24")
        pipeline.add_frame(whole.reformat(*sizes[number // 3], pixel_format), number)
        score_newest(pipeline, number)
    assert (len(pipeline._scores), pipeline.fault) == (12, None)
