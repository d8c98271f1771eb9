"""What a run says of its size, and of how far it is."""

import re
import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from fedfire import progress
from tests.support.runs import TINY_FEDAVG

DATA = Path(__file__).parents[1] / "fixtures" / "v1" / "data"


def test_identical_files_are_announced_as_one_picture(train, tmp_path, caplog):
    data = shutil.copytree(DATA, tmp_path / "data")
    for number in range(1, 24):
        shutil.copy(data / "town/train/smoke/0.png", data / f"town/train/smoke/{number}.png")
    shutil.copy(data / "town/test/fire/0.png", data / "town/test/fire/1.png")
    shutil.copy(data / "town/train/smoke/0.png", data / "forest/train/smoke/1.png")
    caplog.set_level("INFO", "fedfire")
    result = train(data, tmp_path / "run", scheme="plain")
    assert f"3 sites, {result.rounds[0].pictures} training pictures" in caplog.text
    assert "leaves out 23 files" in caplog.text
    assert "including 1 file copied from another." in caplog.text
    assert "More than one site holds 1 training picture." in caplog.text


def a_second_at_each_look(monkeypatch):
    clock = SimpleNamespace(monotonic=count().__next__)
    monkeypatch.setattr(progress, "time", clock, raising=False)


def test_without_a_terminal_a_slow_step_says_how_long_is_left(monkeypatch, caplog):
    a_second_at_each_look(monkeypatch)
    caplog.set_level("INFO", "fedfire")
    assert list(progress.track(range(9), "Quick", 9)) == list(range(9))
    list(progress.track(range(190), "Slow", 190))
    assert len(caplog.messages) == 6
    assert caplog.messages[0] == "Slow: 10 of 190, about 3 minutes left."
    assert caplog.messages[-1] == "Slow: 160 of 190, about 30 seconds left."


def test_paillier_gives_an_estimate_and_its_progress(train, tmp_path, monkeypatch, caplog):
    a_second_at_each_look(monkeypatch)
    caplog.set_level("INFO", "fedfire")
    small = {"rounds": 1, "freeze_backbone": True, "paillier_bits": 1024}
    train([DATA / "town", DATA / "forest"], tmp_path, scheme="paillier", **TINY_FEDAVG | small)
    total = re.search(r"makes (\d+) encryptions, which takes at least \d+ \w+", caplog.text)[1]
    for step in ("Encrypting", "Decrypting"):
        assert f"{step}: 10 of {int(total) // 2}, about" in caplog.text
