"""Five real sites, and something going wrong: python -m scripts.consortium_faults [NAME...].

Each run must end with the very heads that `fedfire train` gives on the sites that were counted,
and those must be the expected ones. `lossy` needs root, and uses the real backbone; the rest use a
tiny one. It takes about ten minutes.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import fedfire
from fedfire.data.scenes import write_scenes
from scripts.lossy_network import LossyNetwork
from tests.support.backbone import write_tiny_dinov2
from tests.support.deployment import Deployment
from tests.support.runs import COMMAND, QUICK_KEYS, model_digest

SITES = list("abcde")
WITHOUT_E = SITES[:-1]


class Stage:
    def __init__(self, folder, backbone, host="127.0.0.1"):
        self.deployment = Deployment(folder, SITES, backbone=backbone, host=host)
        self.backbone, self.processes, self.prefix = backbone, {}, lambda name: []
        files = sorted(scenes.rglob("*.*"))
        for at, name in enumerate(SITES):
            self.deployment.give(name, files[at :: len(SITES)])

    def start(self, name, fault=(), wait_s=15):
        command = [sys.executable, "-m", "scripts.faulty_site", *fault] if fault else COMMAND
        wait_s = wait_s if name == "coordinator" else 300
        self.processes[name] = self.deployment.start(
            name, "--wait", wait_s, command=[*self.prefix(name), *command]
        )

    def start_all(self, wait_s=15, **faults):
        for name in SITES:
            self.start(name, faults.get(name, ()))
        for name in SITES:
            self.await_words(name, "Ready with")
        self.start("coordinator", wait_s=wait_s)

    def await_words(self, name, words):
        deadline = time.monotonic() + 600
        while words not in (said := self.deployment.output(name).read_text()):
            assert time.monotonic() < deadline, f"{name} never said {words!r}:\n{said}"
            time.sleep(0.05)

    def finish(self, counted, holders):
        folder = self.deployment.folder
        for name in ("coordinator", *holders):
            assert self.processes[name].wait(600) == 0, self.deployment.output(name).read_text()
        record = json.loads((folder / "coordinator/runs/1/record.json").read_text())
        assert record["history"]["rounds"][0]["sites"] == counted, record["history"]["rounds"]
        data = [self.deployment.data(name) for name in counted]
        alike = fedfire.train(data, out=folder / "alike", backbone=self.backbone, **QUICK_KEYS)
        assert {model_digest(folder / name) for name in ("coordinator", *holders)} == {
            model_digest(alike.model)
        }
        return counted


def killed(point, counted):
    def scenario(stage):
        stage.start_all(e=("SIGKILL", point))
        assert stage.processes["e"].wait(600) == -signal.SIGKILL
        return stage.finish(counted, WITHOUT_E)

    return scenario


def frozen(stage):
    stage.start_all(e=("SIGSTOP", "1/task"))
    return stage.finish(WITHOUT_E, WITHOUT_E)


def thawed(stage):
    stage.start_all(wait_s=60, e=("SIGSTOP", "upload"))
    stage.await_words("e", "Struck")
    time.sleep(20)
    stage.processes["e"].send_signal(signal.SIGCONT)
    return stage.finish(SITES, SITES)


def restarted(stage):
    stage.start_all(wait_s=60, e=("SIGKILL", "upload"))
    assert stage.processes["e"].wait(600) == -signal.SIGKILL
    stage.start("e")
    stage.await_words("e", "the same upload again")
    return stage.finish(SITES, SITES)


def coordinator_killed(point):
    def scenario(stage):
        """A frozen site holds the run in that phase until the coordinator is dead."""
        stage.start_all(wait_s=60, e=("SIGSTOP", point))
        stage.await_words("e", "Struck")
        stage.processes["coordinator"].kill()
        stage.processes["coordinator"].wait()
        stage.processes["e"].send_signal(signal.SIGCONT)
        stage.start("coordinator", wait_s=60)
        stage.await_words("coordinator", "Resuming")
        return stage.finish(SITES, SITES)

    return scenario


def lossy(stage):
    """5% of all packets are lost. In mid-upload d's link is cut for 40 s, and e's for good."""
    with LossyNetwork(["coordinator", *SITES], loss=0.05) as network:
        stage.prefix = network.on
        stage.start_all(wait_s=90, d=("SIGSTOP", "upload"), e=("SIGSTOP", "upload"))
        for name in "de":
            stage.await_words(name, "Struck")
            network.cut.add(name)
            stage.processes[name].send_signal(signal.SIGCONT)
        time.sleep(40)
        network.cut.remove("d")
        counted = stage.finish(WITHOUT_E, WITHOUT_E)
        print(f"  The router passed {network.passed:,} packets and lost {network.lost:,}.")
        return counted


SCENARIOS = {
    "killed-ready": killed("1/ready", WITHOUT_E),
    "killed-task": killed("1/task", WITHOUT_E),
    "killed-upload": killed("upload", WITHOUT_E),
    "killed-view": killed("1/view", SITES),
    "killed-unmask": killed("1/unmask", SITES),
    "killed-evaluation": killed("2/task", SITES),
    "killed-result": killed("2/result", SITES),
    "frozen": frozen,
    "thawed": thawed,
    "restarted": restarted,
    "coordinator-killed-task": coordinator_killed("1/task"),
    "coordinator-killed-unmask": coordinator_killed("1/unmask"),
    "lossy": lossy,
}

root = Path(tempfile.mkdtemp())
os.environ["FEDFIRE_CACHE"] = str(root / "cache")
write_scenes(scenes := root / "scenes", 8)
tiny = write_tiny_dinov2(root / "backbone")
for title in sys.argv[1:] or SCENARIOS:
    real = title == "lossy"
    stage = Stage(root / title, None if real else tiny, "10.77.0.1" if real else "127.0.0.1")
    began = time.monotonic()
    try:
        sites = SCENARIOS[title](stage)
    except BaseException:
        print(f"{title} FAILED. Its folders are in {root / title}.")
        raise
    finally:
        for process in stage.processes.values():
            process.kill()
            process.wait()
    print(
        f"{title}: the model of {', '.join(sites)}, in {time.monotonic() - began:.0f} s", flush=True
    )
shutil.rmtree(root)
