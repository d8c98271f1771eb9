"""Invitations, requests, rosters, tickets and settings, with no network."""

import json
import shutil

import pytest

from fedfire.consortium import dealer, enrolment, rosters
from fedfire.consortium.coordinator_service import abandon, open_coordinator
from fedfire.consortium.member_folder import MemberFolder, enrol
from fedfire.consortium.next_run import new_run, resumed_run
from fedfire.consortium.settings import coordinator_settings, site_settings
from fedfire.consortium.site_service import take_part
from fedfire.errors import FedfireError, ModelError, RunError, UsageError
from fedfire.federation.coordinator.spool import Spool
from fedfire.privacy.roster import COORDINATOR, Roster
from fedfire.storage.records import load_record
from fedfire.web.address import Address
from tests.support.deployment import Deployment, append
from tests.support.parties import keys_of
from tests.support.runs import run_cli


@pytest.fixture(scope="module")
def founded(tmp_path_factory, backbone):
    return Deployment(tmp_path_factory.mktemp("founded"), list("abcd"), backbone=backbone)


@pytest.fixture
def deployment(founded, tmp_path):
    """A copy, since keys are slow to make."""
    copy = object.__new__(Deployment)
    folder = shutil.copytree(founded.folder, tmp_path / "copy")
    vars(copy).update(
        vars(founded),
        folder=folder,
        party_folder=type(founded.party_folder)(folder / "coordinator"),
    )
    return copy


def site_fault(deployment, name="a"):
    with pytest.raises(FedfireError) as raised:
        next(take_part(deployment.folder / name, [], {}, False))
    return str(raised.value)


def test_changing_one_site_leaves_the_others_keys_alone(deployment):
    before, own = deployment.roster, (deployment.folder / "a/keys").read_bytes()
    append(deployment.folder / "b/ledger.sqlite", "kept")
    (deployment.folder / "b/keys").unlink()
    request = enrol(
        deployment.folder / "b", deployment.party_folder.invitation_file, "b", False, False
    )
    with pytest.raises(UsageError, match="add --remove 'b'"):
        deployment.redraw([request])
    deployment.redraw([request, deployment.enrol("e")], remove=["B", "d"])
    told = rosters.describe(deployment.roster, before)
    assert {"Joined: e.", "Left: d.", "New keys: b."} <= set(told)
    assert (deployment.folder / "a/keys").read_bytes() == own
    assert (deployment.folder / "b/ledger.sqlite").read_text() == "kept"
    assert deployment.roster.fingerprint != before.fingerprint


def test_the_same_requests_again_change_nothing(deployment):
    before = deployment.roster.digest
    deployment.redraw(list(deployment.folder.glob("*/*.request.json")))
    assert deployment.roster.digest == before
    assert (
        rosters.update_roster(deployment.party_folder, [], [], None, None, renew=True).digest
        != before
    )


def test_a_new_roster_is_not_weaker_unasked(deployment):
    before = deployment.roster
    with pytest.raises(UsageError, match="Lower --quorum or --colluders"):
        deployment.redraw(remove=["c", "d"])
    deployment.redraw(remove=["c", "d"], quorum=2, colluders=0)
    told = " ".join(rosters.describe(deployment.roster, before))
    assert "WEAKER" in told
    assert "each can work out the other's update" in told


def forged(deployment, terms=None, coordinator=None, **sites):
    roster = deployment.roster
    keys = {site.name: site.keys for site in roster.sites} | sites
    return Roster.draw_up(
        roster.terms.model_copy(update=terms or {}),
        coordinator or roster.keys_of(COORDINATOR),
        {name: own for name, own in keys.items() if own},
    )


