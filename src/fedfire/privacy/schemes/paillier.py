"""Scheme `paillier`, the paper's point of comparison, with many values packed in a ciphertext.

All sites hold one private key. The coordinator multiplies their ciphertexts and has one site
decrypt the product, and nothing stops it from handing over a single upload instead.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fedfire.errors import UsageError, needs_extra
from fedfire.privacy.encoding import Encoded, Layout, Span
from fedfire.privacy.primitives import seal, unseal
from fedfire.privacy.refusals import Malformed, Refusal, RoundFailed
from fedfire.privacy.roster import COORDINATOR, Roster
from fedfire.privacy.schemes.interface import (
    Answer,
    Ask,
    Collecting,
    Collector,
    Contributor,
    Opened,
    Protect,
    Replies,
    Round,
)
from fedfire.privacy.wire import Buffer, Field, enc, labelled, sha256, sized, split

with needs_extra("paillier"):
    import gmpy2
    from phe import PaillierPrivateKey, PaillierPublicKey, generate_paillier_keypair

DECRYPT = "decrypt"
MAX_ENCODED_BYTES = 2**23
"""Enough for a `solve`. A whole network is several times that."""


def generate_key(bits: int) -> tuple[str, bytes]:
    """The modulus for the roster, and the secret that every site gets."""
    public, private = generate_paillier_keypair(n_length=bits)
    return f"{public.n:x}", enc(private.p.to_bytes(bits // 8), private.q.to_bytes(bits // 8))


def check_size(layout: Layout) -> None:
    if layout.size_bytes > MAX_ENCODED_BYTES:
        raise UsageError(
            f"paillier takes at most {MAX_ENCODED_BYTES >> 20} MiB of values, and this network has"
            f" {layout.size_bytes / 2**20:.0f} MiB."
            " Add --freeze-backbone to train the last layer alone."
        )


def encryptions(roster: Roster, layout: Layout) -> int:
    """In one site's upload."""
    return len(_Packing(roster).spans(layout))


def encrypt_zero(roster: Roster) -> None:
    """It takes as long as any other encryption."""
    _Packing(roster).key.raw_encrypt(0)


class _Packing:
    """An offset makes each value non-negative. The layout's headroom keeps sums in their words."""

    def __init__(self, roster: Roster) -> None:
        self.key = PaillierPublicKey(int(roster.terms.paillier_modulus or "", 16))
        self.plain_bytes: int = (self.key.n.bit_length() - 1) // 8
        self.cipher_bytes: int = 2 * (self.plain_bytes + 1)

    def spans(self, layout: Layout) -> list[Span]:
        return list(layout.spans(self.plain_bytes))

    def offset(self, layout: Layout, span: Span) -> int:
        return 1 << (8 * span.word_bytes - 2 - layout.site_bits)

    def ciphertexts(self, field: Buffer) -> list[int]:
        if len(field) % self.cipher_bytes or len(field) > 3 * MAX_ENCODED_BYTES:
            raise Malformed("the ciphertexts are cut short, or too many")
        starts = range(0, len(field), self.cipher_bytes)
        return [int.from_bytes(field[at : at + self.cipher_bytes]) for at in starts]

    def to_bytes(self, ciphertexts: Sequence[int]) -> bytes:
        return b"".join(int(ciphertext).to_bytes(self.cipher_bytes) for ciphertext in ciphertexts)


class PaillierContributor(Contributor):
    def _admit(self, round: Round, layout: Layout, attachment: Buffer) -> Protect:
        check_size(layout)
        return lambda encoded: self._encrypt(layout, encoded)

    def _encrypt(self, layout: Layout, encoded: Encoded) -> Sequence[Field]:
        packing = _Packing(self.party.roster)
        spans, ciphertexts = packing.spans(layout), []
        for span in self.track(spans, "Encrypting", len(spans)):
            words = span.words(encoded) + packing.offset(layout, span)
            ciphertexts.append(packing.key.raw_encrypt(int.from_bytes(words.tobytes(), "little")))
        return [packing.to_bytes(ciphertexts)]

    def answer(self, round: Round, phase: str, body: Buffer, agreed: Mapping[str, bytes]) -> Answer:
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
        return Answer(sha256([body]), [seal(coordinator.sealing, labelled("sum", round.ctx), sums)])


class PaillierCollector(Collector):
    keying = "The sites encrypt under the key that they all hold"
    opening = "multiplies the ciphertexts and has one site decrypt the product"

    @property
    def upload_bytes(self) -> int:
        packing = _Packing(self.party.roster)
        return len(packing.spans(self.layout)) * packing.cipher_bytes

    def collect(self, uploads: Replies) -> Collecting:
        packing, size = _Packing(self.party.roster), self.upload_bytes
        product = [gmpy2.mpz(1)] * len(packing.spans(self.layout))

        def multiply(site: int, upload: Buffer) -> None:
            for at, factor in enumerate(packing.ciphertexts(sized(split(upload, 1)[0], size))):
                product[at] = product[at] * factor % packing.key.nsquare

        sites = list(self._accept("uploads", uploads, multiply))
        for site in sites:
            replies = yield Ask(DECRYPT, [site], lambda site: [packing.to_bytes(product)])
            try:
                if site in replies:
                    return Opened(self._unpack(packing, replies[site], len(sites)), sites)
            except Refusal as refusal:
                self.faults[site] = refusal.code
        raise RoundFailed("no site stayed to decrypt the sum")

    def _unpack(self, packing: _Packing, reply: Buffer, sites: int) -> Encoded:
        spans, stride = packing.spans(self.layout), packing.plain_bytes + 1
        sums = unseal(self.party.keys.sealing, labelled("sum", self.round.ctx), split(reply, 1)[0])
        sized(sums, len(spans) * stride)
        total = self.layout.zeros()
        for at, span in enumerate(spans):
            words = span.words(total)
            words[:] = np.frombuffer(sums, words.dtype, len(words), at * stride)
            words -= sites * packing.offset(self.layout, span)
        return total
