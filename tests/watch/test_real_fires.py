"""The starter at a real camera, on a made-up clock: small, slow and ever-present fires."""

from functools import cache
from itertools import islice

import numpy as np
import pytest

from fedfire.data.boxes import Box
from fedfire.data.video import upright
from fedfire.detector.opener import open_model
from fedfire.watch.memory import scene
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.replay import frames_of
from tests.support.moving import with_fire
from tests.support.pipelines import drive, kinds
from tests.support.views import camera

FPS = 4


@pytest.fixture(scope="module")
def starter(real_backbone):
    return open_model()


@cache
def first_frame(clip, size):
    return np.asarray(upright(next(frames_of(clip))[1]).resize(size))


def noisy(pixels, number):
    return np.minimum(pixels, 251) + noise(pixels.shape, number % 7)


@cache
def noise(shape, seed):
    return np.random.default_rng(seed).integers(0, 5, shape, np.uint8)


def alarms(said):
    return [each for each in said if each.is_alarm and each.reason != "repeat"]


def test_a_flame_a_sixteenth_as_high_as_the_frame_alarms_within_five_seconds(starter, corpus):
    street = first_frame(corpus.parent / "cameras/quiet/suburban_street_sun.mp4", (640, 352))
    flame = Box("fire", 0.6, 0.7, 0.625, 0.7625)

    def picture_at(t, n):
        return with_fire(noisy(street, n), t, flame) if t >= 2 else noisy(street, n)

    (start,) = drive(CameraPipeline(camera(), starter), picture_at, 7, fps=FPS)
    assert (start.label, start.boxes[0].overlap(flame) > 0.2) == ("fire", True)


def test_a_fire_that_burns_at_start_up_alarms_and_stays_open(starter, corpus, monkeypatch):
    monkeypatch.setattr(scene, "LEARNT_AFTER_S", 5)
    clip = corpus.parent / "videos/fire/house_dusk.mp4"
    frames = [frame for _, frame in islice(frames_of(clip), 0, None, 3)]
    pipeline = CameraPipeline(camera(rate=0.5, clear_s=4), starter)
    said = drive(pipeline, lambda t, n: frames[n % len(frames)], 16, fps=FPS)
    assert kinds(alarms(said))[0] == ("alarm_start", "fire")
    assert (pipeline.state.label, pipeline.detector.memory.places) == ("fire", ())
    assert "alarm_end" not in dict(kinds(said))


def test_a_flame_before_a_remembered_lamp_alarms_and_stays_open(starter, corpus, monkeypatch):
    monkeypatch.setattr(scene, "LEARNT_AFTER_S", 5)
    monkeypatch.setattr(scene, "_SUSPECT_KEPT_S", 2)
    night = first_frame(corpus.parent / "videos/neutral/sodium_lamp_rain.mp4", (640, 350))
    pipeline = CameraPipeline(camera(sensitivity=2, rate=0.5, clear_s=4), starter)
    assert drive(pipeline, lambda t, n: noisy(night, n), 14, fps=FPS) == []
    flame = Box("fire", 0.6, 0.52, 0.68, 0.74)
    assert any(place.seen.box.common_area(flame) for place in pipeline.detector.memory.places)
    said = drive(pipeline, lambda t, n: with_fire(noisy(night, n), t, flame), 28, 14, FPS)
    assert kinds(alarms(said))[0] == ("alarm_start", "fire")
    assert "alarm_end" not in dict(kinds(said))