def test_a_swapped_roster(deployment):
    party_folder, other = MemberFolder(deployment.folder / "a"), deployment.roster.sites[3].keys
    for roster, fault in [
        (forged(deployment, a=other, d=None), "holds other keys"),
        (forged(deployment, a=None), "leaves out a"),
        (forged(deployment, coordinator=other, d=None), "another consortium"),
        (forged(deployment, {"scheme": "plain"}), "its scheme is plain"),
        (forged(deployment, {"quorum": 1}), "lets one site make up a sum"),
        (forged(deployment, d=None, **{"d\nFingerprint: 0": other}), "not plain text"),
        (
            forged(
                deployment,
                {"rsa_bits": 1024, "insecure_paper_parameters": True},
                d=keys_of(1).public,
            ),
            "keys that can be broken",
        ),
    ]:
        with pytest.raises(RunError, match=fault):
            party_folder.accept(roster, roster.fingerprint)
    plausible = forged(deployment, d=None, impostor=other)
    with pytest.raises(RunError, match="fingerprint is not the one"):
        party_folder.accept(plausible, deployment.roster.fingerprint)
    assert party_folder.parties()[0].roster.digest == deployment.roster.digest
    next((party_folder.path / "rosters").iterdir()).write_bytes(plausible.content)
    assert "is not the roster that was accepted" in site_fault(deployment)


def test_a_roster_survives_mail_and_a_fingerprint_any_spelling(deployment):
    file = deployment.folder / "mailed.json"
    file.write_bytes(b"\xef\xbb\xbf" + deployment.roster.content.replace(b"\n", b"\r\n") + b"\r\n")
    spelt = deployment.roster.fingerprint.upper().replace(" ", "-")
    done = run_cli("consortium", "roster", deployment.folder / "a", file, "--fingerprint", spelt)
    assert f"Fingerprint: {deployment.roster.fingerprint}\nThis roster is accepted." in done.stdout


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"consortium": "00" * 32}, "answers another invitation"),
        ({"name": "../x"}, "not a valid name for a site"),
        ({"link_key": "02" + "ff" * 32}, "link_key"),
        ({"version": 2}, "later fedfire"),
        ({"name": "twin"}, "two parties have one key"),
    ],
)
def test_a_bad_request(deployment, change, fault):
    file = deployment.folder / "a" / "a.request.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(FedfireError, match=fault):
        deployment.redraw([file])


@pytest.mark.parametrize("authority", ["", "not a certificate"])
def test_an_invitation_must_name_its_own_authority(deployment, authority):
    file = deployment.party_folder.invitation_file
    file.write_text(json.dumps(json.loads(file.read_text()) | {"authority": authority}))
    with pytest.raises(ModelError, match="not a certificate"):
        load_record(enrolment.Invitation, file, "", enrolment.MAX_BYTES)


def test_keys_are_never_overwritten_and_lost_records_are_noticed(deployment):
    with pytest.raises(UsageError, match="keys already"):
        deployment.enrol("a")
    (deployment.folder / "a" / "ledger.sqlite").unlink()
    (deployment.folder / "b" / "journal.sqlite").unlink()
    assert "Restore it" in site_fault(deployment, "a")
    (deployment.folder / "a" / "keys").unlink()
    with pytest.raises(UsageError, match=r"ledger\.sqlite is missing"):
        deployment.enrol("a")
    assert "Do not restore it" in site_fault(deployment, "b")
    assert "is a coordinator's folder" in site_fault(deployment, "coordinator")


def test_a_site_that_enrols_again_is_told_that_its_rules_are_kept(deployment):
    site = MemberFolder(deployment.folder / "a")
    site.keys_file.unlink()
    rules = site.settings_file.read_text()
    done = run_cli("consortium", "enrol", site.path, site.invitation_file, "--allow-fedavg")
    assert "lists fedavg under recipes" in done.stdout
    assert site.settings_file.read_text() == rules


def test_a_sum_under_way_holds_the_roster_until_it_is_abandoned(deployment):
    party_folder, roster = deployment.party_folder, deployment.roster
    planned = new_run(
        party_folder.runs, roster, *coordinator_settings(party_folder.settings_file, {}), False
    )
    run = party_folder.runs.begin(planned.settings, roster, planned.checkpoint)
    Spool(run.spool, 1).decide("cohort", [1, 2, 3])
    with pytest.raises(RunError, match="would make useless"):
        deployment.redraw(remove=["d"])
    with (
        open_coordinator(party_folder.path, {"epsilon": 4}) as service,
        pytest.raises(UsageError, match="other settings"),
    ):
        service.run(fresh=False)
    abandon(party_folder.path)
    assert party_folder.runs.next_offset(roster) == 1
    deployment.redraw(remove=["d"])
    assert party_folder.runs.next_offset(deployment.roster) == 0


