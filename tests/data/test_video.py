"""Frames as recorders really write them: odd tags, shapes, wrappings and damage."""

import random
from pathlib import Path

import numpy as np
import pytest
from av import VideoFrame
from PIL import Image

from fedfire.data.dataset import load_dataset
from fedfire.data.decoding import open_picture
from fedfire.data.video import upright
from fedfire.errors import PictureError
from fedfire.watch.config.settings import WatchConfig
from fedfire.watch.pipeline.camera_pipeline import CameraPipeline
from fedfire.watch.replay import frames_of, replay
from fedfire.watch.service import WatchService
from tests.support.layouts import put
from tests.support.services import ffmpeg
from tests.support.views import FIRE, camera, colour_predictor, film, frame, view

SAMPLES = Path(__file__).parent / "samples"
BLOB = (FIRE, 0.125, 0.125, 0.25)
H265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:bframes=0:keyint=10"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("clip") / "fire.mp4", 8, lambda t: [BLOB] * (t >= 4))


def transitions(file):
    reports = []
    replay(camera(file), colour_predictor(), reports.append)
    return [(report.transition.kind, report.transition.label) for report in reports]


def trained_on(file, folder, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(folder / "cache"))
    put(folder / "data" / "fire" / file.name, file.read_bytes())
    return [open_picture(picture) for picture in load_dataset([folder / "data"]).pictures]


@pytest.mark.parametrize("tag", ["colorspace", "color_trc", "color_primaries"])
def test_no_colour_tag_keeps_a_frame_from_being_seen(tag):
    pixels = view(BLOB, size=(64, 48))
    for code in range(23):
        tagged = frame(pixels).reformat(format="yuv444p")
        setattr(tagged, tag, code)
        CameraPipeline(camera(), colour_predictor()).add_frame(tagged, 0)
        red, green, blue = upright(tagged).getpixel((16, 12))
        assert red > 200 > 60 > max(green, blue)


@pytest.mark.parametrize("layout", ["yuv420p10le", "yuv410p", "gray16le", "pal8", "monob", "nv12"])
def test_no_pixel_format_or_size_does(layout):
    pipeline = CameraPipeline(camera(), colour_predictor())
    for time_s, size in enumerate([(33, 17), (33, 17), (1, 1), (2000, 2)]):
        pipeline.add_frame(odd := VideoFrame(*size, layout), time_s)
        assert upright(odd).size == size


def test_sensor_data_of_an_odd_size_is_refused_and_ends_no_process():
    with pytest.raises(PictureError, match="odd size"):
        upright(VideoFrame(1, 1, "bayer_rggb8"))


@pytest.mark.parametrize(
    ("how", "size"),
    [
        ("-colorspace ycgco", (160, 120)),
        ("-colorspace bt2020c -pix_fmt yuv420p10le", (160, 120)),
        ("-vf scale=80:120,setsar=2", (160, 120)),
        ("-vf scale=160:60,setsar=1/2", (160, 120)),
        ("-c copy -aspect 8:3", (320, 120)),
    ],
)
def test_an_odd_stream_is_shown_rightly_everywhere(clip, tmp_path, monkeypatch, how, size):
    ffmpeg("-i", clip, *how.split(), file := tmp_path / "odd.mp4")
    events, config = [], WatchConfig(cameras=[camera(file)], state=tmp_path / "state")
    assert WatchService(config, colour_predictor()).watch_files(events.append, tmp_path / "marked")
    start = events[0]
    assert (start.event, start.label) == ("alarm_start", "fire")
    assert Image.open(config.state / start.snapshot).size == size
    assert upright(next(frames_of(config.state / start.clip))[1]).size == size
    marked = upright(next(frames_of(tmp_path / "marked" / "yard.mp4"))[1])
    assert marked.size == (size[0], size[1] + 64)
    assert {image.size for image in trained_on(file, tmp_path, monkeypatch)} == {size}


def test_a_recording_from_a_cameras_own_card(tmp_path, monkeypatch):
    times = [time_s for time_s, _ in frames_of(SAMPLES / "sd-card.264")]
    assert times == pytest.approx(np.arange(18) / 6, abs=0.002)
    assert trained_on(SAMPLES / "sd-card.264", tmp_path, monkeypatch)


def test_a_file_is_watched_past_a_change_of_codec(clip, tmp_path):
    ffmpeg("-i", clip, "-t", 1, tmp_path / "a.ts")
    ffmpeg("-ss", 1, "-i", clip, *H265.split(), tmp_path / "b.ts")
    joined = put(tmp_path / "ab.ts", b"".join((tmp_path / f"{n}.ts").read_bytes() for n in "ab"))
    assert ("alarm_start", "fire") in transitions(joined)


@pytest.mark.parametrize(
    ("name", "how"),
    [("a.ts", "-preset veryfast -g 10 -bf 0"), ("b.ts", H265), ("c.avi", "-c:v mjpeg -q:v 3")],
)
def test_damage_is_a_fault_in_any_codec_and_a_sound_stream_has_none(tmp_path, name, how):
    moving = "testsrc2=320x180:r=10:d=8,noise=alls=6:allf=t"
    ffmpeg("-f", "lavfi", "-i", moving, *how.split(), file := tmp_path / name)
    assert ("fault_start", "damaged") not in transitions(file)
    content, chance = bytearray(file.read_bytes()), random.Random(0)
    for at in range(len(content) // 8, len(content) - 2000, len(content) // 100):
        start = at - at % 188 + 30  # Inside a packet of MPEG-TS, so that the container is whole.
        content[start : start + 100] = chance.randbytes(100)
    file.write_bytes(content)
    assert ("fault_start", "damaged") in transitions(file)


def test_frames_that_cannot_be_decoded_at_all_count_as_damage(clip, tmp_path):
    ffmpeg("-i", clip, "-c:v", "mjpeg", file := tmp_path / "a.avi")
    parts = file.read_bytes().split(b"\xff\xc0\0\x11")  # Each picture's size follows this.
    file.write_bytes(
        parts[0]
        + b"".join(
            (b"\xff\xc0\0\x11" + (bytes(5) + part[5:] if at % 3 == 2 else part))
            for at, part in enumerate(parts[1:])
        )
    )
    assert ("fault_start", "damaged") in transitions(file)
