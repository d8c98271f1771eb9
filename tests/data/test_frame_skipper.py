"""Leaving out the frames between key frames never spoils one that is given."""

import random
from itertools import pairwise

import numpy as np
import pytest

from fedfire.data.frames import is_damaged, skipped_before
from fedfire.data.video import opened, timed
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
