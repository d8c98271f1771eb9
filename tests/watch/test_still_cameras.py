"""A watch that is short of CPU time decodes a still view only at its key frames."""

import random

import av
import numpy as np
import pytest

from fedfire.data.frames import skipped_before
from fedfire.data.video import opened, timed
from fedfire.watch.cpu_saving import CpuSaving
from fedfire.watch.live_camera import LiveCamera
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.scheduler import Scheduler
from tests.support.cameras import open_rtsp_server
from tests.support.live import watching
from tests.support.moving import flickering
from tests.support.services import eventually, ffmpeg, publisher
from tests.support.views import FIRE, camera, colour_predictor, frame, view

RATE = 10


def stream(file, seconds, view_at, gap_s=2):
    options = {"preset": "veryfast", "crf": "15", "g": str(gap_s * RATE), "bf": "0"}
    with av.open(str(file), "w") as container:
        video = container.add_stream("libx264", RATE, options | {"sc_threshold": "0"})
        video.width, video.height = 160, 120
        for number in range(seconds * RATE):
            container.mux(video.encode(frame(view_at(number))))
        container.mux(video.encode())
    return file


def still(number):
    return view(seed=number)


def fire_from(onset_s):
    def view_at(number):
        blobs = flickering(FIRE, 0.6, 0.6, 0.08, number) if number >= onset_s * RATE else []
        return view(*blobs, seed=number)

    return view_at


def watched(file, skips=True, **settings):
    """The times of the frames that were decoded, and when each alarm or fault first began."""
    pipeline, times_s, began_s = CameraPipeline(camera(**settings), colour_predictor()), [], {}
    with opened(file) as container:
        for time_ms, each in timed(container, may_skip=lambda: skips and pipeline.is_still):
            times_s.append(time_ms / 1000)
            for event in pipeline.process(each, times_s[-1])[0]:
                if event.transition.kind.endswith("_start"):
                    began_s.setdefault(event.transition.label, times_s[-1])
    return times_s, began_s


def test_a_fire_in_a_still_view_is_followed_in_every_frame_from_the_next_key_frame(tmp_path):
    file = stream(tmp_path / "a.ts", 32, fire_from(24.1))
    (times_s, began_s), (_, in_full_s) = watched(file), watched(file, skips=False)
    assert [each for each in times_s if 14 <= each <= 26] == list(range(14, 27, 2))
    assert sum(each >= 26 for each in times_s) == 6 * RATE
    assert began_s.keys() == {"fire"}
    assert 0 < began_s["fire"] - in_full_s["fire"] <= 2


def test_a_view_that_keeps_stirring_and_a_camera_with_quicker_settings_lose_no_frame(tmp_path):
    def swaying(number):
        return view(((20, 60, 20), 0.2 + number % 10 / 100, 0.3, 0.2), seed=number)

    assert len(watched(stream(tmp_path / "a.ts", 20, swaying))[0]) == 20 * RATE
    file = stream(tmp_path / "b.ts", 20, still)
    assert len(watched(file, rate=2)[0]) == len(watched(file, persist_s=1)[0]) == 20 * RATE


