"""Shamir's secret sharing of 32-byte seeds."""

import math
import secrets
from collections.abc import Sequence

PRIME = 2**256 + 297
"""The first prime above every seed."""
SHARE_BYTES = 33


def split_secret(secret: bytes, quorum: int, holders: Sequence[int]) -> list[bytes]:
    """A share for each holder, at x = its index, which must not be 0."""
    coefficients = [secrets.randbelow(PRIME) for _ in range(quorum - 1)] + [int.from_bytes(secret)]
    shares = []
    for x in holders:
        y = 0
        for coefficient in coefficients:
            y = y * x + coefficient
        shares.append((y % PRIME).to_bytes(SHARE_BYTES))
    return shares


def weights_at_zero(holders: Sequence[int]) -> list[int]:
    """The secret is the sum of these holders' shares, each times its weight, modulo the prime."""
    weights = []
    for x in holders:
        others = [other for other in holders if other != x]
        spread = math.prod(other - x for other in others)
        weights.append(math.prod(others) * pow(spread, -1, PRIME) % PRIME)
    return weights
