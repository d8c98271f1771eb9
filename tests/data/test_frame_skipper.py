"""Leaving out the frames between key frames never spoils one that is given."""

import random
import re
from itertools import pairwise

import av
import numpy as np
import pytest

from fedfire.data.frame_skipper import FrameSkipper
from fedfire.data.frames import is_damaged, skipped_before
from fedfire.data.video import opened, timed
from fedfire.data.video_decoder import VideoDecoder
from tests.support.services import ffmpeg

H264 = "-c:v libx264 -preset veryfast -sc_threshold 0"
H265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:bframes=0:keyint=10"


def encoded(folder, how, seconds=6):
    ffmpeg("-f", "lavfi", "-i", f"testsrc=160x120:r=10:d={seconds}", *how.split(), folder / "a.ts")
    return folder / "a.ts"


def frames_in(file, may_skip=None):
    with opened(file) as container:
        return dict(timed(container, may_skip=may_skip))


def assert_whole(given, file):
    every = frames_in(file)
    for time_ms, frame in given.items():
        assert np.array_equal(frame.to_ndarray(), every[time_ms].to_ndarray())
        assert not is_damaged(frame)
    for before_ms, time_ms in pairwise(given):
        assert skipped_before(given[time_ms]) == (time_ms - before_ms) // 100 - 1


@pytest.mark.parametrize("how", [f"{H264} -bf 0 -g 10", f"{H265}:open-gop=0"])
def test_once_key_frames_have_come_close_together_they_alone_are_decoded(tmp_path, how):
    given = frames_in(file := encoded(tmp_path, f"-pix_fmt yuv420p {how}"), lambda: True)
    assert list(given) == [*range(0, 1000, 100), *range(1000, 6000, 1000)]
    assert_whole(given, file)
    chance = random.Random(0)
    given = frames_in(file, lambda: chance.random() < 0.8)
    assert 20 < len(given) < 40
    assert_whole(given, file)


def test_a_key_frame_that_comes_late_leaves_no_longer_gap(tmp_path):
    file = encoded(tmp_path, f"{H264} -pix_fmt yuv420p -bf 0 -force_key_frames 0,1,2,7,8", 9)
    given = frames_in(file, lambda: True)
    assert list(given)[10:] == [1000, 2000, *range(4200, 8100, 100)]
    assert_whole(given, file)


def test_no_more_is_held_than_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.data.frame_skipper._MAX_HELD", 4)
    given = frames_in(encoded(tmp_path, f"{H264} -pix_fmt yuv420p -bf 0 -g 10", 3), lambda: True)
    assert list(given)[10:] == [1000, 1500, 2000, 2500]


def skipped_with(file, changed):
    """The frames that are given when `changed` alters the packet for 1.3 s."""
    with opened(file) as container:
        skipper = FrameSkipper(VideoDecoder.of(container.streams.video[0], 10**6), lambda: True)
        for number, packet in enumerate(container.demux()):
            if number == 13:
                old, packet = packet, av.Packet(changed(bytes(packet)))
                packet.pts, packet.time_base = old.pts, old.time_base
            yield from skipper.decode(packet)


def test_a_packet_with_new_parameters_is_never_dropped(tmp_path):
    file = encoded(tmp_path, f"{H264} -pix_fmt yuv420p -bf 0 -g 10", 3)
    picture_parameters = re.search(rb"(?s)\0\0\x01\x68.*?(?=\0\0\x01)", file.read_bytes())[0]
    given = list(skipped_with(file, lambda data: picture_parameters + data))
    assert list(map(skipped_before, given[10:13])) == [0, 2, 6]


def test_damage_that_is_found_in_catching_up_is_not_lost(tmp_path):
    file = encoded(tmp_path, f"{H264} -pix_fmt yuv420p -bf 0 -force_key_frames 0,1", 4)
    given = list(skipped_with(file, lambda data: data[: len(data) // 2]))
    assert [(skipped_before(f), is_damaged(f)) for f in given[10:12]] == [(0, False), (21, True)]


@pytest.mark.parametrize(
    "how",
    [
        f"{H264} -bf 0 -g 25",
        f"{H264} -bf 2 -g 10",
        f"{H264} -bf 0 -g 10 -intra-refresh 1",
        f"{H265}:open-gop=1",
        "-c:v mpeg2video -g 10",
    ],
)
def test_any_other_stream_is_decoded_in_full(tmp_path, how):
    assert len(frames_in(encoded(tmp_path, f"-pix_fmt yuv420p {how}"), lambda: True)) == 60
