"""Scheme `masked`: the coordinator sees only the sum. A variant of Bonawitz et al. (2017).

A site hides its arrays under one mask of its own and one for each other site, and shares every
seed among the cohort. Once a quorum has confirmed one *view* of who uploaded, the sites release
the own seeds of those in the view and the pair seeds that they share with those outside it.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress

from fedfire.privacy import shamir
from fedfire.privacy.disputes import at_fault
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
from fedfire.privacy.refusals import (
    BadCohort,
    BadSignature,
    BelowQuorum,
    CorruptSum,
    Refusal,
    RoundFailed,
    UnconfirmedView,
    VoidRound,
)
from fedfire.privacy.roster import COORDINATOR, Party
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

CHECK, VIEW, UNMASK, LEFT_OUT = "check", "view", "unmask", "left-out"


def _view_digest(round: RoundContext, view: Sequence[int]) -> bytes:
    return hash_of("view", round.ctx, view)


def _released(round: RoundContext, view: Sequence[int]) -> list[tuple[int, int]]:
    """The seeds (owner, peer) that unmask this view's sum. An own seed has its owner as peer."""
    outside = set(round.cohort).difference(view)
    return [(i, j) for i in view for j in round.cohort if j == i or j in outside]


def _needed(party: Party, round: RoundContext, view: Sequence[int]) -> int:
    """The signatures that confirm a view. The empty one must leave no quorum for any other."""
    if view:
        return round.quorum
    return len(round.cohort) - round.quorum + party.roster.terms.colluders + 1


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
        if phase == CHECK:
            members, boxes = split(body, 2)
            uploaders = self._view(round, members, holds_me=True)
            sent = zip(uploaders, split(boxes, len(uploaders)), strict=True)
            return PhaseReply(b"", [[i for i, box in sent if not self._opens(round, i, box)]])
        if phase == VIEW:
            view = self._view(round, split(body, 1)[0], holds_me=True)
            signature = self.party.keys.signing.sign(_view_digest(round, view))
            return PhaseReply(enc(*view), [signature], summed=view)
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
        if not (view := as_integers(members, len(round.cohort))):
            return view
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
            is_member = signer in (view or round.cohort)
            if is_member and self.party.roster.keys_of(signer).signed(signature, digest):
                signers.add(signer)
        if len(signers) < (needed := _needed(self.party, round, view)):
            raise UnconfirmedView(f"{len(signers)} sites signed this view, not {needed}")

    def _open(self, round: RoundContext, owner: int, box: Buffer) -> Buffer:
        key = derive(self._secret_with(owner), "box", round.ctx, owner, self.party.index)
        return decrypt(key, b"", sized(box, _box_bytes(round)))

    def _opens(self, round: RoundContext, owner: int, box: Buffer) -> bool:
        with suppress(Refusal):
            return bool(self._open(round, owner, box))
        return False

    def _release(self, round: RoundContext, view: Sequence[int], boxes: Sequence[Buffer]) -> bytes:
        me = self.party.index
        held = {i: self._open(round, i, box) for i, box in zip(view, boxes, strict=True)}
        at = {peer: place * SHARE_BYTES for place, peer in enumerate(round.cohort)}
        shares = b"".join(held[i][at[j] : at[j] + SHARE_BYTES] for i, j in _released(round, view))
        coordinator = self.party.roster.keys_of(COORDINATOR)
        return seal(coordinator.sealing, labelled("answer", round.ctx, me), shares)

    def _secret_with(self, peer: int) -> bytes:
        lasting = self.party.keys.secret_with(self.party.roster.keys_of(peer))
        return lasting + self.round_secrets.get(peer, b"")


