"""What a site refuses, and that a refusal releases nothing."""

import multiprocessing
import os

import numpy as np
import pytest

from fedfire.errors import ModelError
from fedfire.federation.task import READY, REFUSED, ReadyRequest
from fedfire.model.model_file import BackboneId
from fedfire.privacy import messages, refusals
from fedfire.privacy.schemes.masked import LEFT_OUT, VIEW
from fedfire.privacy.wire import enc
from tests.support.consortium import PLAN, POLICY, Adding, Consortium

NOISY = PLAN.model_copy(update={"epsilon": 4.0})
OTHER_MODEL = {"weights": np.ones(2)}


@pytest.fixture
def consortium(tmp_path):
    return Consortium(tmp_path, "masked")


def assert_refused(consortium, request, refusal):
    """The reply is the refusal's code alone, and no picture is spent on it."""
    before = consortium.spent(1)
    with pytest.raises(refusal):
        consortium.answer(1, request)
    reply = messages.parse(consortium.site(1).reply(request))
    assert (reply.kind, reply.body) == (REFUSED, enc(refusal.code))
    assert consortium.spent(1) == before


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"scheme": "plain"}, refusals.WeakerScheme),
        ({"quorum": 2}, refusals.WeakerScheme),
        ({"cohort": (1, 2, 3, -4)}, refusals.BadCohort),
        ({"plan": PLAN.model_copy(update={"feature_id": "made up"})}, refusals.OutsidePolicy),
        (
            {"plan": PLAN.model_copy(update={"backbone": BackboneId(name="toy", sha256="1" * 64)})},
            refusals.OutsidePolicy,
        ),
    ],
)
def test_an_unsafe_task(consortium, change, refusal):
    assert_refused(consortium, consortium.task(1, **change), refusal)


@pytest.mark.parametrize(
    ("policy", "refusal"),
    [
        ({"recipes": frozenset({"fedavg"})}, refusals.OutsidePolicy),
        ({"max_rounds": 0}, refusals.OutsidePolicy),
        ({"epsilon_budget": 8.0}, refusals.OutsidePolicy),
        ({"min_pictures": 7}, refusals.TooFewPictures),
    ],
)
def test_a_task_outside_the_policy(consortium, policy, refusal):
    consortium.policy = POLICY.model_copy(update=policy)
    assert_refused(consortium, consortium.task(1), refusal)


def test_a_little_noise_does_not_buy_a_way_past_the_floors(consortium):
    consortium.policy = POLICY.model_copy(update={"max_epsilon": 3.0})
    assert_refused(consortium, consortium.task(1, plan=NOISY), refusals.OutsidePolicy)


def test_a_site_is_not_ready_for_a_round_that_it_has_served(consortium):
    consortium.answer(1, consortium.task(1))
    ready = consortium.request(1, READY, [ReadyRequest(plan=PLAN).model_dump_json(), []])
    assert_refused(consortium, ready, refusals.WrongRound)


def test_more_than_the_budget(consortium):
    consortium.policy = POLICY.model_copy(update={"epsilon_budget": 3.0})
    assert_refused(consortium, consortium.task(1, plan=NOISY), refusals.BudgetSpent)


def test_a_spent_budget_releases_noise_and_no_picture(consortium):
    consortium.policy = POLICY.model_copy(update={"epsilon_budget": 8.0})
    for round in (1, 2, 3):
        consortium.answer(1, consortium.task(1, round, plan=NOISY, job="evaluate"))
    held_out = [p.digest for p in consortium.pictures[1] if p.split != "train"]
    assert set(consortium.ledger(1).spent(held_out).values()) == {8.0}


def test_values_that_do_not_fit_spend_no_picture(consortium, monkeypatch):
    monkeypatch.setattr(Adding, "contribute", lambda self, work: {})
    assert messages.parse(consortium.site(1).reply(consortium.task(1))).kind == REFUSED
    assert consortium.spent(1) == set()


def test_another_sites_ticket(tmp_path):
    consortium = Consortium(tmp_path, "threshold")
    assert_refused(
        consortium, consortium.task(1, ticket=consortium.tickets[1][2]), refusals.ForgedTicket
    )


