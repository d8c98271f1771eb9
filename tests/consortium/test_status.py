"""`fedfire status`, the roster over the link, and what a site is told before it sends."""

import json
import shutil

import pytest

from fedfire.consortium import roster_offer, rosters
from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.site_service import take_part
from fedfire.data.scenes import SITES
from fedfire.errors import DataError
from tests.support.deployment import Deployment, append
from tests.support.runs import run_cli
from tests.support.services import eventually


def status(*arguments):
    done = run_cli("status", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found | {site["name"]: site for site in found["sites"]}


def test_who_is_ready_is_known_without_a_run(tmp_path, scenes, backbone):
    deployment = Deployment(tmp_path, ["a", "b", "c"], backbone=backbone, site="")
    append(tmp_path / "a" / "site.toml", "min_pictures = 8\nmin_per_class = 1\n")
    started = [deployment.start(name, data=scenes / SITES[0]) for name in "ab"]
    try:
        eventually(lambda: "keep trying" in deployment.output("b").read_text())
        before_it_dials = deployment.output("b").read_text().partition("Cannot reach")[0]
        assert "and min_pictures is 100" in before_it_dials
        hub = deployment.party_folder.path
        found = eventually(lambda: (s := status(hub, "--wait", 8))["a"]["ready"] and s)
    finally:
        for process in started:
            process.kill()
    assert (found["b"]["accepted"], found["b"]["ready"]) == (True, False)
    assert (found["c"]["accepted"], found["c"]["connected"]) == (None, False)
    assert (found["can_start"], deployment.party_folder.runs.newest_first()) == (False, [])
    at_site = status(tmp_path / "b")
    assert (at_site["b"]["ready"], at_site["can_start"]) == (False, None)
    assert "min_pictures" in " ".join(at_site["notes"])
    assert status(tmp_path / "c", scenes)["c"]["ready"]


def test_a_roster_comes_over_the_link_and_is_accepted_only_by_its_fingerprint(tmp_path, backbone):
    deployment = Deployment(tmp_path, ["a", "b"], backbone=backbone)
    request, site = deployment.enrol("c"), tmp_path / "c"
    assert "open its port" in run_cli("consortium", "roster", site).stderr
    roster = rosters.update_roster(deployment.party_folder, [request], [], None, None)
    coordinator = deployment.start("coordinator")
    try:
        eventually(lambda: "Listening" in deployment.output("coordinator").read_text())
        assert roster.fingerprint in run_cli("consortium", "roster", site).stdout
        assert status(tmp_path / "a")["a"]["accepted"] is False
        assert "The coordinator is running." in status(deployment.party_folder.path)["notes"]
    finally:
        coordinator.kill()
    assert status(site)["c"]["accepted"] is False
    assert run_cli("consortium", "roster", site, "--fingerprint", "0" * 40).returncode == 1
    accepted = run_cli("consortium", "roster", site, "--fingerprint", roster.fingerprint)
    assert "This roster is accepted." in accepted.stdout


def test_a_roster_that_was_fetched_long_ago_does_not_stand_in_for_the_new_one(
    tmp_path, monkeypatch
):
    deployment = Deployment(tmp_path, ["a", "b"])
    served = deployment.party_folder.roster_file
    monkeypatch.setattr(roster_offer, "ask_coordinator", lambda *_: served.read_bytes())
    site = MemberFolder(tmp_path / "a")
    roster_offer.fetch_roster(site)  # As `fedfire status` does.
    renewed = rosters.update_roster(deployment.party_folder, [], [], None, None, renew=True)
    assert roster_offer.roster_to_review(site, is_accepting=True).digest == renewed.digest

    site.keys_file.unlink()
    deployment.enrol("a")
    assert roster_offer.stored_offer(MemberFolder(site.path)) is None


@pytest.fixture
def after_a_run(tmp_path, scenes, backbone):
    deployment = Deployment(tmp_path, ["a", "b"], backbone=backbone)
    for name, source in zip("ab", SITES, strict=False):
        shutil.copytree(scenes / source, deployment.data(name))
    assert deployment.run("ab")["coordinator"].rounds[0].ok
    return deployment


def test_labels_that_contradict_the_ledger_stop_the_site(after_a_run, tmp_path):
    data = after_a_run.data("a")
    for old, new in (("fire", "x"), ("neutral", "fire"), ("x", "neutral")):
        (data / old).rename(data / new)
    with pytest.raises(DataError, match=r"already sent 28 pictures under the opposite label.*jpg"):
        list(take_part(tmp_path / "a", [data], {}, False))
    assert (tmp_path / "a" / "doubtful-labels.jpg").exists()
    assert "ended without a model" in str(after_a_run.run("ab", trust_labels=True)["a"])
    assert "ended without a model" in str(after_a_run.run("ab")["a"]), "it is not asked again"


def test_a_site_that_lost_its_folder_does_not_send_its_pictures_again(
    after_a_run, tmp_path, scenes, caplog
):
    shutil.rmtree(tmp_path / "a")
    after_a_run.redraw([after_a_run.enrol("a")], remove=["a"])
    assert "have sent pictures before: a" in caplog.text
    after_a_run.give("b", sorted((scenes / SITES[2]).rglob("*.jpg")))
    ends = after_a_run.run("ab")
    assert "its ledger lacks what it sent before" in str(ends["coordinator"])
    assert "lost_ledger = true" in str(ends["a"])
    append(tmp_path / "a" / "site.toml", "lost_ledger = true\n")
    assert after_a_run.run("ab")["coordinator"].rounds[0].sites == ("a", "b")
