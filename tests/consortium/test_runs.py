"""Whole runs over the real gateway and SuperLink."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from fedfire.consortium import dealer
from fedfire.consortium.site_session import SiteSession
from fedfire.data.scenes import SITES
from fedfire.errors import RunError
from fedfire.model.model_file import BackboneId, Model
from fedfire.recipes.fedavg.entry import FedavgEntry
from tests.support.deployment import Deployment
from tests.support.runs import TINY_FEDAVG, assert_same_heads, model_digest


def test_month_after_month(tmp_path, scenes, backbone, train):
    """New pictures each time; a site joins, one leaves, one is short, and once too many are."""
    deployment = Deployment(tmp_path, ["a", "b", "c"], backbone=backbone)
    files = sorted(scenes.rglob("*.*"), key=lambda file: (file.name, file))

    def give(**amounts):
        for name, amount in amounts.items():
            deployment.give(name, [files.pop() for _ in range(amount)])

    def run(*sites):
        ends = deployment.run(sites)
        assert not [end for end in ends.values() if isinstance(end, Exception)]
        assert {model_digest(tmp_path / name) for name in ends} == {
            model_digest(ends["coordinator"].model)
        }
        return ends["coordinator"].rounds[0]

    give(a=16, b=16, c=16)
    assert run("a", "b", "c").sites == ("a", "b", "c")
    first = model_digest(deployment.party_folder.model)

    give(a=16, b=2)
    ends = deployment.run(["a", "b", "c"])
    assert all(isinstance(end, RunError) for end in ends.values())
    assert "b (too few new pictures), c (too few new pictures)" in str(ends["coordinator"])
    assert model_digest(deployment.party_folder.model) == model_digest(tmp_path / "a") == first

    deployment.redraw([deployment.enrol("d")])
    give(c=16, d=16)
    second = run("a", "b", "c", "d")
    assert (second.sites, second.absent) == (("a", "c", "d"), {"b": "too few new pictures"})

    deployment.redraw(remove=["a"])
    give(b=14, c=16, d=16)
    assert run("b", "c", "d").sites == ("b", "c", "d")
    assert_same_heads(
        deployment.party_folder.model, train(tmp_path / "pictures", tmp_path / "once").model
    )
    assert [run.folder.path.name for run in deployment.party_folder.runs.newest_first()] == [
        "3",
        "2",
        "1",
    ]
    assert (
        "Round 1: sent the refusal 'too few new pictures'" in (tmp_path / "b/sent.log").read_text()
    )


def test_fedavg_under_threshold_with_a_site_whose_policy_forbids_it(
    tmp_path, scenes, train, monkeypatch
):
    one_at_a_time, reply_to = threading.Lock(), SiteSession.reply_to

    def in_turn(self, request):  # PyTorch's random state is the whole process's.
        with one_at_a_time:
            return reply_to(self, request)

    monkeypatch.setattr(SiteSession, "reply_to", in_turn)
    scratch = [BackboneId(name=TINY_FEDAVG["network"], sha256=None)]  # It needs no download.
    monkeypatch.setattr(FedavgEntry, "allowed_backbones", lambda *_: scratch)
    *willing, unwilling = SITES[:3]
    deployment = Deployment(tmp_path, SITES[:3], "threshold", quorum=2)
    for name in SITES[:3]:
        shutil.copytree(scenes / name, deployment.data(name))
        limit = "max_batch_size = 4" * (name == unwilling)
        deployment.allow(name, ["fedavg"], f"networks = 'test_efficientnet'\nthreads = 1\n{limit}")
    settings = {**TINY_FEDAVG, "rounds": 2}
    flags = {k: v for k, v in settings.items() if k not in ("threads", "backbone")}
    assert "no tickets for 3 rounds" in str(deployment.run([], **flags)["coordinator"])
    shutil.copy(dealer.deal(tmp_path / "dealer", 3)[0], deployment.party_folder.path)

    ends = deployment.run(SITES[:3], **flags, max_pictures=64)
    alike = train([scenes / name for name in willing], tmp_path / "alike", **settings)
    assert {model_digest(tmp_path / name) for name in willing} == {model_digest(alike.model)}
    assert ends["coordinator"].rounds[1].absent == {unwilling: "outside the site's policy"}
    assert "max_batch_size is 4" in str(ends[unwilling])
    assert not (tmp_path / unwilling / "model.safetensors").exists()
    assert "update" not in (tmp_path / unwilling / "sent.log").read_text()


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_party_is_one_process_with_at_most_one_port_and_ends_quietly(
    tmp_path, scenes, backbone, how
):
    deployment = Deployment(tmp_path, ["a", "b"], backbone=backbone)
    started = [deployment.start("coordinator")]
    if how == signal.SIGINT:
        started.append(deployment.start("a", data=scenes / SITES[0]))
    awaited = "Connected: a. Missing: b" if how == signal.SIGINT else "Listening"
    try:
        while awaited not in deployment.output("coordinator").read_text():
            assert all(process.poll() is None for process in started)
            time.sleep(0.1)
        processes = [psutil.Process(process.pid) for process in started]
        assert not [child for process in processes for child in process.children()]
        listening = [
            connection.laddr.ip
            for process in processes
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        assert listening == ["127.0.0.1"]
    finally:
        for process in started:
            process.send_signal(how)
    assert {process.wait(60) for process in started} == {130 if how == signal.SIGINT else -9}
    assert "Traceback" not in "".join(file.read_text() for file in tmp_path.glob("*.txt"))


@pytest.mark.skipif(os.name != "posix", reason="it is a shell script")
def test_the_walk_through(tmp_path, real_backbone):
    script = Path(__file__).parents[2] / "examples" / "consortium.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", script, tmp_path],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert len({model_digest(tmp_path / name) for name in ("coordinator", *SITES[:3])}) == 1
    assert Model.load(tmp_path / "town").card.training["starter"]
    assert "trained alone" in done.stdout
    assert "Round 1: sent its update from" in (tmp_path / "town" / "sent.log").read_text()
    assert "Who took part" in (tmp_path / "coordinator/runs/1/report.html").read_text()
    secret = [f for f in tmp_path.rglob("*") if f.name == "keys" or f.suffix in (".pem", ".sqlite")]
    assert len(secret) >= 12
    assert {file.stat().st_mode & 0o777 for file in secret} == {0o600}
