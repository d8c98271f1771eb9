"""A moment of what scripts/fuzz.py does for minutes."""

import random

from tests.support.consortium import Adding
from tests.support.fuzzing import feed, targets


def test_damaged_bytes_are_only_ever_refused(tmp_path):
    chance = random.Random(0)
    for name, (target, sound) in targets(tmp_path).items():
        assert feed(target, sound), name
        outcomes = []
        for _ in range(40):
            at = min(chance.randrange(len(sound)), chance.randrange(len(sound)))
            patch = chance.randbytes(chance.randrange(3))
            outcomes.append(feed(target, sound[:at] + patch + sound[at + chance.randrange(1, 3) :]))
        assert not all(outcomes) or name == "paillier decrypt reply", name


def test_an_altered_task_reaches_the_recipe(tmp_path, monkeypatch):
    arrays, contribute = [], Adding.contribute
    monkeypatch.setattr(
        Adding, "contribute", lambda own, work: arrays.append(work.arrays) or contribute(own, work)
    )
    target, sound = targets(tmp_path)["task"]
    assert feed(target, sound)
    assert feed(target, sound[:-1] + bytes([sound[-1] ^ 1]))
    assert arrays[0]["v"][-1] != arrays[1]["v"][-1]
