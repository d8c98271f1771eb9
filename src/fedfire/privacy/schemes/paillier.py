"""Scheme `paillier`, the paper's point of comparison, with many values packed in a ciphertext.

All sites hold one private key. The coordinator multiplies their ciphertexts and has one site
decrypt the product, and nothing stops it from handing over a single upload instead.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fedfire.errors import UsageError, needs_extra
from fedfire.privacy.encoding import Encoded, Encoding, Span
from fedfire.privacy.primitives import seal, unseal
from fedfire.privacy.refusals import Malformed, Refusal, RoundFailed
from fedfire.privacy.roster import COORDINATOR, Roster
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
from fedfire.privacy.wire import Buffer, Field, enc, labelled, sha256, sized, split

with needs_extra("paillier"):
    import gmpy2
    from phe import PaillierPrivateKey, PaillierPublicKey, generate_paillier_keypair

DECRYPT = "decrypt"
MAX_ENCODED_BYTES = 2**23
"""Enough for a `solve`. A whole network is several times that."""


class _Packing:
    """An offset makes each value non-negative. The layout's headroom keeps sums in their words."""

    def __init__(self, roster: Roster) -> None:
        self.key = PaillierPublicKey(int(roster.terms.paillier_modulus or "", 16))
        self.plain_bytes: int = (self.key.n.bit_length() - 1) // 8
        self.cipher_bytes: int = 2 * (self.plain_bytes + 1)

    def spans(self, encoding: Encoding) -> list[Span]:
        return list(encoding.spans(self.plain_bytes))

    def offset(self, encoding: Encoding, span: Span) -> int:
        return 1 << (8 * span.word_bytes - 2 - encoding.site_bits)

    def ciphertexts(self, field: Buffer) -> list[int]:
        if len(field) % self.cipher_bytes or len(field) > 3 * MAX_ENCODED_BYTES:
            raise Malformed("the ciphertexts are cut short, or too many")
        starts = range(0, len(field), self.cipher_bytes)
        return [int.from_bytes(field[at : at + self.cipher_bytes]) for at in starts]

    def to_bytes(self, ciphertexts: Sequence[int]) -> bytes:
        return b"".join(int(ciphertext).to_bytes(self.cipher_bytes) for ciphertext in ciphertexts)


class PaillierContributor(Contributor):
    @staticmethod
    def make_shared_key(bits: int) -> tuple[str, bytes]:
        public, private = generate_paillier_keypair(n_length=bits)
        return f"{public.n:x}", enc(private.p.to_bytes(bits // 8), private.q.to_bytes(bits // 8))

    @staticmethod
    def check_size(encoding: Encoding) -> None:
        if encoding.size_bytes > MAX_ENCODED_BYTES:
            raise UsageError(
                f"The scheme paillier takes at most {MAX_ENCODED_BYTES >> 20} MiB of values, and"
                f" this network has {encoding.size_bytes / 2**20:.0f} MiB."
                " Add --freeze-backbone to train the last layer alone."
            )

    @staticmethod
    def slow_encryptions(roster: Roster, encoding: Encoding) -> tuple[int, Callable[[], object]]:
        packing = _Packing(roster)
        return len(packing.spans(encoding)), lambda: packing.key.raw_encrypt(0)

    def _admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect:
        self.check_size(encoding)
        return lambda encoded: self._encrypt(encoding, encoded)

    def _encrypt(self, encoding: Encoding, encoded: Encoded) -> Sequence[Field]:
        packing = _Packing(self.party.roster)
        spans, ciphertexts = packing.spans(encoding), []
        for span in self.track(spans, "Encrypting", len(spans)):
            words = span.words(encoded) + packing.offset(encoding, span)
            ciphertexts.append(packing.key.raw_encrypt(int.from_bytes(words.tobytes(), "little")))
        return [packing.to_bytes(ciphertexts)]

    def answer(
        self, round: RoundContext, phase: str, body: Buffer, agreed: Mapping[str, bytes]
    ) -> PhaseReply:
        if phase != DECRYPT:
            return super().answer(round, phase, body, agreed)
        packing = _Packing(self.party.roster)
        private = PaillierPrivateKey(
            packing.key, *map(int.from_bytes, split(self.party.keys.shared, 2))
        )
        ciphertexts = packing.ciphertexts(split(body, 1)[0])
        sums = b"".join(
            private.raw_decrypt(ciphertext).to_bytes(packing.plain_bytes + 1, "little")
            for ciphertext in self.track(ciphertexts, "Decrypting", len(ciphertexts))
        )
        coordinator = self.party.roster.keys_of(COORDINATOR)
        return PhaseReply(
            sha256([body]), [seal(coordinator.sealing, labelled("sum", round.ctx), sums)]
        )


class PaillierAggregator(Aggregator):
    keying = "The sites encrypt under the key that they all hold"
    opening = "multiplies the ciphertexts and has one site decrypt the product"

    @property
    def upload_bytes(self) -> int:
        packing = _Packing(self.party.roster)
        return len(packing.spans(self.encoding)) * packing.cipher_bytes

    def collect(self, uploads: Replies) -> Aggregating:
        packing, size = _Packing(self.party.roster), self.upload_bytes
        product = [gmpy2.mpz(1)] * len(packing.spans(self.encoding))

        def multiply(site: int, upload: Buffer) -> None:
            for at, factor in enumerate(packing.ciphertexts(sized(split(upload, 1)[0], size))):
                product[at] = product[at] * factor % packing.key.nsquare

        sites = list(self._accept("uploads", uploads, multiply))
        for site in sites:
            replies = yield PhaseRequest(DECRYPT, [site], lambda site: [packing.to_bytes(product)])
            try:
                if site in replies:
                    return OpenedSum(self._unpack(packing, replies[site], len(sites)), sites)
            except Refusal as refusal:
                self.problems[site] = refusal.code
        raise RoundFailed("no site stayed to decrypt the sum")

    def _unpack(self, packing: _Packing, reply: Buffer, sites: int) -> Encoded:
        spans, stride = packing.spans(self.encoding), packing.plain_bytes + 1
        sums = unseal(self.party.keys.sealing, labelled("sum", self.round.ctx), split(reply, 1)[0])
        sized(sums, len(spans) * stride)
        total = self.encoding.zeros()
        for at, span in enumerate(spans):
            words = span.words(total)
            words[:] = np.frombuffer(sums, words.dtype, len(words), at * stride)
            words -= sites * packing.offset(self.encoding, span)
        return total


CONTRIBUTOR, AGGREGATOR = PaillierContributor, PaillierAggregator
