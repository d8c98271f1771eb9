"""Sharing a key by the Chinese remainder theorem, after Asmuth and Bloom (1983).

The paper shares k itself, and each such share gives away a part of k. Here the shares are of
k + α·2^key_bits for a random α, which leaves fewer than a quorum of them all but uniform.
"""

import math
import secrets
from collections.abc import Mapping
from functools import cached_property

MARGIN_BITS = 128
"""Fewer shares than the quorum are within about 2^-MARGIN_BITS of uniform."""


class Sharing:
    """Shares for sites 1 to `sites`, any `quorum` of which give the key."""

    def __init__(
        self, sites: int, quorum: int, key_bits: int, margin_bits: int = MARGIN_BITS
    ) -> None:
        self.quorum = quorum
        self.key_bits = key_bits
        self.margin_bits = margin_bits
        self.moduli = _moduli(sites, 2 ** (key_bits + margin_bits + 1))
        self.share_bytes = (self.moduli[-1].bit_length() + 7) // 8

    @cached_property
    def span(self) -> int:
        """What any quorum can tell apart."""
        span = math.prod(self.moduli[: self.quorum])
        nearly = math.prod(self.moduli[len(self.moduli) - self.quorum + 1 :])
        if span < nearly << (self.key_bits + self.margin_bits):
            raise ValueError("these moduli leave too little margin")
        return span

    def split(self, key: bytes) -> dict[int, int]:
        alpha = secrets.randbelow(self.span >> self.key_bits)
        hidden = int.from_bytes(key) + (alpha << self.key_bits)
        return {site: hidden % modulus for site, modulus in enumerate(self.moduli, 1)}

    def rebuild(self, shares: Mapping[int, int]) -> bytes:
        """The key from a quorum of shares. From fewer it gives noise."""
        hidden, product = 0, 1
        for site, share in list(shares.items())[: self.quorum]:
            modulus = self.moduli[site - 1]
            hidden += product * ((share - hidden) * pow(product % modulus, -1, modulus) % modulus)
            product *= modulus
        return (hidden % (1 << self.key_bits)).to_bytes((self.key_bits + 7) // 8)


def _moduli(count: int, floor: int) -> list[int]:
    """The first odd numbers above `floor` that are coprime to all the earlier ones."""
    moduli: list[int] = []
    product, candidate = 1, floor + 1
    while len(moduli) < count:
        if math.gcd(product % candidate, candidate) == 1:
            moduli.append(candidate)
            product *= candidate
        candidate += 2
    return moduli