def test_a_clock_leaves_a_view_still(tmp_path):
    def view_at(number):
        pixels = still(number)
        pixels[6:12, 6:12] = 60 * (number // RATE % 3)
        return pixels

    assert 19 not in watched(stream(tmp_path / "a.ts", 20, view_at))[0]


def test_a_glow_that_flickers_too_faintly_to_stir_the_view_still_ends_the_skipping(tmp_path):
    def view_at(number):
        pixels = view(((215, 215, 215), 0.45, 0.45, 0.25), seed=number).astype(int)
        flicker = (
            np.random.default_rng(number).choice([-11, 11], (6, 6, 1)).repeat(2, 0).repeat(2, 1)
        )
        pixels[60:72, 84:96] += flicker * (number > 16 * RATE)
        return pixels.astype(np.uint8)

    times_s, _ = watched(stream(tmp_path / "a.ts", 26, view_at))
    assert 15 not in times_s
    assert sum(each >= 20 for each in times_s) == 6 * RATE


def test_no_frame_is_skipped_while_an_alarm_is_open_or_the_view_is_black(tmp_path):
    def glow(number):
        return view((FIRE, 0.25, 0.25, 0.25), seed=number)

    for label, view_at in (("fire", glow), ("black", lambda number: still(number) // 40)):
        times_s, began_s = watched(stream(tmp_path / f"{label}.ts", 30, view_at))
        assert (len(times_s), set(began_s)) == (30 * RATE, {label})


@pytest.mark.parametrize(
    ("label", "broken"),
    [("frozen", lambda _: still(0)), ("black", lambda number: still(number) // 40)],
)
def test_a_still_camera_that_goes_blind_is_told_of_about_a_key_frame_later(tmp_path, label, broken):
    file = stream(tmp_path / "a.ts", 42, lambda n: (still if n < 16.1 * RATE else broken)(n))
    (times_s, began_s), (_, in_full_s) = watched(file), watched(file, skips=False)
    assert 15 not in times_s
    assert began_s.keys() == in_full_s.keys() == {label}
    assert abs(began_s[label] - in_full_s[label]) <= 3


def test_so_is_one_whose_link_begins_to_lose_data(tmp_path):
    data, chance = stream(tmp_path / "a.ts", 34, still).read_bytes(), random.Random(0)
    cells = [data[at : at + 188] for at in range(0, len(data), 188)]
    kept = (c for at, c in enumerate(cells) if at < len(cells) / 2 or chance.random() > 0.05)
    (file := tmp_path / "b.ts").write_bytes(b"".join(kept))
    (times_s, began_s), (_, in_full_s) = watched(file), watched(file, skips=False)
    assert 15 not in times_s
    assert began_s["damaged"] <= in_full_s["damaged"] + 2


def test_a_recording_that_loops_is_not_frozen_just_because_its_key_frames_repeat(tmp_path):
    part, file = stream(tmp_path / "a.mp4", 8, still), tmp_path / "b.ts"
    ffmpeg("-stream_loop", 19, "-i", part, "-c", "copy", file)
    times_s, began_s = watched(file)
    assert len(times_s) < 160 * RATE / 2
    assert not began_s


def test_saving_begins_with_a_lasting_load_and_outlasts_the_relief_that_it_brings():
    saving, cpu_s, states = CpuSaving(cores=2), 0, []
    for time_s in range(800):
        cpu_s += 1.6 if 100 <= time_s < 120 else 2 if time_s < 3 else 0.4
        states.append(saving.update(time_s, cpu_s, is_overloaded=False))
    assert [time_s for time_s in range(1, 800) if states[time_s] != states[time_s - 1]] == [
        112,
        720,
    ]


def test_it_also_begins_when_other_programs_take_the_cores():
    saving = CpuSaving(cores=2)
    assert [saving.update(time_s, 0, is_overloaded=True) for time_s in (0, 8)] == [False, True]


def test_a_machine_with_time_to_spare_decodes_every_frame(monkeypatch):
    monkeypatch.setattr(CameraPipeline, "is_still", True)
    monkeypatch.setattr(Scheduler, "_start_workers", lambda _: None)
    scheduler = Scheduler([camera()], colour_predictor(), print)
    scheduler.tick()
    assert not scheduler.cameras[0].capture._may_skip()
    monkeypatch.setattr(CpuSaving, "update", lambda *_: True)
    scheduler.tick()
    assert scheduler.cameras[0].capture._may_skip()


def test_an_rtsp_camera_is_skipped_while_still_and_then_alarms(tmp_path, monkeypatch):
    clip, skips, add = stream(tmp_path / "a.mp4", 15, fire_from(9.1), 1), [], LiveCamera._add_frame

    def note(live, each, lag_s):
        skips.append(skipped_before(each))
        add(live, each, lag_s)

    monkeypatch.setattr(LiveCamera, "_add_frame", note)
    monkeypatch.setattr(CpuSaving, "update", lambda *_: True)
    monkeypatch.setattr("fedfire.watch.motion.history._LONG_S", 1)
    monkeypatch.setattr("fedfire.watch.motion.history._STILL_AFTER_S", 3)
    with open_rtsp_server(tmp_path) as server, publisher(server, "a", clip):
        source = f"rtsp://127.0.0.1:{server.port}/a"
        with watching([camera(source, clear_s=1)]) as (said, _):
            eventually(lambda: (said("yard"), RATE - 1 in skips)[1])
            before = len(said("yard"))
            eventually(lambda: "alarm_start" in [each.kind for each in said("yard")[before:]])
            assert not [each for each in said("yard") if each.kind == "fault_start"]
