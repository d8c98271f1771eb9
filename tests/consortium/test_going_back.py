"""Held models, `undo` and withdrawals, over the real link."""

import json
import shutil
import weakref

import numpy as np
import pytest
from safetensors.numpy import load_file

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.coordinator_service import CoordinatorService, abandon
from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.withdrawal_request import prepare_withdrawal, write_withdrawal
from fedfire.consortium.withdrawal_subtraction import subtract_site
from fedfire.data.scenes import write_scenes
from fedfire.errors import RunError, UsageError
from fedfire.federation.checkpoint import Checkpoint
from fedfire.federation.coordinator.coordinator import Coordinator
from fedfire.recipes.solve.recipe import Solve
from fedfire.runs import review
from tests.support.deployment import Deployment
from tests.support.runs import assert_same_heads, model_digest, run_cli

SITES = ("a", "b", "c", "d", "e")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    write_scenes(folder := tmp_path_factory.mktemp("many"), 40, seed=1)
    return sorted(folder.rglob("*.jpg"), key=lambda file: (file.name, file))


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory, files, backbone):
    folder, left = tmp_path_factory.mktemp("consortium"), list(files)
    deployment = Deployment(folder, SITES, backbone=backbone, quorum=3, colluders=0)
    for _ in range(2):
        for name in SITES:
            deployment.give(name, [left.pop() for _ in range(36)])
        ends = deployment.run(SITES)
        assert not [end for end in ends.values() if isinstance(end, Exception) or end.held]
    return deployment, left


@pytest.fixture
def deployment(two_runs, tmp_path):
    return two_runs[0].copied_to(tmp_path / "copy")


def cli(*arguments, status=0):
    done = run_cli(*arguments)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_a_withdrawal_leaves_the_heads_of_those_that_never_had_the_pictures(
    deployment, train, tmp_path
):
    hub, site = deployment.party_folder.path, deployment.folder / "a"
    assert "SHOWS THE COORDINATOR" in cli("consortium", "withdraw", site, status=2)
    assert not list(site.glob("*.withdrawal"))
    cli("consortium", "withdraw", site, "--yes")
    for _ in range(2):  # The second time changes nothing.
        cli("consortium", "withdraw", hub, site / "a.withdrawal")
    never = train([deployment.data(name) for name in SITES[1:]], tmp_path / "never")
    assert_same_heads(hub, never.model)

    first = Checkpoint.load(hub / "runs/1/checkpoint.safetensors").state
    sum_id = min(key.partition("/")[0] for key in first)
    kept = [load_file(deployment.folder / n / f"updates/{sum_id}.safetensors") for n in SITES[1:]]
    name = "neutral/patch/gram"
    np.testing.assert_array_equal(first[f"{sum_id}/{name}"], sum(each[name] for each in kept))

    assert "a withdrew its pictures" in (hub / "runs/1/report.html").read_text()
    assert "signature" in cli("consortium", "withdraw", site, hub / "a.receipt")
    assert "not the coordinator's receipt" in cli(
        "consortium", "withdraw", deployment.folder / "b", hub / "a.receipt", status=1
    )
    assert "nothing to withdraw" in cli("consortium", "withdraw", site, "--yes", status=1)
    deployment.run(SITES, hand_out=True)
    assert_same_heads(deployment.folder / "b", never.model)
    assert "a withdrew its pictures" in cli("status", deployment.folder / "b")


def test_listing_the_sums_holds_one_checkpoint_at_a_time(deployment, monkeypatch):
    load, loaded = Checkpoint.load, []

    def load_alone(path):
        assert not [earlier for earlier in loaded if earlier()]
        loaded.append(weakref.ref(checkpoint := load(path)))
        return checkpoint

    monkeypatch.setattr(Checkpoint, "load", load_alone)
    assert len(deployment.party_folder.runs.sums()) == len(loaded) == 2


def withdraw(deployment, name, change=lambda updates: updates):
    site = MemberFolder(deployment.folder / name)
    request, _ = prepare_withdrawal(site)
    request = type(request)(request.roster, request.site, change(request.updates))
    return subtract_site(deployment.party_folder, write_withdrawal(site, request))


def test_no_withdrawal_leaves_fewer_than_a_quorum(deployment):
    withdraw(deployment, "a"), withdraw(deployment, "b")
    before = model_digest(deployment.party_folder.model)
    with pytest.raises(RunError, match=r"keep only 2 sites.*start afresh"):
        withdraw(deployment, "c")
    assert model_digest(deployment.party_folder.model) == before
    deployment.run(SITES, hand_out=True)
    with pytest.raises(RunError, match="keep only 2 sites"):  # Now the site hands nothing over.
        prepare_withdrawal(MemberFolder(deployment.folder / "d"))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda updates: {name: 9 * a for name, a in updates.items()}, "cannot be what a sent"),
        (lambda updates: dict(list(updates.items())[:8]), "lacks some of what a sent"),
        (lambda updates: {name: a[:1] for name, a in updates.items()}, "not those of an update"),
    ],
)
def test_a_false_withdrawal_changes_nothing(deployment, change, said):
    stored = sorted(deployment.party_folder.path.rglob("*.safetensors"))
    before = [file.read_bytes() for file in stored]
    with pytest.raises(RunError, match=said):
        withdraw(deployment, "a", change)
    assert [file.read_bytes() for file in stored] == before