def test_a_repeated_task_gets_the_same_bytes_and_the_same_noise(consortium):
    first, second = (consortium.answer(1, consortium.task(1, plan=NOISY)) for _ in range(2))
    assert first == second


def test_a_second_task_or_a_lower_round_after_a_restart(consortium):
    consortium.answer(1, consortium.task(1, 2))
    assert_refused(consortium, consortium.task(1, 2, arrays=OTHER_MODEL), refusals.SecondRequest)
    assert_refused(consortium, consortium.task(1, 2, cohort=(1, 2, 3)), refusals.SecondRequest)
    assert_refused(consortium, consortium.task(1, 1), refusals.WrongRound)


def test_a_second_view_after_a_restart(consortium):
    view = consortium.request(1, VIEW, [[1, 2, 3]])
    assert_refused(consortium, view, refusals.WrongRound)
    consortium.answer(1, consortium.task(1))
    assert consortium.answer(1, view) == consortium.answer(1, view)
    assert_refused(consortium, consortium.request(1, VIEW, [[1, 2, 4]]), refusals.SecondRequest)
    assert_refused(consortium, consortium.request(1, "../keys", []), refusals.Malformed)


@pytest.mark.parametrize("scheme", ["masked", "threshold"])
def test_the_coordinators_word_alone_frees_no_uploaded_picture(tmp_path, scheme):
    consortium = Consortium(tmp_path, scheme)
    consortium.answer(1, consortium.task(1))
    claim = consortium.request(1, LEFT_OUT, [[2, 3, 4], []])
    invitation = ReadyRequest(plan=PLAN).model_dump_json()
    refusal = refusals.UnconfirmedView if scheme == "masked" else refusals.Malformed
    for request in (claim, consortium.request(1, READY, [invitation, [claim]], round=2)):
        assert_refused(consortium, request, refusal)
    assert len(consortium.spent(1)) == 6


def test_a_picture_enters_one_sum_unless_the_operator_consents(consortium, caplog):
    consortium.answer(1, consortium.task(1))
    assert len(consortium.spent(1)) == 6
    assert_refused(consortium, consortium.task(1, 2, fresh=True), refusals.TooFewPictures)
    consortium.policy = POLICY.model_copy(update={"allow_repeat": True})
    assert_refused(consortium, consortium.task(1, 2), refusals.TooFewPictures)
    consortium.answer(1, consortium.task(1, 2, fresh=True))
    assert "6 pictures will enter a second sum" in caplog.text


def test_a_stranger_gets_no_reply(consortium, tmp_path):
    assert consortium.site(1).reply(Consortium(tmp_path / "other", "masked").task(1)) is None


def test_a_local_fault_sends_no_text(consortium, monkeypatch, caplog):
    def fail(self, work):
        raise ModelError("secret-name.jpg is gone")

    monkeypatch.setattr(Adding, "contribute", fail)
    assert messages.parse(consortium.site(1).reply(consortium.task(1))).body == enc(
        "fault at the site"
    )
    assert "secret-name.jpg" in caplog.text


def test_a_site_that_lost_its_reply_makes_no_second_one(consortium):
    consortium.answer(1, consortium.task(1))
    next((consortium.folder / "site-1" / "replies").iterdir()).unlink()
    with pytest.raises(ModelError, match="new keys"):
        consortium.answer(1, consortium.task(1))


@pytest.mark.skipif(os.name != "posix", reason="it forks")
@pytest.mark.parametrize("second_task", [None, OTHER_MODEL])
def test_two_processes_on_one_journal_give_one_answer(consortium, monkeypatch, second_task):
    fork = multiprocessing.get_context("fork")
    both_at_work, replies, contribute = fork.Barrier(2), fork.Queue(), Adding.contribute

    def in_step(self, work):
        both_at_work.wait(60)
        return contribute(self, work)

    def serve(arrays):
        replies.put(bytes(consortium.site(1).reply(consortium.task(1, arrays=arrays))))

    monkeypatch.setattr(Adding, "contribute", in_step)
    for arrays in (None, second_task):
        fork.Process(target=serve, args=[arrays]).start()
    sent = [replies.get(timeout=60) for _ in range(2)]
    uploads = [reply for reply in sent if messages.parse(reply).kind != REFUSED]
    assert (len(uploads), len(set(uploads))) == (1 if second_task else 2, 1)
