"""A site whose shares are bad, under its own signature."""

import pytest

from fedfire.errors import RunError
from fedfire.federation.coordinator.coordinator import RunFailed
from fedfire.privacy import refusals, shamir
from fedfire.privacy.disputes import at_fault
from fedfire.privacy.schemes.masked import LEFT_OUT, UNMASK, VIEW, MaskedContributor
from fedfire.privacy.wire import split
from tests.support.consortium import Consortium, counted


def spoil_boxes(monkeypatch, site, holders):
    honest = MaskedContributor._mask

    def mask(self, round, *rest):
        masked, boxes = honest(self, round, *rest)
        size, boxes = len(boxes) // len(round.cohort), bytearray(boxes)
        for holder in holders * (self.party.index == site):
            boxes[size * holder - 1] ^= 1
        return [masked, bytes(boxes)]

    monkeypatch.setattr(MaskedContributor, "_mask", mask)


@pytest.mark.parametrize("holders", [[1], [1, 2, 3, 4]])
def test_the_round_goes_on_without_the_sender_of_a_bad_box(tmp_path, monkeypatch, holders):
    spoil_boxes(monkeypatch, 2, holders)
    consortium = Consortium(tmp_path, "masked")
    checkpoint = consortium.run()
    assert counted(checkpoint) == [1, 3, 4]
    ((name, why),) = checkpoint.history.rounds[0].absent.items()
    assert (name, why[:31]) == ("site-002", "it sent a bad share to site-001")


def test_below_the_quorum_the_run_ends_and_frees_every_picture(tmp_path, monkeypatch):
    spoil_boxes(monkeypatch, 2, [1, 3])
    consortium = Consortium(tmp_path, "masked", sites=3)
    with pytest.raises(
        RunFailed, match=r"Absent: site-002 \(it sent a bad share[^(]*same pictures"
    ):
        consortium.run()
    assert [consortium.spent(site) for site in (1, 2, 3)] == [set()] * 3
    with pytest.raises(refusals.SecondRequest):
        consortium.answer(1, consortium.request(1, VIEW, [[1, 2, 3]]))


def test_too_few_signatures_on_the_empty_view_free_nothing(tmp_path):
    """Of four sites, two others could still sign a view together with a colluder."""
    consortium, signed = Consortium(tmp_path, "masked"), []
    for site in (1, 2, 3):
        consortium.answer(site, consortium.task(site))
        reply = consortium.answer(site, consortium.request(site, VIEW, [[]]))
        signed.append((site, split(split(reply, 8)[7], 1)[0]))
    with pytest.raises(refusals.UnconfirmedView):
        consortium.answer(1, consortium.request(1, LEFT_OUT, [[], signed[:2]]))
    assert consortium.spent(1)
    consortium.answer(1, consortium.request(1, LEFT_OUT, [[], signed]))
    assert not consortium.spent(1)


@pytest.mark.parametrize("liar", [1, 3])
def test_a_spare_answer_replaces_a_wrong_one(tmp_path, monkeypatch, liar):
    honest = MaskedContributor._open

    def wrong(self, round, owner, box):
        shares = honest(self, round, owner, box)
        return bytes(shares)[::-1] if self.party.index == liar else shares

    monkeypatch.setattr(MaskedContributor, "_open", wrong)
    checkpoint = Consortium(tmp_path, "masked").run()
    assert counted(checkpoint) == [1, 2, 3, 4]
    assert list(checkpoint.history.rounds[0].absent) == [f"site-00{liar}"]


def test_shares_that_do_not_fit_together_name_their_maker(tmp_path, monkeypatch):
    consortium, honest = Consortium(tmp_path, "masked"), shamir.split_secret

    def deliver(index, request):
        with monkeypatch.context() as patch:
            if index == 2:
                patch.setattr(shamir, "split_secret", lambda s, t, all: honest(s, t + 1, all))
            return Consortium.deliver(consortium, index, request)

    consortium.deliver = deliver
    with pytest.raises(RunError, match=r"Absent: site-002 \(the shares that it made[^(]*faulty"):
        consortium.run()
    assert any(split(sent, 8)[1] == UNMASK.encode() for sent in consortium.transcript)


def test_a_site_that_accuses_everyone_is_the_one_left_out():
    assert at_fault({1: [2, 3, 4], 2: [], 3: []}) == {1: [2, 3, 4]}
    assert at_fault({1: [2]}) == {2: [1]}