def test_sums_of_which_the_site_kept_no_copy_need_a_fresh_start(deployment):
    shutil.rmtree(deployment.folder / "a" / "updates")
    said = cli("consortium", "withdraw", deployment.folder / "a", "--yes", status=1)
    assert "--fresh" in said


def test_undo_goes_back_at_the_coordinator_and_at_the_sites(deployment):
    hub, site = deployment.party_folder.path, deployment.folder / "a"
    first, second = (model_digest(hub / "runs" / number) for number in "12")
    cli("consortium", "undo", site)
    assert model_digest(site) == first
    assert deployment.run(SITES, hand_out=True)["a"].held, "it does not come back unseen"
    cli("accept", site)
    assert model_digest(site) == second

    assert "stay spent" in cli("consortium", "undo", hub)
    deployment.run(SITES, hand_out=True)
    assert {model_digest(deployment.folder / name) for name in ("coordinator", *SITES)} == {first}
    assert CoordinatorFolder(hub).runs.latest_with_sums().number == 1
    assert not (site / "previous.safetensors").exists(), "the dropped model is none to go back to"
    request, _ = prepare_withdrawal(MemberFolder(site))
    assert len(request.sums) == 1, "a withdrawal shows no more than it must"


@pytest.fixture
def with_swapped_labels(deployment, two_runs, monkeypatch):
    """The tiny backbone's heads are timid, so they stray less than real ones."""
    monkeypatch.setattr(review, "MAX_ADDED_ERROR", 0.005)
    left = list(two_runs[1])
    for name in SITES[:3]:
        deployment.give(name, [left.pop() for _ in range(12)])
    for number, file in enumerate(left * 4):
        swapped = "fire" if file.parent.name == "neutral" else "neutral"
        target = deployment.data("a") / "train" / swapped / f"copy-{number}.jpg"
        target.write_bytes(file.read_bytes() + bytes(number + 1))


def test_an_abandoned_sum_is_checked_too(deployment, with_swapped_labels, monkeypatch):
    def stall(self, checkpoint):
        service._send_result(self.endpoint, service.party_folder.runs.unfinished(), "failed")
        raise RunError("The evaluation stalled.")

    service = CoordinatorService(deployment.party_folder, deployment.party_folder.party(), None, {})
    monkeypatch.setattr(Coordinator, "_evaluate", stall)
    assert "stalled" in str(deployment.run(SITES, trust_labels=True)["coordinator"])
    abandon(deployment.party_folder.path)
    assert deployment.party_folder.runs.latest_with_sums().number == 2


def test_swapped_labels_are_held_and_left_out_of_later_runs(deployment, with_swapped_labels):
    hub = deployment.party_folder.path
    before, ends = model_digest(hub), deployment.run(SITES, trust_labels=True)
    assert ends["coordinator"].held
    assert "worse than the best" in str(ends["b"])
    assert {model_digest(deployment.folder / name) for name in ("coordinator", *SITES)} == {before}
    assert "held back" in (hub / "runs/3/report.html").read_text()
    assert CoordinatorFolder(hub).runs.latest_with_sums().number == 2
    assert json.loads(cli("status", hub, "--wait", 1, "--json").splitlines()[0])["held"]

    with pytest.raises(UsageError, match="Run 3 is held"):
        withdraw(deployment, "e")
    cli("accept", hub)
    assert model_digest(hub) != before
    assert CoordinatorFolder(hub).runs.latest_with_sums().number == 3


def test_an_impossible_sum_is_dropped(deployment, two_runs, monkeypatch):
    honest, left = Solve.contribute, list(two_runs[1])

    def contribute(self, work):
        return {name: a + (work.site == "a") for name, a in honest(self, work).items()}

    monkeypatch.setattr(Solve, "contribute", contribute)
    for name in SITES[:3]:
        deployment.give(name, [left.pop() for _ in range(24)])
    ends = deployment.run(SITES)
    assert "honest sites could not have made it" in str(ends["coordinator"])
    assert "faulty data" in str(ends["b"])
    assert "nothing has changed" in cli("consortium", "undo", deployment.party_folder.path)
    assert deployment.party_folder.runs.latest_with_sums().number == 2