def test_a_fedavg_run_with_a_damaged_checkpoint_can_be_abandoned(deployment):
    party_folder, roster = deployment.party_folder, deployment.roster
    flags = {"recipe": "fedavg", "network": "test_efficientnet", "pretrained": False}
    party_folder.settings_file.write_text('address = "127.0.0.1:9"')
    planned = new_run(
        party_folder.runs, roster, *coordinator_settings(party_folder.settings_file, flags), False
    )
    run = party_folder.runs.begin(planned.settings, roster, planned.checkpoint)
    run.folder.checkpoint.write_bytes(b"torn")
    abandon(party_folder.path)
    assert not party_folder.runs.unfinished()


def test_a_fingerprint_that_is_cut_short_is_told_from_a_wrong_one(deployment):
    site, roster = MemberFolder(deployment.folder / "a"), deployment.roster
    with pytest.raises(RunError, match=r"you gave 8\. Type all ten groups"):
        site.accept(roster, roster.fingerprint[:9])
    with pytest.raises(RunError, match="different rosters"):
        site.accept(roster, "0" * 40)


def test_a_run_that_goes_on_under_a_larger_roster_invites_its_quorum(deployment):
    party_folder, roster = deployment.party_folder, deployment.roster
    planned = new_run(
        party_folder.runs, roster, *coordinator_settings(party_folder.settings_file, {}), False
    )
    run = party_folder.runs.begin(
        planned.settings.model_copy(update={"sites_per_round": 3}), roster, planned.checkpoint
    )
    deployment.redraw([deployment.enrol("e")])
    assert resumed_run(run, deployment.roster, {}).checkpoint.history.sites_per_round == 4


def test_a_waiting_site_obeys_a_change_of_its_settings(deployment, scenes, monkeypatch):
    file = deployment.folder / "a" / "site.toml"
    monkeypatch.setattr("time.sleep", lambda _: append(file, "max_rounds = 0\n"))
    with pytest.raises(UsageError, match="max_rounds cannot be 0"):
        next(take_part(file.parent, [scenes / "town"], {}, forever=True))


def test_the_dealer_never_deals_a_round_twice_and_a_new_roster_voids_tickets(tmp_path):
    deployment = Deployment(tmp_path, ["a", "b", "c"], "threshold")
    folder = tmp_path / "dealer"
    assert [dealer.deal(folder, 2)[1] for _ in range(2)] == [range(1, 4), range(4, 7)]
    assert sorted(dealer.tickets_in(folder, deployment.roster)) == [1, 2, 3, 4, 5, 6]
    deployment.redraw(quorum=2)
    assert dealer.tickets_in(folder, deployment.roster) == {}
    assert dealer.deal(folder, 2)[1] == range(1, 4)
    with pytest.raises(UsageError, match="site's folder"):
        dealer.deal(tmp_path / "a", 2)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("min_picture = 3", "Did you mean min_pictures"),
        ("recipes = 'anything'", "recipes cannot be 'anything'"),
        ("wait = 0", "greater than or equal to 10"),
    ],
)
def test_a_bad_setting(tmp_path, line, fault):
    (tmp_path / "site.toml").write_text(f"address = 'localhost:1'\n{line}")
    with pytest.raises(UsageError, match=fault):
        site_settings(tmp_path / "site.toml", {})


def test_settings_as_people_type_them(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text("Address = 'HTTPS://Fire.Example.org:8443/'\nRecipes = 'Solve, fedavg'")
    settings = site_settings(file, {})
    assert (str(settings.address), settings.recipes) == (
        "fire.example.org:8443",
        {"solve", "fedavg"},
    )
    file.write_text("address = '[::1]:8443'\nclasses = 'Neutral, fire'\nlisten = '::'\nROUNDS = 3")
    own, training = coordinator_settings(file, {"rounds": 4})
    assert (own.classes, own.listening, training) == (
        ("fire", "neutral"),
        Address("::", 8443),
        {"rounds": 4},
    )
    append(file, "\nscheme = 'plain'")
    with pytest.raises(UsageError, match="has no setting 'scheme'"):
        coordinator_settings(file, {})


@pytest.mark.parametrize("text", ["host", "host:0", "host:99999", "a b:1", 'a":1', "host:1/x", ""])
def test_a_bad_address(text):
    with pytest.raises(UsageError, match="is not an address"):
        Address.parse(text)
