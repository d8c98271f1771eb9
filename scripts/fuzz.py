"""Fuzz the message parsers with atheris (pip install atheris): python -m scripts.fuzz [SECONDS].

It stops at the first input that brings anything but a clean refusal, and saves that input.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fedfire"]):
    from tests.support.fuzzing import feed, targets

with tempfile.TemporaryDirectory() as name:
    found = list(targets(Path(name, "parties")).values())
    seeds = Path(name, "seeds")
    seeds.mkdir()
    for number, (_, sound) in enumerate(found):
        (seeds / str(number)).write_bytes(bytes([number]) + sound)

    def feed_one(content):
        """The first byte picks the parser."""
        if content:
            feed(found[content[0] % len(found)][0], content[1:])

    seconds = sys.argv[1] if sys.argv[1:] else "300"
    atheris.Setup([sys.argv[0], str(seeds), f"-max_total_time={seconds}", "-timeout=20"], feed_one)
    atheris.Fuzz()
