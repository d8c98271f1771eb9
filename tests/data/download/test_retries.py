"""Downloads from a host that is busy, or that hangs up."""

import hashlib
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fedfire.data.download import datasets, sample
from fedfire.errors import DataError
from fedfire.model.backbones import dinov2
from fedfire.model.backbones.download import download_backbone
from tests.support.file_host import refusing, serving
from tests.support.forms import saved
from tests.support.layouts import put

WEIGHTS = np.random.default_rng(0).bytes(3000)


@pytest.fixture
def rows(host, monkeypatch):
    def row(number):
        content = saved(Image.new("RGB", (8, 8), number), "BMP")
        put(host.folder / f"owner/repo/abc/é {number:02}.bmp", content)
        source = "owner/repo", "abc", f"é {number:02}.bmp", hashlib.sha256(content).hexdigest()
        return sample.SampleRow(
            f"{number}.jpg", "web", "fire", "train", "a", *source, str(len(content))
        )

    listed = [row(number) for number in range(40)]
    monkeypatch.setattr(sample, "listed", lambda: listed)
    return listed


@pytest.fixture
def fetch_sample(host, rows, tmp_path):
    def fetch(mirror=host.url):
        return len(datasets.download_sample(tmp_path / "out", None, mirror).read_text().split()) - 1

    return fetch


@pytest.fixture
def fetch_backbone(host, tmp_path, monkeypatch):
    published = replace(dinov2.DINOV2_SMALL, sha256=hashlib.sha256(WEIGHTS).hexdigest())
    monkeypatch.setattr(dinov2, "DINOV2_SMALL", published)
    put(
        host.folder / published.repository / "resolve" / published.revision / "model.safetensors",
        WEIGHTS,
    )

    def fetch():
        (file,) = download_backbone(tmp_path / "out", host.url).iterdir()
        return file.read_bytes()

    return fetch


@pytest.mark.parametrize(
    "refusal",
    [
        refusing(429, Retry_After=30),
        refusing(503, Retry_After="Mon, 01 Jan 2001 00:00:30 GMT", Date="1 Jan 2001 00:00:00 GMT"),
    ],
)
def test_no_thread_asks_while_the_host_wants_a_pause(host, fetch_sample, refusal):
    host.script = [refusal]
    assert fetch_sample() == 40
    assert host.times == [0] + [30] * 40


def test_a_host_that_goes_on_refusing_is_asked_ever_more_slowly_and_then_left(host, fetch_sample):
    host.script = [refusing(429, Retry_After="soon")] * 100
    with pytest.raises(DataError, match=r"429.*later"):
        fetch_sample()
    assert np.diff(host.times).tolist() == [1, 2, 4, 8, 16]


def test_a_long_pause_ends_the_download_and_the_next_asks_only_for_the_rest(host, fetch_sample):
    host.script = [serving()] * 10 + [refusing(429, Retry_After=3600)] * 100
    with pytest.raises(DataError, match="pause of 60 minutes"):
        fetch_sample()
    assert len(host.asked) <= 10 + 8
    host.script, host.asked = [], []
    assert (fetch_sample(), len(host.asked)) == (40, 30)


def test_a_repository_that_is_gone_is_not_asked_for_every_file(host, fetch_sample):
    (host.folder / "owner").rename(host.folder / "moved")
    with pytest.raises(DataError, match=r"40 pictures could not be fetched.*404"):
        fetch_sample()
    assert len(host.asked) < 16 + 8


@pytest.mark.parametrize(("kept", "requests"), [(1, range(2, 3)), (0.7, range(3, 40)), (0, [41])])
def test_an_archive_serves_many_pictures_and_the_rest_come_alone(
    host, fetch_sample, monkeypatch, kept, requests
):
    monkeypatch.setattr(sample, "HOST", host.url)
    monkeypatch.setattr(sample, "ARCHIVE_HOST", host.url)
    monkeypatch.setattr(sample, "FEWEST_FOR_ARCHIVE", 10)
    file, first = put(host.folder / "owner/repo/archive/abc.tar.gz", ""), "owner/repo/abc/é 00.bmp"
    content = (host.folder / first).read_bytes()
    put(host.folder / first, content[::-1])
    with tarfile.open(file, "w:gz", compresslevel=0) as archive:
        archive.add(host.folder / "owner/repo/abc", "repo-abc")
    put(host.folder / first, content)
    put(file, file.read_bytes()[: int(kept * file.stat().st_size)])
    assert fetch_sample(mirror=None) == 40
    assert len(host.asked) in requests


def test_a_large_file_goes_on_where_it_broke_off(host, fetch_backbone):
    host.script = [serving(sent=500)] * 4 + [refusing(503, Retry_After=0)]
    assert fetch_backbone() == WEIGHTS
    assert host.ranges == [None, *(f"bytes={at}-" for at in (500, 1000, 1500, 2000, 2000))]


def test_the_next_run_goes_on_with_it_too(host, fetch_backbone):
    host.script = [serving(sent=700), refusing(429, Retry_After=86_400)]
    with pytest.raises(DataError, match="24 hours"):
        fetch_backbone()
    assert (fetch_backbone(), host.ranges[-1]) == (WEIGHTS, "bytes=700-")


@pytest.mark.parametrize(
    ("left", "script"), [(WEIGHTS, []), (bytes(900), []), (WEIGHTS[:900], [serving(ranges=False)])]
)
def test_a_part_that_is_whole_wrong_or_unwanted_does_no_harm(
    host, fetch_backbone, tmp_path, left, script
):
    put(tmp_path / "out/model.safetensors.partial", left)
    host.script = list(script)
    assert fetch_backbone() == WEIGHTS
