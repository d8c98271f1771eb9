"""A restored site, dealer or coordinator must not be able to say anything a second time."""

import re
import shutil

import pytest

from fedfire.appliance import folder_copy
from fedfire.appliance.backup import back_up
from fedfire.appliance.restore import restore_backup
from fedfire.consortium import dealer, rosters
from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.coordinator_service import open_coordinator
from fedfire.consortium.member_folder import MemberFolder, enrol
from fedfire.consortium.site_service import take_part
from fedfire.errors import RunError, UsageError
from fedfire.federation.coordinator.spool import Spool
from fedfire.federation.site.ledger import Ledger
from tests.support.backups import content_of, copy_of, round_trip
from tests.support.deployment import Deployment


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(folder_copy, "_QUIET_S", 0)


@pytest.fixture
def stored(tmp_path):
    return copy_of("parties-v1", tmp_path / "v1")


def test_a_restored_site_answers_under_no_old_roster_and_waits_for_its_operator(stored):
    (stored / "a/replies").mkdir()
    (stored / "a/replies/3.0.key.secret").write_text("a round key")
    old_roster, before = MemberFolder(stored / "a").parties()[0].roster, content_of(stored / "a")
    site = round_trip(stored / "a")
    after = content_of(site)
    assert before.keys() - after.keys() == {"keys", "journal.sqlite", "replies/3.0.key.secret"}
    with pytest.raises(UsageError, match=r"holds no keys.*restored\.txt"):
        next(take_part(site, [], {}, False))
    enrol(site, site / "invitation.json", "a", False)
    with pytest.raises(RunError, match="holds other keys"):
        MemberFolder(site).accept(old_roster, old_roster.fingerprint)
    with pytest.raises(UsageError, match="could enter a second sum"):
        next(take_part(site, [], {}, True))
    assert content_of(site)["ledger.sqlite"] == before["ledger.sqlite"]


def test_a_second_backup_keeps_the_date_of_the_first(stored):
    (stored / "a/restored.txt").write_text("From long ago.")
    assert (round_trip(stored / "a") / "restored.txt").read_text() == "From long ago."


def test_a_site_inside_a_state_folder_is_no_exception(stored):
    (stored / "a").rename(stored / "watch/bank")
    names = {path.name for path in (round_trip(stored / "watch") / "bank").iterdir()}
    assert names & {"keys", "journal.sqlite", "ledger.sqlite", "restored.txt"} == {
        "ledger.sqlite",
        "restored.txt",
    }


def test_a_restored_dealer_cannot_deal(stored):
    with pytest.raises(UsageError, match="holds no keys"):
        dealer.deal(round_trip(stored / "dealer"), 1)


def test_a_restored_coordinator_uses_no_round_ticket_or_upload_again(stored):
    before = CoordinatorFolder(stored / "coordinator")
    Spool(before.runs.latest_finished().spool, 3).put("task", 1, b"an upload")
    hub = CoordinatorFolder(round_trip(before.path))
    assert not hub.runs.latest_finished().spool.exists()
    with pytest.raises(UsageError, match="round or a ticket twice"), open_coordinator(hub.path, {}):
        pass
    roster = rosters.update_roster(hub, [], [], None, None)
    assert roster.sum_id(1) != before.party().roster.sum_id(1)
    assert dealer.tickets_in(hub.path, roster) == {}
    with open_coordinator(hub.path, {}):
        assert hub.runs.sums() == before.runs.sums() != {}


def test_a_consortium_goes_on_from_its_backups_and_sends_no_picture_twice(
    tmp_path, scenes, backbone
):
    deployment = Deployment(tmp_path, ["a", "b"], backbone=backbone)
    sources = sorted(path for path in scenes.iterdir() if path.is_dir())
    for name, source in zip("ab", sources, strict=False):
        deployment.give(name, source.rglob("*.jpg"))
    assert deployment.run("ab")["coordinator"].rounds[0].ok
    for folder in (tmp_path / "a", deployment.party_folder.path):
        back_up(folder, file := folder.with_suffix(".zip"))
        shutil.rmtree(folder)
        restore_backup(file, folder)
    request = enrol(tmp_path / "a", tmp_path / "a/invitation.json", "a", False)
    deployment.redraw([request], remove=["a"])
    (tmp_path / "a/restored.txt").unlink()
    for name, source in zip("ab", sources[2:], strict=True):
        deployment.give(name, source.rglob("*.jpg"))
    assert deployment.run("ab")["coordinator"].rounds[0].sites == ("a", "b")
    assert len(deployment.party_folder.runs.latest_with_sums().sum_ids()) == 2
    sent = re.findall(r"its update from (\d+) pictures", (tmp_path / "a/sent.log").read_text())
    assert len(sent) == 2
    assert sum(map(int, sent)) == len(Ledger(tmp_path / "a/ledger.sqlite").sent("train"))
