import math
import os
from collections import Counter
from itertools import combinations

import gmpy2
import pytest

from fedfire.privacy import shamir
from fedfire.privacy.asmuth_bloom import Sharing
from fedfire.privacy.quorum import default_colluders, default_quorum, masking_problem


def test_the_first_moduli():
    assert [a - 2**257 for a in Sharing(6, 3, 128).moduli] == [1, 3, 5, 9, 11, 15]


@pytest.mark.parametrize("key_bits", [128, 192, 256])
@pytest.mark.parametrize(("sites", "quorum"), [(2, 2), (5, 3), (10, 6), (10, 10)])
def test_every_quorum_rebuilds_the_key_and_one_share_fewer_does_not(sites, quorum, key_bits):
    sharing, key = Sharing(sites, quorum, key_bits), os.urandom(key_bits // 8)
    shares = sharing.split(key)
    assert all(sharing.rebuild(dict(c)) == key for c in combinations(shares.items(), quorum))
    assert all(sharing.rebuild(dict(c)) != key for c in combinations(shares.items(), quorum - 1))


@pytest.mark.parametrize("quorum", [2, 501, 1000])
def test_the_margin_holds_for_a_thousand_sites(quorum):
    sharing = Sharing(1000, quorum, 128)
    assert math.prod(sharing.moduli[:quorum]) >= 2**256 * math.prod(sharing.moduli[1001 - quorum :])
    assert sharing.rebuild(sharing.split(b"k" * 16)) == b"k" * 16


def test_at_toy_sizes_too_few_shares_are_near_uniform_whatever_the_key(monkeypatch):
    sharing = Sharing(3, 2, key_bits=3, margin_bits=4)
    alphas, modulus = range(sharing.span >> 3), sharing.moduli[-1]
    for key in range(8):
        draws = iter(alphas)
        monkeypatch.setattr("secrets.randbelow", lambda limit, draws=draws: next(draws))
        seen = Counter(sharing.split(bytes([key]))[3] for _ in alphas)
        distance = sum(abs(seen[s] / len(alphas) - 1 / modulus) for s in range(modulus)) / 2
        assert distance < 2**-4


def test_control_a_search_finds_the_key_behind_the_papers_plain_shares():
    """Five shares of six leave 2^8 of 2^48 keys there, and every one of them here."""
    key, moduli = 0xC0FFEE_123456, [257, 263, 269, 271, 277, 281]

    def candidates(shares):
        product = math.prod(shares)
        least = sum(s * (product // a) * pow(product // a, -1, a) for a, s in shares.items())
        return least % product, product

    least, step = candidates({a: key % a for a in moduli[:5]})
    assert key in range(least, 2**48, step)
    assert len(range(least, 2**48, step)) < 2**8

    sharing = Sharing(10, 6, key_bits=48)
    shares = sharing.split(key.to_bytes(6))
    least, step = candidates({sharing.moduli[i - 1]: shares[i] for i in range(1, 6)})
    for guess in (0, 1, key ^ 1, 2**48 - 1):
        hidden = least + step * ((guess - least) * pow(step, -1, 2**48) % 2**48)
        assert hidden % 2**48 == guess
        assert hidden < sharing.span


def test_every_quorum_of_shamir_shares_gives_the_seed_and_fewer_do_not():
    assert gmpy2.next_prime(2**256) == shamir.PRIME
    holders, seed = [1, 2, 4, 7, 8, 9, 11, 30, 31, 128], b"\xff" * 32
    shares = dict(
        zip(holders, map(int.from_bytes, shamir.split_secret(seed, 6, holders)), strict=True)
    )
    for size in (5, 6):
        for some in combinations(holders, size):
            terms = zip(shamir.weights_at_zero(some), some, strict=True)
            found = sum(weight * shares[holder] for weight, holder in terms) % shamir.PRIME
            assert (found == int.from_bytes(seed)) == (size == 6)


def test_the_default_quorum_is_always_safe():
    sizes = [2, 3, 4, 5, 6, 10]
    assert [default_quorum(m, default_colluders(m)) for m in sizes] == [2, 3, 3, 4, 4, 6]
    for m in range(2, 129):
        c = default_colluders(m)
        assert masking_problem(m, default_quorum(m, c), c) is None
        for t in range(1, m + 2):
            assert (masking_problem(m, t, c) is None) == (c + 2 <= t <= m < 2 * t - c)
    assert masking_problem(129, 100, 1)