class MaskedAggregator(Aggregator):
    keying = (
        "Each site makes its own masks, and shares their seeds so that {quorum} sites rebuild them"
    )
    opening = "has a quorum confirm who uploaded, and takes the masks off the sum alone"

    def collect(self, uploads: Replies) -> Aggregating:
        round, total = self.round, self.encoding.zeros()
        box_bytes = _box_bytes(round)

        def check_sizes(site: int, upload: Buffer) -> None:
            masked, boxes = split(upload, 2)
            sized(boxes, box_bytes * len(round.cohort))
            sized(masked, self.encoding.size_bytes)

        def boxes_for(holder: int) -> list[bytes]:
            at = round.cohort.index(holder) * box_bytes
            return [bytes(split(uploads[owner], 2)[1][at : at + box_bytes]) for owner in view]

        view = list(self._accept("uploads", uploads, check_sizes))
        if checkers := [site for site in view if site in self.upgraded]:
            reports = yield PhaseRequest(CHECK, checkers, lambda site: [view, boxes_for(site)])
            if (heard := len(view) - len(checkers) + len(reports)) < round.quorum:
                raise BelowQuorum("checks of the shares", heard, round.quorum)
            view = list(self.decide(VIEW, self._undisputed(view, reports)))
            if len(view) < round.quorum:
                raise (yield from self._declare_void())
        for site in view:
            self.encoding.add(total, split(uploads[site], 2)[0])
        signed = yield PhaseRequest(VIEW, view, lambda site: [view])
        signers = self._accept("confirmations", signed, lambda s, r: self._signature(view, s, r))
        proof = list(signers.items())[: round.quorum]
        answers = yield PhaseRequest(UNMASK, list(signers), lambda site: [proof, boxes_for(site)])
        self._unmask(total, _released(round, view), answers)
        if outside := [site for site in round.cohort if site not in view]:
            yield PhaseRequest(LEFT_OUT, outside, lambda site: [view, proof], is_receipt=True)
        return OpenedSum(total, view)

    def _undisputed(self, uploaders: Sequence[int], reports: Replies) -> list[int]:
        accused = {}
        for site, reply in reports.items():
            with suppress(Refusal):
                senders = as_integers(split(reply, 1)[0], len(uploaders))
                accused[site] = set(senders).intersection(uploaders)
        faulty = at_fault(accused)
        for site, others in faulty.items():
            names = ", ".join(self.party.roster.names[other] for other in others) or "itself"
            accuses = any(site in accused.get(other, ()) for other in (*others, site))
            self.problems[site] = (
                f"it sent a bad share to {names}"
                if accuses
                else f"it refuses the shares of {names}"
            )
        return [site for site in uploaders if site not in faulty]

    def _declare_void(self) -> Generator[PhaseRequest, Replies, RoundFailed]:
        """Sites that sign the empty view can sign no other, so enough of them bar every sum."""
        sites = [site for site in self.round.cohort if site in self.upgraded]
        proof = []
        for site, reply in (yield PhaseRequest(VIEW, sites, lambda site: [[]])).items():
            with suppress(Refusal):
                proof.append((site, self._signature([], site, reply)))
        why = f"fewer than {self.round.quorum} sites remain once bad shares are left out"
        if len(sites) < (needed := _needed(self.party, self.round, [])):
            return CorruptSum(why)
        if len(proof) < needed:
            return BelowQuorum("signatures that free the pictures", len(proof), needed)
        yield PhaseRequest(LEFT_OUT, sites, lambda site: [[], proof], is_receipt=True)
        return VoidRound(why)

    def _signature(self, view: Sequence[int], site: int, reply: Buffer) -> bytes:
        (signature,) = split(reply, 1)
        if not self.party.roster.keys_of(site).signed(signature, _view_digest(self.round, view)):
            raise BadSignature("the site signed another view")
        return bytes(signature)

    def _unmask(self, total: Encoded, released: list[tuple[int, int]], answers: Replies) -> None:
        """If the check word shows a wrong share, a spare answer replaces each in turn."""

        def read(site: int, reply: Buffer) -> Buffer:
            label = labelled("answer", self.round.ctx, site)
            opened = unseal(self.party.keys.sealing, label, split(reply, 1)[0])
            return sized(opened, len(released) * SHARE_BYTES)

        shares, quorum = self._accept("answers", answers, read), self.round.quorum
        holders, tried = list(shares)[: quorum + 1], []
        for left_out in reversed(holders) if len(holders) > quorum else [None]:
            seeds = shamir.rebuild({h: shares[h] for h in holders if h != left_out}, KEY_BYTES)
            tried.append(seeds)
            masks = [(seed, j < i) for seed, (i, j) in zip(seeds, released, strict=True)]
            apply_masks(self.encoding, total, masks)
            if self.encoding.checks_out(total):
                if left_out and len(tried) > 1:
                    self.problems[left_out] = "it answered with a wrong share, which was not used"
                return
            apply_masks(self.encoding, total, [(seed, not adds) for seed, adds in masks])
        # Shares that no choice of holders agrees on were wrong when their owner made them.
        unsure = {i for (i, _), *seeds in zip(released, *tried, strict=True) if len({*seeds}) > 1}
        if len(unsure) == 1:
            self.problems[unsure.pop()] = "the shares that it made do not fit together"
        raise CorruptSum("the sum's check word is not zero, so a share or an upload is faulty")


CONTRIBUTOR, AGGREGATOR = MaskedContributor, MaskedAggregator
