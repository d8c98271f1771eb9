"""Scheme `masked`: the coordinator sees only the sum. A variant of Bonawitz et al. (2017).

A site hides its arrays under one mask of its own and one for each other site, and shares every
seed among the cohort. Once a quorum has confirmed one *view* of who uploaded, the sites release
the own seeds of those in the view and the pair seeds that they share with those outside it.
"""

from collections.abc import Mapping, Sequence

from fedfire.privacy import shamir
from fedfire.privacy.encoding import Encoded, Encoding
from fedfire.privacy.primitives import (
    KEY_BYTES,
    OVERHEAD_BYTES,
    decrypt,
    derive,
    encrypt,
    fresh_key,
    seal,
    unseal,
)
from fedfire.privacy.quorum import masking_problem
from fedfire.privacy.random_masks import apply_masks
from fedfire.privacy.refusals import BadCohort, BadSignature, CorruptSum, UnconfirmedView
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.schemes.interface import (
    Aggregating,
    Aggregator,
    Contributor,
    OpenedSum,
    PhaseReply,
    PhaseRequest,
    Protect,
    Replies,
    RoundContext,
)
from fedfire.privacy.shamir import SHARE_BYTES
from fedfire.privacy.wire import (
    Buffer,
    Field,
    as_integer,
    as_integers,
    enc,
    hash_of,
    labelled,
    sized,
    split,
    split_list,
)

VIEW, UNMASK, LEFT_OUT = "view", "unmask", "left-out"


def _view_digest(round: RoundContext, view: Sequence[int]) -> bytes:
    return hash_of("view", round.ctx, view)


def _released(round: RoundContext, view: Sequence[int]) -> list[tuple[int, int]]:
    """The seeds (owner, peer) that unmask this view's sum. An own seed has its owner as peer."""
    outside = set(round.cohort).difference(view)
    return [(i, j) for i in view for j in round.cohort if j == i or j in outside]


def _box_bytes(round: RoundContext) -> int:
    return len(round.cohort) * SHARE_BYTES + OVERHEAD_BYTES


class MaskedContributor(Contributor):
    def _admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect:
        if problem := masking_problem(
            len(round.cohort), round.quorum, self.party.roster.terms.colluders
        ):
            raise BadCohort(problem)
        return lambda encoded: self._mask(round, encoding, encoded)

    def _mask(self, round: RoundContext, encoding: Encoding, encoded: Encoded) -> Sequence[Field]:
        me, cohort = self.party.index, round.cohort
        secrets = {peer: self._secret_with(peer) for peer in cohort}
        seeds = {j: derive(secrets[j], "pair", round.ctx, min(me, j), max(me, j)) for j in cohort}
        seeds[me] = fresh_key()
        apply_masks(encoding, encoded, [(seed, peer >= me) for peer, seed in seeds.items()])
        by_seed = [shamir.split_secret(seeds[peer], round.quorum, cohort) for peer in cohort]
        boxes = [
            encrypt(derive(secrets[holder], "box", round.ctx, me, holder), b"", b"".join(shares))
            for holder, shares in zip(cohort, zip(*by_seed, strict=True), strict=True)
        ]
        return [encoded.data, b"".join(boxes)]

    def answer(
        self, round: RoundContext, phase: str, body: Buffer, agreed: Mapping[str, bytes]
    ) -> PhaseReply:
        if phase == VIEW:
            view = self._view(round, split(body, 1)[0], holds_me=True)
            return PhaseReply(enc(*view), [self.party.keys.signing.sign(_view_digest(round, view))])
        if phase == UNMASK:
            if VIEW not in agreed:
                raise UnconfirmedView("this site has signed no view of the round")
            view = as_integers(agreed[VIEW], len(round.cohort))
            signatures, boxes = split(body, 2)
            self._confirm(round, view, signatures)
            return PhaseReply(agreed[VIEW], [self._release(round, view, split(boxes, len(view)))])
        if phase == LEFT_OUT:
            members, signatures = split(body, 2)
            view = self._view(round, members, holds_me=False)
            self._confirm(round, view, signatures)
            return PhaseReply(enc(*view), [], upload_is_void=True)
        return super().answer(round, phase, body, agreed)

    def _view(self, round: RoundContext, members: Buffer, holds_me: bool) -> tuple[int, ...]:
        view = as_integers(members, len(round.cohort))
        if list(view) != sorted(set(view).intersection(round.cohort)) or len(view) < round.quorum:
            raise BadCohort("the view repeats a site, holds a stranger or is below the quorum")
        if (self.party.index in view) != holds_me:
            raise BadCohort("the view is not meant for this site")
        return view

    def _confirm(self, round: RoundContext, view: Sequence[int], signatures: Buffer) -> None:
        digest = _view_digest(round, view)
        signers = set()
        for pair in split_list(signatures, len(round.cohort)):
            field, signature = split(pair, 2)
            signer = as_integer(field)
            if signer in view and self.party.roster.keys_of(signer).signed(signature, digest):
                signers.add(signer)
        if len(signers) < round.quorum:
            raise UnconfirmedView(f"{len(signers)} sites signed this view, not {round.quorum}")

    def _release(self, round: RoundContext, view: Sequence[int], boxes: Sequence[Buffer]) -> bytes:
        me = self.party.index
        held = {}
        for owner, box in zip(view, boxes, strict=True):
            key = derive(self._secret_with(owner), "box", round.ctx, owner, me)
            held[owner] = decrypt(key, b"", sized(box, _box_bytes(round)))
        at = {peer: place * SHARE_BYTES for place, peer in enumerate(round.cohort)}
        shares = b"".join(held[i][at[j] : at[j] + SHARE_BYTES] for i, j in _released(round, view))
        coordinator = self.party.roster.keys_of(COORDINATOR)
        return seal(coordinator.sealing, labelled("answer", round.ctx, me), shares)

    def _secret_with(self, peer: int) -> bytes:
        return self.party.keys.secret_with(self.party.roster.keys_of(peer))


