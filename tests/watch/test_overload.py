"""What gives way when the cores cannot keep up, and what does not."""

import threading
from contextlib import nullcontext

import pytest

from fedfire.data.boxes import WHOLE
from fedfire.model.tiles import TILES
from fedfire.threads import ExpiringSemaphore, start_thread
from fedfire.watch.live_camera import LiveCamera
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.scheduler import Scheduler
from tests.support.moving import flickering
from tests.support.views import camera, colour_predictor, frame, view

SIZE = (480, 360)


def jobs_of_a_restless_view(lateness):
    """A white light flickers in it, and no region ever rests. A job comes every 2 s."""
    pipeline, jobs = CameraPipeline(camera(frozen_s=999), colour_predictor()), []
    views = [view(*flickering((255,) * 3, 0.61, 0.61, 0.03, at), size=SIZE) for at in range(7)]
    for number in range(50 * 5):
        pipeline.add_frame(frame(views[number % 7]), number / 5)
        if number % 10 == 9:
            jobs.append(pipeline.next_job(number / 5, 0, lateness))
    return jobs


def test_the_whole_frame_and_the_tiles_are_slowed_as_much_as_the_close_ups():
    usual, late = jobs_of_a_restless_view(1), jobs_of_a_restless_view(4)
    assert [sum(WHOLE in job.regions for job in jobs) for jobs in (usual, late)] == [13, 5]
    assert [sum(r != WHOLE for j in jobs for r in j.regions) for jobs in (usual, late)] == [13, 5]
    assert {region for job in late for region in job.regions} == {WHOLE, *TILES}


@pytest.mark.parametrize(("fps", "wait_s", "is_fast"), [(15, 0.6, 1), (6, 0.4, 1), (2, 0.25, 0)])
def test_a_wait_for_the_cpu_does_not_change_whether_a_camera_counts_as_fast(
    monkeypatch, fps, wait_s, is_fast
):
    now_s = 0.0

    class Queue(nullcontext):
        def __enter__(self):
            nonlocal now_s
            now_s += wait_s

    monkeypatch.setattr("fedfire.watch.live_camera._ANALYSING", Queue())
    live = LiveCamera(camera(), colour_predictor(), print, lambda: now_s)
    for number in range(12 * fps):
        now_s = max(now_s, number / fps)
        live._add_frame(frame(view(seed=number)), 0)
    assert live.pipeline.detector._motion.shows_flicker == is_fast
    assert now_s < 12 + 2 * wait_s, "It has fallen behind its stream."
    assert live.waited_s == pytest.approx(wait_s)
    now_s += 5
    assert live.waited_s == 0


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


def test_scoring_leaves_a_core_to_decoding_only_while_frames_wait(scheduler):
    scheduler, _ = scheduler
    scheduler.cameras[0]._waited_s = 0.1
    assert scheduler._choose()
    assert not scheduler._choose()
    scheduler.cameras[0]._waited_s = 0
    assert scheduler._choose()


def test_a_job_is_told_how_late_all_are(scheduler, monkeypatch):
    (scheduler, _), told = scheduler, []
    monkeypatch.setattr(LiveCamera, "urgency", lambda *_: 3)
    monkeypatch.setattr(CameraPipeline, "next_job", lambda *given: told.append(given[-1]))
    monkeypatch.setattr(LiveCamera, "is_being_scored", False)
    for _ in range(60):
        scheduler._choose()
    assert told[0] < 1.5
    assert told[-1] == pytest.approx(3, abs=0.01)


def test_frames_that_wait_long_to_be_analysed_are_an_overload(scheduler):
    scheduler, said = scheduler
    scheduler.tick()
    assert not said
    scheduler.cameras[0]._waited_s, scheduler.cameras[1]._waited_s = 0.2, 0.6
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
