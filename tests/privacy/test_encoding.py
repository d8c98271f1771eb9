import numpy as np
import pytest

from fedfire.errors import UsageError
from fedfire.privacy.encoding import ArraySpec, Encoding, Unencodable
from fedfire.privacy.primitives import keystream
from fedfire.privacy.random_masks import apply_masks
from fedfire.privacy.refusals import RoundFailed
from tests.support.parties import SLOTS, arrays_of


def test_the_bytes_are_little_endian_words_and_a_check_word():
    encoding = Encoding(
        [ArraySpec("a", (2,), "real", 26, 32), ArraySpec("b", (), "int", 8, 64)], sites=4
    )
    encoded = encoding.encode({"a": np.array([1.0, -0.3]), "b": np.array(-2)})
    assert encoded.tobytes().hex() == "04000000ffffffff" + "fe" + "ff" * 7 + "00" * 8


@pytest.mark.parametrize("sites", [1, 3, 16, 17])
def test_integers_add_exactly_and_reals_within_the_stated_error(sites):
    encoding = Encoding(SLOTS, sites)
    encoded = encoding.zeros()
    for site in range(sites):
        encoding.add(encoded, encoding.encode(arrays_of(site)).data)
    total = encoding.decode(encoded)
    for slot in SLOTS:
        truth = np.sum([arrays_of(site)[slot.name] for site in range(sites)], axis=0)
        allowed = sites * 2.0 ** (-encoding.scale_bits(slot) - 1) * (slot.kind == "real")
        assert total[slot.name].shape == slot.shape
        assert (
            np.abs(total[slot.name] - truth)
            <= allowed + 4 * np.spacing(truth * 1.0) * (allowed > 0)
        ).all()


def test_an_array_longer_than_a_block_is_encoded_whole():
    values = np.random.default_rng(0).normal(size=200_001).astype(np.float32)
    encoding = Encoding([ArraySpec("a", values.shape, "real", 3, 32)], 2)
    naive = np.rint(values.astype(np.float64) * 2**26).astype("<i4").tobytes()
    assert encoding.encode({"a": values}).tobytes() == naive + bytes(8)


def test_a_layout_that_could_overflow_is_refused():
    assert Encoding([ArraySpec("a", (1,), "int", 27, 32)], 8).site_bits == 3
    with pytest.raises(UsageError, match="9 sites"):
        Encoding([ArraySpec("a", (1,), "int", 27, 32)], 9)


@pytest.mark.parametrize(
    "change",
    [
        {"weights": np.full((3, 23), np.nan)},
        {"weights": np.full((3, 23), -np.inf)},
        {"weights": np.full((3, 23), 16.001)},
        {"weights": np.zeros((23, 3))},
        {"counter": np.array(0.5)},
        {"histogram": np.full(5, -1025)},
        {"extra": np.zeros(1)},
    ],
)
def test_a_value_that_does_not_fit_is_never_clipped(change):
    with pytest.raises(Unencodable):
        Encoding(SLOTS, 3).encode(arrays_of(1) | change)


def test_a_mask_left_on_spoils_the_check_word():
    encoding = Encoding(SLOTS, 3)
    encoded = encoding.zeros()
    apply_masks(encoding, encoded, [(bytes(32), True)])
    assert encoded[:4].view("<u4")[0] == 0x78C095DC
    with pytest.raises(RoundFailed, match="check word"):
        encoding.decode(encoded)


def test_masking_by_blocks_equals_one_keystream_added_word_by_word():
    encoding = Encoding(
        [ArraySpec("a", (70_001,), "int", 9, 32), ArraySpec("b", (40_000,), "int", 9, 64)], 2
    )
    encoded = encoding.encode({"a": np.full(70_001, -5), "b": np.full(40_000, 7)})
    apply_masks(encoding, encoded, [(b"p" * 32, True), (b"q" * 32, False)])
    p, q = (keystream(seed * 32).update(bytes(encoding.size_bytes)) for seed in (b"p", b"q"))
    narrow = np.frombuffer(p, "<i4", 70_001) - np.frombuffer(q, "<i4", 70_001) - 5
    wide = np.frombuffer(p, "<i8", 40_000, 280_004) - np.frombuffer(q, "<i8", 40_000, 280_004) + 7
    assert encoded.tobytes()[:-8] == narrow.tobytes() + wide.tobytes()