class MaskedAggregator(Aggregator):
    keying = (
        "Each site makes its own masks, and shares their seeds so that {quorum} sites rebuild them"
    )
    opening = "has a quorum confirm who uploaded, and takes the masks off the sum alone"

    def collect(self, uploads: Replies) -> Aggregating:
        round, total = self.round, self.encoding.zeros()
        box_bytes = _box_bytes(round)

        def add(site: int, upload: Buffer) -> None:
            masked, boxes = split(upload, 2)
            sized(boxes, box_bytes * len(round.cohort))
            self.encoding.add(total, sized(masked, self.encoding.size_bytes))

        def boxes_for(holder: int) -> list[bytes]:
            at = round.cohort.index(holder) * box_bytes
            return [bytes(split(uploads[owner], 2)[1][at : at + box_bytes]) for owner in view]

        view = list(self._accept("uploads", uploads, add))
        signed = yield PhaseRequest(VIEW, view, lambda site: [view])
        signers = self._accept("confirmations", signed, lambda s, r: self._signature(view, s, r))
        proof = list(signers.items())[: round.quorum]
        answers = yield PhaseRequest(UNMASK, list(signers), lambda site: [proof, boxes_for(site)])
        released = _released(round, view)
        seeds = self._rebuild(answers, len(released))
        apply_masks(
            self.encoding, total, [(s, j < i) for s, (i, j) in zip(seeds, released, strict=True)]
        )
        if outside := [site for site in round.cohort if site not in view]:
            yield PhaseRequest(LEFT_OUT, outside, lambda site: [view, proof], is_receipt=True)
        return OpenedSum(total, view)

    def _signature(self, view: Sequence[int], site: int, reply: Buffer) -> bytes:
        (signature,) = split(reply, 1)
        if not self.party.roster.keys_of(site).signed(signature, _view_digest(self.round, view)):
            raise BadSignature("the site signed another view")
        return bytes(signature)

    def _rebuild(self, answers: Replies, count: int) -> list[bytes]:
        def read(site: int, reply: Buffer) -> Buffer:
            label = labelled("answer", self.round.ctx, site)
            return sized(
                unseal(self.party.keys.sealing, label, split(reply, 1)[0]), count * SHARE_BYTES
            )

        shares = self._accept("answers", answers, read)
        holders = list(shares)[: self.round.quorum]
        weighted = list(
            zip(shamir.weights_at_zero(holders), (shares[h] for h in holders), strict=True)
        )
        seeds = []
        for at in range(0, count * SHARE_BYTES, SHARE_BYTES):
            seed = (
                sum(w * int.from_bytes(held[at : at + SHARE_BYTES]) for w, held in weighted)
                % shamir.PRIME
            )
            if seed.bit_length() > 8 * KEY_BYTES:
                raise CorruptSum("the sites' shares do not give a seed")
            seeds.append(seed.to_bytes(KEY_BYTES))
        return seeds


CONTRIBUTOR, AGGREGATOR = MaskedContributor, MaskedAggregator
