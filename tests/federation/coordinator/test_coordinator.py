import logging
import math
import random
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.errors import RunError
from fedfire.federation.site.journal import Journal
from fedfire.federation.task import READY, TASK
from fedfire.privacy import messages, shamir, tickets
from fedfire.privacy.noise import gaussian_sigma
from fedfire.privacy.schemes.masked import LEFT_OUT, UNMASK, VIEW
from fedfire.recipes.solve.plan import SolvePlan
from tests.support.consortium import MARKER, PLAN, Consortium, counted, pictures_of
from tests.support.parties import keys_of, party


def losing(consortium, lost):
    """Lose the replies to round 1 that `lost(site, kind)` picks. The site has done its work."""

    def deliver(index, request):
        message, replies = messages.parse(request), Consortium.deliver(consortium, index, request)
        return [] if message.round == 1 and lost(index, message.kind) else replies

    consortium.deliver = deliver


@pytest.mark.parametrize("scheme", ["plain", "threshold", "masked"])
def test_a_run_adds_up_the_sites_that_stay_and_evaluates_on_all(tmp_path, scheme):
    consortium = Consortium(tmp_path, scheme)
    losing(consortium, lambda site, kind: (site, kind) == (2, TASK))
    checkpoint = consortium.run()
    (record,) = checkpoint.history.rounds
    assert counted(checkpoint) == [1, 3, 4]
    assert (record.sites, record.absent) == (
        ("site-001", "site-003", "site-004"),
        {"site-002": "no reply"},
    )
    assert (checkpoint.history.verdict.test.pictures, checkpoint.history.verdict.test.acc) == (
        24,
        1,
    )
    assert not (consortium.home / "spool").exists()


def test_too_few_ready_sites_spend_nothing_and_are_named(tmp_path):
    consortium = Consortium(tmp_path, "masked")
    consortium.pictures |= {2: pictures_of(2, per_class=1), 4: []}
    with pytest.raises(RunError, match=r"site-002 \(too few new pictures\), site-004"):
        consortium.run()
    assert not any(messages.parse(sent).kind == TASK for sent in consortium.transcript)
    assert consortium.spent(1) == set()


@pytest.mark.parametrize(
    ("scheme", "phase"),
    [("threshold", TASK), ("masked", TASK), ("masked", VIEW), ("masked", UNMASK)],
)
def test_a_stalled_round_is_finished_not_begun_again(tmp_path, scheme, phase):
    consortium = Consortium(tmp_path, scheme)
    losing(consortium, lambda site, kind: site > 2 and kind == phase)
    with pytest.raises(RunError, match=r"stalled.*site-003 \(no reply\).*--resume"):
        consortium.run()
    del consortium.deliver
    checkpoint = consortium.run()
    assert counted(checkpoint) == [1, 2, 3, 4]
    assert [record.round for record in checkpoint.history.rounds] == [1]


def test_a_site_that_comes_back_after_the_freeze_stays_out_and_gets_its_pictures_back(tmp_path):
    consortium = Consortium(tmp_path, "masked")
    losing(consortium, lambda site, kind: (site, kind) in ((4, TASK), (3, VIEW)))
    with pytest.raises(RunError, match="stalled"):
        consortium.run()
    assert len(consortium.spent(4)) == 6
    del consortium.deliver
    assert counted(consortium.run()) == [1, 2, 3]
    assert [len(consortium.spent(site)) for site in (1, 2, 3, 4)] == [6, 6, 6, 0]


def test_a_frozen_upload_that_the_disk_lost_is_fetched_again(tmp_path):
    consortium = Consortium(tmp_path, "masked")
    losing(consortium, lambda site, kind: kind == VIEW)
    with pytest.raises(RunError):
        consortium.run()
    (consortium.home / "spool" / "round-1" / "task-2").write_bytes(b"torn")
    losing(consortium, lambda site, kind: site == 2)
    with pytest.raises(RunError, match="lost"):
        consortium.run()
    del consortium.deliver
    assert counted(consortium.run()) == [1, 2, 3, 4]


