import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from fedfire.data import clips
from fedfire.data.clip_manifest import clips_in
from fedfire.data.dataset import fingerprint, load_dataset
from fedfire.data.decoding import open_picture, unreadable
from fedfire.errors import DataError, ModelError
from fedfire.parallel import parallel_map
from tests.support.clips import view, write_clip
from tests.support.layouts import put

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "data"


def changing(seconds, first=0):
    return [view(first + at // 2) for at in range(2 * seconds)]


def seconds_of(data):
    return [picture.frame.time_ms / 1000 for picture in load_dataset([data]).pictures]


@pytest.mark.parametrize("name", ["a.mp4", "10:30 火.MKV", "a.avi", "a.ts"])
def test_a_clip_gives_a_frame_a_second_in_one_group(data, name):
    write_clip(data / "fire" / name, changing(4), format={"V": "matroska"}.get(name[-1]))
    pictures = load_dataset([data]).pictures
    assert [picture.frame.time_ms for picture in pictures] == [0, 1000, 2000, 3000]
    assert len({(p.label, p.group, p.split) for p in pictures}) == 1
    assert len({picture.digest for picture in pictures}) == 4
    for second, image in enumerate(parallel_map(open_picture, pictures)):
        assert np.abs(np.asarray(image, int) - view(second)).mean() < 6


def test_a_clip_whose_title_is_not_utf8_is_read(data):
    file = write_clip(data / "fire/a.mkv", changing(2), format="matroska")
    file.write_bytes(file.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert seconds_of(data) == [0, 1]


def test_quiet_footage_is_thinned_to_what_happens_in_it(data):
    rng = np.random.default_rng(0)
    frames = [(view(0) + rng.integers(-5, 6, (72, 128, 1))).astype(np.uint8) for _ in range(60)]
    for frame in frames:
        frame[0:4, 0:4] = rng.integers(256)  # A clock.
    frames[0][:] = 0
    for at in (20, 21, 22, 23, 50, 51):
        frames[at][30:44, 60:74] = 255
    write_clip(data / "neutral/a.mp4", frames)
    assert seconds_of(data) == [1, 10]


def test_a_busy_clip_is_thinned_evenly(data, monkeypatch):
    monkeypatch.setattr(clips, "MAX_FRAMES", 8)
    write_clip(data / "fire/a.mp4", changing(30))
    assert seconds_of(data) == list(range(0, 30, 4))


def test_a_long_clip_is_read_by_its_key_frames(data, monkeypatch):
    monkeypatch.setattr(clips, "KEY_FRAMES_FROM_S", 5)
    options = {"g": "6", "sc_threshold": "1000000000"}
    write_clip(data / "fire/a.mp4", changing(9), options=options)
    assert seconds_of(data) == [0, 3, 6]


def test_a_clip_from_a_phone_held_upright_is_turned(data):
    file = write_clip(data / "fire/a.mp4", changing(1))
    one = 1 << 16
    level, turned = (struct.pack(">5i", *m) for m in ([one, 0, 0, 0, one], [0, one, 0, -one, 0]))
    before, _, after = file.read_bytes().rpartition(level)
    file.write_bytes(before + turned + after)
    image = open_picture(load_dataset([data]).pictures[0])
    assert np.abs(np.asarray(image, int) - np.rot90(view(0), -1)).mean() < 6


def test_frames_are_the_same_after_a_move_and_without_the_cache(data, tmp_path):
    file = write_clip(data / "fire/a.mp4", changing(3))
    before = fingerprint(load_dataset([data]).pictures)
    file.rename(file.with_name("b.mov"))
    shutil.rmtree(tmp_path / "cache")
    pictures = load_dataset([data]).pictures
    assert fingerprint(pictures) == before
    shutil.rmtree(tmp_path / "cache")
    assert "left the cache" in unreadable(pictures)[0].reason


def test_a_second_load_neither_decodes_nor_hashes_until_the_clip_changes(data, monkeypatch):
    write_clip(data / "fire/a.mp4", changing(3))
    first = load_dataset([data]).pictures
    with monkeypatch.context() as patch:
        patch.delattr(clips, "_choose")
        patch.delattr("hashlib.file_digest")
        assert load_dataset([data]).pictures == first
    write_clip(data / "fire/a.mp4", changing(2, first=50))
    assert seconds_of(data) == [0, 1]
    assert not first[0].frame.store.exists()


@pytest.mark.skipif(os.name != "posix", reason="it reads permission bits")
def test_frames_are_private_and_go_when_their_clip_does(data):
    files = [write_clip(data / f"fire/{n}.mp4", changing(1, first=n)) for n in range(2)]
    gone, kept = (picture.frame.store for picture in load_dataset([data]).pictures)
    assert [path.stat().st_mode & 0o077 for path in (gone, gone.parent)] == [0, 0]
    files[0].unlink()
    load_dataset([data])
    assert (gone.exists(), kept.exists()) == (False, True)


def test_a_cache_that_cannot_be_written_is_named_and_no_clip_is_blamed(data, tmp_path):
    write_clip(data / "fire/a.mp4", changing(1))
    put(tmp_path / "cache", "a file, where the folder should be")
    with pytest.raises(ModelError, match="Set FEDFIRE_CACHE"):
        load_dataset([data])


def test_a_manifest_may_say_when_the_fire_starts(data):
    write_clip(data / "a.mp4", changing(4))
    assert seconds_of(put(data / "clips.csv", "path;label;onset_s\na.mp4;fire;1,5")) == [2, 3]


def test_a_manifest_of_clips_may_come_from_another_machine(data):
    clip = write_clip(data / "yard/a.mp4", changing(1))
    manifest = put(data / "clips.csv", "path,label\n/home/li/yard/a.mp4,fire")
    assert [each.path for each in clips_in(manifest, None)] == [str(clip)]


def test_a_recording_that_was_cut_off_gives_what_it_has(data):
    file = write_clip(data / "fire/a.ts", changing(8))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert seconds_of(data)[:3] == [0, 1, 2]


def test_frames_of_too_many_pixels_are_not_decoded(data, monkeypatch):
    monkeypatch.setattr("fedfire.data.video.MAX_FRAME_PIXELS", 5000)
    write_clip(data / "fire/a.mp4", changing(1), codec="libx264")
    with pytest.raises(DataError, match="pixels"):
        load_dataset([data])


@pytest.mark.parametrize("text", ["", "ffconcat version 1.0\nfile other.avi\n"])
def test_a_playlist_is_no_clip(data, text, monkeypatch):
    write_clip(data / "other.avi", changing(1))
    monkeypatch.chdir(data)
    put(data / "fire/a.mp4", text)
    with pytest.raises(DataError, match="not a clip"):
        load_dataset([data])


def test_stored_frames_and_their_digests_stay_valid(data, tmp_path, monkeypatch):
    """Never rewrite these samples: ledgers hold such digests."""
    shutil.copytree(SAMPLES / "frames-v1", tmp_path / "cache" / "frames")
    put(data / "fire/a.mp4", (SAMPLES / "clip.mp4").read_bytes())
    monkeypatch.delattr(clips, "_choose")
    picture = load_dataset([data]).pictures[1]
    assert picture.digest.hex()[:16] == "2e8e7200b9447ca2"
    assert np.abs(np.asarray(open_picture(picture), int) - view(1)).mean() < 6
