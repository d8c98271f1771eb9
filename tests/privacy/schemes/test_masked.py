"""`masked` against a coordinator that lies."""

import pytest

from fedfire.privacy import shamir
from fedfire.privacy.primitives import unseal
from fedfire.privacy.random_masks import apply_masks
from fedfire.privacy.refusals import (
    BadCohort,
    BelowQuorum,
    RoundFailed,
    UnconfirmedView,
    Undecryptable,
)
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.schemes import masked
from fedfire.privacy.schemes.masked import LEFT_OUT, UNMASK, VIEW
from fedfire.privacy.wire import enc, labelled, split
from tests.support.parties import Table, keys_of


class Liar(Table):
    def __init__(self, sites=5, quorum=4):
        super().__init__("masked", sites, quorum)
        self.uploads = {site: self.upload(site) for site in self.cohort}

    def signatures(self, view, signers):
        return [(site, split(self.answer(site, VIEW, [view]), 1)[0]) for site in signers]

    def unmask(self, site, view, signatures):
        def box(owner):
            boxes = split(self.uploads[owner], 2)[1]
            size = len(boxes) // len(self.cohort)
            return boxes[(site - 1) * size : site * size]

        return self.answer(site, UNMASK, [signatures, [box(owner) for owner in view]])

    def seeds(self, view, holders):
        """Every seed that these sites give away when shown this view, by (owner, peer)."""
        signatures, shares = self.signatures(view, holders), []
        for site in holders:
            label = labelled("answer", self.round.ctx, site)
            sealed = split(self.unmask(site, view, signatures), 1)[0]
            shares.append(unseal(keys_of(COORDINATOR).sealing, label, sealed))
        names = [(i, j) for i in view for j in self.cohort if i == j or j not in view]
        assert {len(held) for held in shares} == {33 * len(names)}
        weighted = list(zip(shamir.weights_at_zero(holders), shares, strict=True))
        return {
            name: (
                sum(w * int.from_bytes(s[33 * at : 33 * at + 33]) for w, s in weighted)
                % shamir.PRIME
            ).to_bytes(32)
            for at, name in enumerate(names)
        }

    def strip(self, site, seeds):
        """A single upload, less every one of its masks that `seeds` gives."""
        encoded = self.encoding.zeros()
        self.encoding.add(encoded, split(self.uploads[site], 2)[0])
        known = {j if i == site else i: seed for (i, j), seed in seeds.items() if site in (i, j)}
        apply_masks(self.encoding, encoded, [(seed, peer < site) for peer, seed in known.items()])
        return encoded.tobytes()


def test_no_single_upload_opens_not_even_a_late_one():
    liar = Liar()
    seeds = liar.seeds([1, 2, 3, 4], [1, 2, 3, 4])
    for site in liar.cohort:
        stripped, true = liar.strip(site, seeds), liar.plain_sum([site])
        assert sum(a == b for a, b in zip(stripped, true, strict=True)) < len(true) / 20


def test_control_two_views_would_expose_a_site(monkeypatch):
    """With the quorum rule lifted, 5 of 10 lets two halves confirm two views."""
    monkeypatch.setattr(masked, "masking_problem", lambda *terms: None)
    liar = Liar(10, 5)
    seeds = liar.seeds(list(range(1, 11)), [1, 2, 3, 4, 5]) | liar.seeds(
        list(range(2, 11)), [6, 7, 8, 9, 10]
    )
    assert liar.strip(1, seeds) == liar.plain_sum([1])


def test_a_quorum_that_would_allow_two_views_is_refused():
    with pytest.raises(BadCohort, match="at least 6"):
        Liar(10, 5)


def test_split_views_get_no_answer():
    liar = Liar(10, 6)
    whole, less = list(range(1, 11)), list(range(2, 11))
    signed = liar.signatures(whole, [1, 2, 3, 4, 5]) + liar.signatures(less, [6, 7, 8, 9, 10])
    for site, view in ((1, whole), (6, less)):
        with pytest.raises(UnconfirmedView, match="5 sites"):
            liar.unmask(site, view, signed)


