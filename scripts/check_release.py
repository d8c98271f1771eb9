"""Checks that a consortium of a released fedfire goes on under this one, as real processes.

    python -m scripts.check_release COMMIT

The release founds it and makes its first run. Then the parties upgrade one by one, with a run
after each step. It needs the git history.
"""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import fedfire
from fedfire.data.scenes import write_scenes
from tests.support.backbone import write_tiny_dinov2
from tests.support.deployment import LOW_FLOORS, Deployment, append
from tests.support.runs import COMMAND, assert_same_heads, flags, model_digest
from tests.support.services import free_port

SITES, PARTIES = ("a", "b", "c"), ("coordinator", "a", "b", "c")
FEDAVG = {"recipe": "fedavg", "rounds": 2, "size": 32, "batch_size": 8}
CONSENT = "allow_old_coordinator = true\n"


def released_command(commit, folder):
    archive = subprocess.run(["git", "archive", commit, "src"], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(folder, filter="data")
    return ["env", f"PYTHONPATH={folder / 'src'}", *COMMAND]


def found(folder, old, backbone):
    def run(*words):
        command = [*old, "consortium", *words]
        return subprocess.check_output(command, cwd=folder, text=True)

    folder.mkdir()
    run("init", "coordinator", "--address", f"127.0.0.1:{free_port()}")
    append(folder / "coordinator/coordinator.toml", "starter = false\n")
    for name in SITES:
        run("enrol", name, "coordinator/invitation.json", "--allow-fedavg")
        append(folder / name / "site.toml", f"{LOW_FLOORS}backbone = '{backbone}'\n")
    said = run("roster", "coordinator", *(f"{name}/{name}.request.json" for name in SITES))
    fingerprint = re.search("Fingerprint: (.+)", said)[1]
    for name in SITES:
        run("roster", name, "coordinator/roster.json", "--fingerprint", fingerprint)
    return Deployment.found_in(folder)


def main(commit):
    def run(title, upgraded, new_pictures=True, **settings):
        """Returns the parties' exit statuses, and all that they said."""
        for name in SITES * new_pictures:
            deployment.give(name, [files.pop() for _ in range(24)])
        started = []
        for name in PARTIES:
            deployment.output(name).unlink(missing_ok=True)
            words = flags(**settings or {"backbone": backbone}) if name == "coordinator" else []
            started.append(deployment.start(name, *words, command=[old, COMMAND][name in upgraded]))
        statuses = [process.wait(600) for process in started]
        print(f"{title}: the exit statuses are {statuses}.", flush=True)
        return statuses, "".join(deployment.output(name).read_text() for name in PARTIES)

    def succeeds(*arguments, **settings):
        statuses, said = run(*arguments, **settings)
        # A site that holds the model, as it may with so few pictures, has taken part all the same.
        assert statuses[0] == 0, said
        assert sum(statuses) == said.count("this site does not use it"), said
        for name in SITES:
            held = deployment.folder / name / "candidate.safetensors"
            got = model_digest(held if held.exists() else held.parent)
            assert got == model_digest(deployment.party_folder.model)
        return said

    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["FEDFIRE_CACHE"] = str(root / "cache")
        old, backbone = released_command(commit, root), write_tiny_dinov2(root / "backbone")
        write_scenes(root / "scenes", 30)
        files = sorted((root / "scenes").rglob("*.jpg"), key=lambda file: (file.name, file))
        deployment = found(root / "consortium", old, backbone)
        site_file = deployment.folder / "a" / "site.toml"

        succeeds("All run the release", ())
        statuses, said = run("One site has upgraded, and refuses", ["a"])
        assert (all(statuses), CONSENT.strip() in said) == (True, True), said
        append(site_file, CONSENT)
        succeeds("Its operator has consented", ["a"], new_pictures=False)
        site_file.write_text(site_file.read_text().removesuffix(CONSENT))
        said = succeeds("The coordinator has upgraded too", ["coordinator", "a"])
        assert "must upgrade fedfire: b, c" in said, said
        succeeds("All have upgraded", PARTIES)
        pictures = deployment.folder / "pictures"
        once = fedfire.train(pictures, out=root / "once", backbone=backbone)
        assert_same_heads(deployment.party_folder.model, once.model)
        print("The heads are those of one training on all the pictures.")

        deployment = found(root / "second", old, backbone)
        succeeds("fedavg, with two sites of the release", ["coordinator", "a"], **FEDAVG)


if __name__ == "__main__":
    main(sys.argv[1])
