"""The CPU time of `fedfire evaluate` on clips, beside that of another version of fedfire.

    python -m benchmarks.watch_cost OTHER_SRC MANIFEST...

OTHER_SRC is the `src` folder of that version's checkout. Each uses its own starter.
"""

import json
import os
import subprocess
import sys


def evaluate(manifest, source=None):
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-P", "-m", "fedfire", "evaluate", manifest, "--json"],
        env=os.environ | ({"PYTHONPATH": source} if source else {}),
        capture_output=True,
        check=True,
    )
    return sum(os.times()[2:4]) - sum(before[2:4]), json.loads(done.stdout)


if __name__ == "__main__":
    other, *manifests = sys.argv[1:]
    for manifest in manifests:
        (ours_s, ours), (theirs_s, theirs) = evaluate(manifest), evaluate(manifest, other)
        print(
            f"{manifest}: {ours_s:.0f} CPU s, which is {ours_s / theirs_s:.2f} of {theirs_s:.0f}."
            f" Clips without fire that alarm: {ours['neutral_alarmed']} against"
            f" {theirs['neutral_alarmed']}.",
            flush=True,
        )
