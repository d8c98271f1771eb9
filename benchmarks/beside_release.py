"""The CPU time of a command, beside that of another version of fedfire.

    python -m benchmarks.beside_release OTHER_SRC evaluate MANIFEST...
    python -m benchmarks.beside_release OTHER_SRC train DATA

OTHER_SRC is the `src` folder of that version's checkout. Each version uses its own starter, and
begins with an empty cache.
"""

import json
import os
import subprocess
import sys
import tempfile

RESULTS = {
    "evaluate": lambda said: {key: said[key] for key in ("caught", "neutral_alarmed")},
    "train": lambda said: {
        key: round(said["test"][key], 4) for key in ("acc", "tpr", "fpr", "auc")
    },
}


def run(command, data, source=None):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--out", f"{folder}/run"] if command == "train" else []
        paths = {"FEDFIRE_CACHE": f"{folder}/cache"} | ({"PYTHONPATH": source} if source else {})
        before = os.times()
        done = subprocess.run(
            [sys.executable, "-P", "-m", "fedfire", command, data, *flags, "--json"],
            env=os.environ | paths,
            capture_output=True,
            check=True,
        )
        return sum(os.times()[2:4]) - sum(before[2:4]), RESULTS[command](json.loads(done.stdout))


if __name__ == "__main__":
    other, command, *inputs = sys.argv[1:]
    for data in inputs:
        (ours_s, ours), (theirs_s, theirs) = run(command, data), run(command, data, other)
        print(
            f"{data}: {ours_s:.0f} CPU s, which is {ours_s / theirs_s:.2f} of {theirs_s:.0f}."
            f" The results are {ours} against {theirs}.",
            flush=True,
        )
