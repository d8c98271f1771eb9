"""Watching files of every kind, and what can be made from them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedfire.data.clip_manifest import lists_clips
from fedfire.data.video import upright
from fedfire.errors import DataError
from fedfire.watch import clip_evaluation
from fedfire.watch.calibrator import calibrate
from fedfire.watch.config.settings import WatchConfig
from fedfire.watch.preview import preview
from fedfire.watch.replay import frames_of, replay
from fedfire.watch.service import WatchService
from tests.support.moving import flickering
from tests.support.services import ffmpeg
from tests.support.views import FIRE, camera, colour_predictor, film, view

BLOB = (FIRE, 0.125, 0.125, 0.25)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("clip") / "fire.mp4", 10, lambda t: [BLOB] * (t >= 3))


def alarms(file, **settings):
    reports = []
    replay(camera(file, **settings), colour_predictor(), reports.append)
    return [report.transition for report in reports if report.transition.kind == "alarm_start"]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("h265.mp4", "-c:v libx265 -x265-params log-level=none:pools=1"),
        ("mjpeg.avi", "-c:v mjpeg -q:v 3"),
        ("vp9.webm", "-c:v libvpx-vp9 -deadline realtime"),
        ("late start.ts", "-c copy -output_ts_offset 900"),
        ("vfr:火.mkv", r"-vf select=lt(t\,1)+gte(t\,3) -vsync vfr"),
    ],
)
def test_codecs_and_clocks(clip, tmp_path, name, how):
    ffmpeg("-i", clip, *how.split(), f"file:{tmp_path / name}")
    (start,) = alarms(tmp_path / name)
    assert 5 <= start.time_s <= 5.8
    assert (start.boxes[0].x0, start.boxes[0].y1) == pytest.approx((0.125, 0.375), abs=0.04)


def test_a_rotated_phone_video_is_upright_as_ffmpeg_shows_it(clip, tmp_path):
    ffmpeg("-i", clip, "-c", "copy", tmp_path / "phone.mp4")
    content = (tmp_path / "phone.mp4").read_bytes()
    identity, turned = (
        np.array([a, b, 0, -b, a, 0, 0, 0, 2**30], ">i4").tobytes()
        for a, b in ((2**16, 0), (0, 2**16))
    )
    (tmp_path / "phone.mp4").write_bytes(turned.join(content.rsplit(identity, 1)))
    ffmpeg("-i", tmp_path / "phone.mp4", tmp_path / "shown.mp4")
    (ours,), (theirs,) = alarms(tmp_path / "phone.mp4"), alarms(tmp_path / "shown.mp4")
    assert ours.boxes[0].x0 == pytest.approx(theirs.boxes[0].x0, abs=0.02)
    assert ours.boxes[0].x0 > 0.5


@pytest.mark.parametrize(
    "how",
    [
        "-vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv444p",
        "-vf scale=out_range=full -color_range pc -pix_fmt yuv444p",
    ],
)
def test_a_frame_has_the_colours_of_its_picture(tmp_path, how):
    Image.fromarray(pixels := view(((200, 60, 30), 0, 0, 0.5))).save(tmp_path / "still.png")
    ffmpeg("-i", tmp_path / "still.png", *how.split(), "-qp", 0, tmp_path / "still.mp4")
    ((_, frame),) = frames_of(tmp_path / "still.mp4")
    assert np.abs(np.asarray(upright(frame), int) - pixels).max() <= 3


def test_a_grey_stream_and_a_change_of_size(clip, tmp_path):
    ffmpeg("-i", clip, "-pix_fmt", "gray", "-c:v", "ffv1", tmp_path / "grey.mkv")
    looks = replay(camera(tmp_path / "grey.mkv"), colour_predictor(), print).scored
    assert {seen.night for seen, _ in looks} == {True}
    ffmpeg("-i", clip, "-t", 4, tmp_path / "small.ts")
    ffmpeg("-ss", 4, "-i", clip, "-s", "322x182", tmp_path / "large.ts")
    joined = tmp_path / "joined.ts"
    joined.write_bytes(
        b"".join((tmp_path / f"{part}.ts").read_bytes() for part in ("small", "large"))
    )
    events, config = [], WatchConfig(cameras=[camera(joined)], state=tmp_path / "state")
    assert WatchService(config, colour_predictor()).watch_files(events.append, tmp_path / "marked")
    assert [event.event for event in events] == ["alarm_start", "alarm_end"]
    for video in (tmp_path / "marked" / "yard.mp4", tmp_path / "state" / events[0].clip):
        assert [time_s for time_s, _ in frames_of(video)][-1] > 9


def test_a_truncated_or_wrong_file(clip, tmp_path, caplog):
    ffmpeg("-i", clip, "-g", 5, tmp_path / "whole.mkv")
    for name, source in [("cut.mkv", tmp_path / "whole.mkv"), ("cut.mp4", clip)]:
        content = source.read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) * 3 // 4])
    assert alarms(tmp_path / "cut.mkv")
    assert "cut.mkv is cut short" in caplog.text
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile '{clip}'")
    for name, cause in [
        ("cut.mp4", "cut short"),
        ("list.mp4", "known kind"),
        ("no.mp4", "no such"),
    ]:
        with pytest.raises(DataError, match=cause):
            alarms(tmp_path / name)


def test_the_clip_has_before_and_after_and_the_snapshot_is_marked(tmp_path):
    file = film(tmp_path / "long.mp4", 30, lambda t: [BLOB] * (t >= 15))
    events, config = [], WatchConfig(cameras=[camera(file)], state=tmp_path / "state")
    WatchService(config, colour_predictor()).watch_files(events.append, None)
    start, end = events
    assert (end.incident, end.reason) == (start.id, "end of file")
    times_s, frames = zip(*frames_of(config.state / start.clip), strict=True)
    burning = [upright(frame).getpixel((40, 30))[0] > 200 for frame in frames]
    assert burning == sorted(burning)
    assert times_s[burning.index(True)] - times_s[0] >= 3.5
    assert burning.count(True) >= 10
    marked = np.asarray(Image.open(config.state / start.snapshot), int)
    assert (np.abs(marked - (255, 0, 200)).sum(axis=2) < 90).sum() > 100
    assert {"event", "id", "utc", "camera", "time_s", "label"} <= json.loads(start.to_json()).keys()


def test_calibration_quiets_a_lamp_keeps_a_fire_and_is_for_one_model(tmp_path):
    lamp = film(tmp_path / "lamp.mp4", 15, lambda t: [((170, 0, 0), 0.5, 0.5, 0.25)], fps=2)

    def watcher(file, model=None):
        config = WatchConfig(cameras=[camera(file)], state=tmp_path, model=model)
        return WatchService(config, colour_predictor())

    def alarmed(watching):
        events = []
        watching.watch_files(events.append, None)
        return bool(events)

    assert alarmed(watcher(lamp))
    ((_, found),) = calibrate(watcher(lamp), 0)
    assert -2 <= found.sensitivity <= -1
    fire = film(tmp_path / "fire.mp4", 6, lambda t: flickering(*BLOB, round(5 * t)))
    assert (alarmed(watcher(lamp)), alarmed(watcher(fire))) == (False, True)
    (other := tmp_path / "other.safetensors").write_bytes(b"another model")
    assert alarmed(watcher(lamp, other))
    ((_, refusal),) = calibrate(watcher(film(lamp, 15, lambda t: [BLOB], fps=2)), 0)
    assert "mask what alarms" in str(refusal)


def test_a_preview_shows_the_masks(clip, tmp_path):
    shown = Image.open(preview(camera(clip, masks=[[0.5, 0], [1, 0], [1, 1]]), tmp_path))
    (_, _, masked), (_, _, clear) = shown.getpixel((152, 66)), shown.getpixel((56, 66))
    assert masked > clear + 50


def test_evaluating_clips(clip, tmp_path):
    film(tmp_path / "quiet.mp4", 9.2)
    manifest = tmp_path / "clips.csv"
    rows = [
        f"{clip};Fire;3,0",
        f"{clip};smoke;8",
        "quiet.mp4;fire;",
        "quiet.mp4;neutral;",
        f"{clip};neutral;",
    ]
    manifest.write_text("\n".join(["Our clips", "Path;Label;Onset_s", *rows]))
    assert lists_clips(manifest)
    assert not lists_clips(Path(__file__))
    scores = clip_evaluation.evaluate_clips(manifest, colour_predictor(), None)
    assert (scores.events, scores.caught, scores.early) == (3, 1, 1)
    assert (scores.neutral, scores.neutral_alarmed) == (2, 1)
    assert 2 <= scores.median_delay_s <= 2.8
    assert scores.false_alarms_per_hour == pytest.approx(2 * 3600 / (3 + 8 + 9 + 9.8))