def test_one_signature_counts_once_and_only_a_members():
    liar, view = Liar(), [1, 2, 3, 4]
    three = liar.signatures(view, [1, 2, 3])
    outsider = keys_of(5).signing.sign(masked._view_digest(liar.round, view))
    for fourth in (three[0], (4, three[0][1]), (5, outsider), (99, outsider)):
        with pytest.raises(UnconfirmedView):
            liar.unmask(1, view, [*three, fourth])


def test_a_site_that_signed_no_view_gives_no_shares():
    liar, view = Liar(), [1, 2, 3, 4, 5]
    with pytest.raises(UnconfirmedView):
        liar.unmask(5, view, liar.signatures(view, [1, 2, 3, 4]))


@pytest.mark.parametrize(
    "view", [[1, 2, 3], [1, 2, 3, 3], [1, 2, 3, 9], [2, 3, 4, 5], [2, 1, 3, 4]]
)
def test_an_unsound_view_is_not_signed(view):
    with pytest.raises(BadCohort):
        Liar().signatures(view, [1])


@pytest.mark.parametrize("change", [{"task": b"another model"}, {"number": 2}])
def test_boxes_from_a_site_with_another_task_do_not_open(change):
    liar, view = Liar(), [1, 2, 3, 4, 5]
    liar.uploads[5] = liar.upload(5, round=liar.round_with(**change))
    with pytest.raises(Undecryptable):
        liar.unmask(1, view, liar.signatures(view, [1, 2, 3, 4]))


def test_boxes_from_a_site_with_another_cohort_do_not_open():
    table = Table("masked", 6, 4)
    table.cohort, table.round = (1, 2, 3, 4, 5), table.round_with(cohort=(1, 2, 3, 4, 5))
    uploads = {site: table.upload(site) for site in (1, 2, 3)}
    uploads[4] = table.upload(4, round=table.round_with(cohort=(1, 2, 3, 4, 6)))
    with pytest.raises(Undecryptable):
        table.open(uploads)


@pytest.mark.parametrize("phase", [VIEW, UNMASK])
def test_sites_that_leave_after_uploading_stay_in_the_sum_while_a_quorum_remains(phase):
    liar = Liar(7, 5)
    opened = liar.open(
        liar.uploads, relay=lambda p, site, r: None if p == phase and site < 3 else r
    )
    assert opened.total.tobytes() == liar.plain_sum(liar.cohort)
    with pytest.raises(BelowQuorum):
        liar.open(liar.uploads, relay=lambda p, site, r: None if p == phase and site < 4 else r)


@pytest.mark.parametrize("phase", [VIEW, UNMASK])
def test_a_faulty_reply_is_passed_over(phase):
    liar = Liar()
    aggregator = liar.aggregator()
    opened = liar.open(
        liar.uploads, aggregator, lambda p, s, r: enc(bytes(64)) if (p, s) == (phase, 1) else r
    )
    assert opened.total.tobytes() == liar.plain_sum(liar.cohort)
    assert list(aggregator.problems) == [1]


def test_wrong_shares_fail_the_round_instead_of_spoiling_the_model(monkeypatch):
    honest = shamir.split_secret
    monkeypatch.setattr(shamir, "split_secret", lambda seed, *rest: honest(seed[::-1], *rest))
    liar = Liar()
    with pytest.raises(RoundFailed, match="check word"):
        liar.encoding.decode(liar.open(liar.uploads).total)


def test_an_upload_is_void_only_on_a_quorums_word():
    liar, view = Liar(), [1, 2, 3, 4]
    signed = liar.signatures(view, view)
    assert liar.sites[5].answer(liar.round, LEFT_OUT, enc(view, signed), {}).upload_is_void
    with pytest.raises(UnconfirmedView):
        liar.answer(5, LEFT_OUT, [view, signed[:3]])
    with pytest.raises(BadCohort):
        liar.answer(4, LEFT_OUT, [view, signed])
