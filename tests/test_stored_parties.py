"""What a released consortium or watch stored must open in every later fedfire."""

import shutil
from pathlib import Path

import pytest

from fedfire.consortium import dealing, papers
from fedfire.consortium.coordinator_home import CoordinatorHome
from fedfire.consortium.home_scores import HomeScores
from fedfire.consortium.member_home import MemberHome
from fedfire.consortium.planning import plan_anew
from fedfire.consortium.settings import coordinator_settings, site_settings
from fedfire.detector.model import Model
from fedfire.network import credentials
from fedfire.watch import calibration
from fedfire.watch.store import Store


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "parties-v1", tmp_path / "v1")


def test_the_coordinator_goes_on_from_its_sums_round_and_tickets(stored, backbone):
    home = CoordinatorHome(stored / "coordinator")
    roster = home.party().roster
    settings = coordinator_settings(home.settings_file, {"backbone": backbone})
    planned = plan_anew(home.runs, roster, *settings, fresh=False)
    solved = planned.recipe.model(planned.checkpoint.state).tensors["picture_head"]
    assert solved == pytest.approx(Model.load(home.model).tensors["picture_head"], abs=1e-5)
    assert home.runs.next_offset(roster) == 2
    assert sorted(dealing.tickets_in(home.path, roster)) == [1, 2, 3, 4]
    assert home.authority().public_pem == home.invitation.authority


def test_a_site_keeps_its_place_and_the_dealer_its_count(stored):
    home = MemberHome(stored / "a")
    (party,) = home.parties()
    request = papers.read(home.path / "a.request.json", papers.Request, "")
    derived = credentials.as_hex(credentials.link_key(party.keys).public_key())
    assert derived == request.link_key == party.roster.sites[0].link_key
    assert site_settings(home.settings_file, {}).min_pictures == 8
    assert papers.read(home.scores, HomeScores, "").alone is not None
    assert dealing.deal(stored / "dealer", 1)[1].start == 5


def test_a_watch_still_owes_its_alarm_and_has_its_calibration(stored):
    store = Store(stored / "watch", 10**8)
    ((destination, event),) = store.owed()
    assert (destination, event.sentence(), store.left_open()) == ("log", "yard: SMOKE.", [event])
    assert calibration.load(stored / "watch").cameras["yard"].sensitivity == -1
