"""Checks that a released fedfire and this one can train together, as real processes on loopback.

    python -m scripts.check_release COMMIT

Each release takes a turn as the coordinator, with sites of both. It needs the git history.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from fedfire.data.scenes import SITES, write_scenes
from tests.support.backbone import write_tiny_dinov2
from tests.support.deployment import Deployment
from tests.support.runs import COMMAND, flags, model_digest

FEDAVG = {"recipe": "fedavg", "rounds": 2, "size": 32, "batch_size": 8}


def released_command(commit, folder):
    archive = subprocess.run(["git", "archive", commit, "src"], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(folder, filter="data")
    return ["env", f"PYTHONPATH={folder / 'src'}", *COMMAND]


def train_together(folder, commands, settings):
    """`commands` has each party's fedfire. Returns whether all end with one and the same model."""
    sites = [name for name in commands if name != "coordinator"]
    deployment = Deployment(folder, sites)
    for name in sites:
        deployment.allow(name, [settings.get("recipe", "solve")])
    started = [
        deployment.start(
            name,
            *(flags(**settings) if name == "coordinator" else []),
            *([] if settings else ["--backbone", folder.parent / "backbone"]),
            command=command,
            data=folder.parent / "scenes" / name,
        )
        for name, command in commands.items()
    ]
    if any([process.wait(600) for process in started]):  # noqa: C419
        print(*(deployment.output(name).read_text() for name in commands), sep="\n")
        return False
    return len({model_digest(folder / name) for name in commands}) == 1


def main(commit):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["FEDFIRE_CACHE"] = str(root / "cache")
        old, results = released_command(commit, root), []
        write_scenes(root / "scenes", 8)
        write_tiny_dinov2(root / "backbone")
        for title, coordinator, settings in [
            ("solve, with this coordinator", COMMAND, {}),
            (f"solve, with the coordinator of {commit}", old, {}),
            ("fedavg, with this coordinator", COMMAND, FEDAVG),
        ]:
            sites = dict(zip(SITES, (old, old, COMMAND), strict=False))
            folder = root / str(len(results))
            results.append(train_together(folder, {"coordinator": coordinator, **sites}, settings))
            print(f"{title}, two sites of {commit} and one of this: {results[-1]}", flush=True)
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]))