def test_under_threshold_a_lost_upload_stays_spent(tmp_path):
    consortium = Consortium(tmp_path, "threshold")
    losing(consortium, lambda site, kind: (site, kind) == (4, TASK))
    assert counted(consortium.run()) == [1, 2, 3]
    assert len(consortium.spent(4)) == 6


def test_a_run_stops_when_the_tickets_run_out(tmp_path):
    consortium = Consortium(tmp_path, "threshold")
    del consortium.tickets[2]
    with pytest.raises(RunError, match="no tickets for round 2"):
        consortium.run()


@pytest.mark.parametrize(
    ("forge", "reason"),
    [
        (lambda me, other: messages.sign(me, TASK, 2, 0, [b""]), "wrong round"),
        (lambda me, other: messages.sign(me, READY, 1, 0, []), "wrong round"),
        (lambda me, other: messages.sign(other, TASK, 1, 0, [b""]), "wrong sender"),
        (lambda me, other: messages.sign(me, TASK, 1, 0, [bytes(5 * 2**20)]), "oversize message"),
        (lambda me, other: messages.sign(me, "refused", 1, 0, ["<script>"]), "malformed message"),
    ],
)
def test_a_bad_reply_is_recorded_by_its_code(tmp_path, forge, reason):
    consortium = Consortium(tmp_path, "plain")
    forged = forge(party(consortium.roster, 1), party(consortium.roster, 2))

    def deliver(index, request):
        spoilt = index == 1 and messages.parse(request).kind == TASK
        return [forged] if spoilt else Consortium.deliver(consortium, index, request)

    consortium.deliver = deliver
    assert consortium.run().history.rounds[0].absent == {"site-001": reason}


