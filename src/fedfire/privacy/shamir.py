"""Shamir's secret sharing of 32-byte seeds."""

import math
import secrets
from collections.abc import Mapping, Sequence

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


def rebuild(held: Mapping[int, bytes | memoryview], secret_bytes: int) -> list[bytes]:
    """Each holder has one share of each secret, end to end. Wrong shares give wrong secrets."""
    weighted = list(zip(weights_at_zero(list(held)), held.values(), strict=True))
    totals = (
        sum(weight * int.from_bytes(shares[at : at + SHARE_BYTES]) for weight, shares in weighted)
        for at in range(0, len(weighted[0][1]), SHARE_BYTES)
    )
    return [(total % PRIME % 256**secret_bytes).to_bytes(secret_bytes) for total in totals]
