"""What gives way when the cores cannot keep up, and what does not."""

import threading

import pytest

from fedfire.data.boxes import WHOLE
from fedfire.model.tiles import TILES
from fedfire.threads import ExpiringSemaphore, start_thread
from fedfire.watch.live_camera import LiveCamera
from fedfire.watch.motion.history import MotionHistory
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.scheduler import Scheduler
from tests.support.moving import flickering
from tests.support.views import camera, colour_predictor, frame, view

SIZE = (480, 360)


def jobs_of_a_restless_view(lateness):
    """A white light flickers in it, and no region ever rests. A job comes every 2 s."""
    pipeline, jobs = CameraPipeline(camera(frozen_s=999), colour_predictor()), []
    for number in range(50 * 5):
        light = flickering((255, 255, 255), 0.61, 0.61, 0.03, number)
        pipeline.add_frame(frame(view(*light, size=SIZE)), number / 5)
        if number % 10 == 9:
            jobs.append(pipeline.next_job(number / 5, 0, lateness))
    return jobs


def test_the_whole_frame_and_the_tiles_are_slowed_as_much_as_the_close_ups():
    usual, late = jobs_of_a_restless_view(1), jobs_of_a_restless_view(4)
    assert [job.places for job in late] == [job.places for job in usual]
    assert [sum(WHOLE in job.regions for job in jobs) for jobs in (usual, late)] == [13, 5]
    assert {region for job in late for region in job.regions} == {WHOLE, *TILES}


@pytest.mark.parametrize(("waited_s", "shows_flicker"), [(0.6, True), (0, False)])
def test_a_wait_for_the_cpu_does_not_pass_for_a_slow_camera(waited_s, shows_flicker):
    history = MotionHistory()
    for number in range(10):
        history.add(frame(view(size=SIZE, seed=number)), 0.8 * number, waited_s)
    assert history.now().shows_flicker == shows_flicker


@pytest.mark.parametrize(("lag_s", "used"), [(0, 20), (2, 5)])
def test_a_camera_that_lags_catches_up_by_using_only_some_frames(lag_s, used):
    now_s, times_s = 0.0, set()
    live = LiveCamera(camera(), colour_predictor(), print, lambda: now_s)
    for number in range(20):
        now_s = number / 20
        live._add_frame(frame(view(seed=number)), lag_s)
        times_s.add(live.pipeline.detector.newest[0])
    assert len(times_s) == used


@pytest.fixture
def scheduler(monkeypatch):
    """It has two cores and two cameras that are due. Its threads do not run."""
    monkeypatch.setattr("fedfire.watch.scheduler.cores", lambda: 2)
    monkeypatch.setattr("fedfire.watch.scheduler._OVERLOAD_S", 0)
    monkeypatch.setattr(Scheduler, "now_s", lambda _: 0)
    monkeypatch.setattr(Scheduler, "_start_workers", lambda _: None)
    said = []
    scheduler = Scheduler([camera(name=name) for name in "ab"], colour_predictor(), said.append)
    for each in scheduler.cameras:
        each.capture.cause = None
        each._add_frame(frame(view()), 0)
    return scheduler, said


def test_scoring_leaves_a_core_to_decoding_only_while_frames_lag(scheduler):
    scheduler, _ = scheduler
    scheduler.cameras[0].lag_s = 1
    assert scheduler._choose()
    assert not scheduler._choose()
    scheduler.cameras[0].lag_s = 0
    assert scheduler._choose()


def test_frames_that_wait_long_to_be_analysed_are_an_overload(scheduler):
    scheduler, said = scheduler
    scheduler.tick()
    assert not said
    scheduler.cameras[0].waited_s, scheduler.cameras[1].waited_s = 0.2, 0.6
    scheduler.tick()
    assert [each.transition.label for each in said] == ["overload"]
    assert "(b 4.0 times" in said[0].transition.reason


@pytest.mark.parametrize("expires", [False, True])
def test_the_next_thread_waits_for_a_holder_unless_that_one_hangs(expires):
    semaphore, has_entered = ExpiringSemaphore(1, 0.05 if expires else 999), threading.Event()

    def enter():
        with semaphore:
            has_entered.set()

    with semaphore:
        start_thread(enter)
        assert has_entered.wait(60 if expires else 0.2) == expires
    assert has_entered.wait(60)