@given(st.sampled_from(["plain", "threshold", "masked"]), st.integers(3, 6), st.integers(0, 2**32))
def test_any_mix_of_dropouts_repeats_and_late_messages_gives_one_true_sum(scheme, sites, seed):
    chance, asked, answered = random.Random(seed), {}, {}

    def deliver(index, request):
        asked.setdefault(index, []).append(request)
        replies = answered.setdefault(index, [])
        arriving = chance.sample(replies, min(len(replies), chance.randrange(2)))
        for sent in [chance.choice(asked[index]), request][chance.random() > 0.3 :]:
            if chance.random() > 0.1:
                replies += Consortium.deliver(consortium, index, sent)
                arriving += replies[-1:] * chance.choice([0, 1, 1, 1, 1, 2])
        chance.shuffle(arriving)
        return arriving

    with tempfile.TemporaryDirectory() as folder:
        consortium = Consortium(Path(folder), scheme, sites, quorum=max(3, (sites + 1) // 2 + 1))
        consortium.deliver, checkpoint = deliver, None
        for _ in range(60):
            with suppress(RunError):
                checkpoint = checkpoint or consortium.run()
        summed = counted(checkpoint)
        assert [f"site-{index:03}" for index in summed] == list(checkpoint.history.rounds[0].sites)
        assert len(summed) >= consortium.roster.terms.quorum
        assert checkpoint.state["values"][1] == 6 * len(summed)
        assert all(len(consortium.spent(index)) == 6 for index in summed)
    for replies in answered.values():
        said = {(m.round, m.kind, m.signature) for m in map(messages.parse, replies)}
        promises = [(round, kind) for round, kind, _ in said if kind not in ("refused", LEFT_OUT)]
        assert len(promises) == len(set(promises))


@pytest.mark.parametrize(("scheme", "honest"), [("masked", 3), ("threshold", 1)])
@pytest.mark.parametrize("uploaders", [4, 5])
def test_the_noise_that_arrives_in_the_sum(tmp_path, scheme, honest, uploaders):
    consortium = Consortium(tmp_path, scheme, 5, 4, PLAN.model_copy(update={"epsilon": 2.0}))
    losing(consortium, lambda site, kind: site > uploaders and kind == TASK)
    state = consortium.run().state
    expected = gaussian_sigma(2.0) * math.sqrt(uploaders / honest)
    assert state["zeros"].std() / 1000 == pytest.approx(expected, rel=0.07)  # Six standard errors.
    assert state["variance"] == pytest.approx(expected**2)


@pytest.mark.parametrize("scheme", ["plain", "threshold", "masked"])
def test_no_secret_reaches_the_wire_the_coordinators_disk_or_the_log(
    tmp_path, scheme, caplog, monkeypatch
):
    round_keys, check_value = [], tickets.check_value
    monkeypatch.setattr(
        tickets, "check_value", lambda key, *rest: round_keys.append(key) or check_value(key, *rest)
    )
    monkeypatch.setattr("shutil.rmtree", lambda *_, **__: None)  # The spool stays to be searched.
    caplog.set_level(logging.DEBUG, "fedfire")
    consortium = Consortium(tmp_path, scheme)
    consortium.run()
    files = [file.read_bytes() for file in consortium.home.rglob("*") if file.is_file()]
    seen = b"".join([*consortium.transcript, *files, caplog.text.encode()])
    secrets = [b"secret-name", *round_keys, consortium.pictures[1][0].digest]
    for keys in map(keys_of, consortium.roster.names):
        secrets += [keys.signing.private_bytes_raw(), keys.exchange.private_bytes_raw()]
        secrets.append(keys.sealing.private_numbers().p.to_bytes(64))
    assert bool(round_keys) == (scheme == "threshold")
    assert not [secret for secret in secrets if secret in seen or secret.hex().encode() in seen]
    markers = [(MARKER + index).to_bytes(8, "little") in seen for index in consortium.roster.names]
    assert markers == [scheme == "plain"] * 4


def test_a_recipe_of_many_rounds_loses_none_while_too_few_are_ready(tmp_path, monkeypatch):
    monkeypatch.setattr(SolvePlan, "one_shot", False)
    consortium = Consortium(tmp_path, "masked")
    losing(consortium, lambda site, kind: site > 2 and kind == READY)
    with pytest.raises(RunError, match="Only 2 sites can take part in round 1, and 3 are needed"):
        consortium.run()
    del consortium.deliver
    assert counted(consortium.run()) == [1, 2, 3, 4]


@pytest.mark.parametrize("new_roster", [False, True])
@pytest.mark.parametrize("journalled", [True, False])
def test_a_site_that_was_away_gets_its_pictures_back_in_the_next_run(
    tmp_path, monkeypatch, new_roster, journalled
):
    consortium = Consortium(tmp_path, "masked")

    def deliver(index, request):
        kind, round = messages.parse(request).kind, messages.parse(request).round
        if index != 4 or (kind, round) == (READY, 1):
            return Consortium.deliver(consortium, index, request)
        if kind == TASK and not consortium.spent(4):
            with monkeypatch.context() as patch, suppress(TypeError):
                if not journalled:  # It dies between its ledger and its journal.
                    patch.setattr(Journal, "commit", None)
                Consortium.deliver(consortium, index, request)
        return []

    consortium.deliver = deliver
    assert counted(consortium.run()) == [1, 2, 3]
    assert len(consortium.spent(4)) == 6
    del consortium.deliver
    consortium.pictures |= {index: pictures_of(index + 10) for index in (1, 2, 3)}
    consortium.next_run(new_roster)
    checkpoint = consortium.run()
    assert counted(checkpoint) == [1, 2, 3, 4]
    assert checkpoint.history.rounds[0].round == 1
    assert len(consortium.spent(4)) == 6


def test_a_spoilt_sum_does_not_promise_that_resuming_will_help(tmp_path, monkeypatch):
    honest = shamir.split_secret
    monkeypatch.setattr(shamir, "split_secret", lambda seed, *rest: honest(seed[::-1], *rest))
    with pytest.raises(RunError, match=r"check word.*cannot mend"):
        Consortium(tmp_path, "masked").run()
