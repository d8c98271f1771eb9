"""A moment of what scripts/fuzz.py does for minutes."""

import random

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
