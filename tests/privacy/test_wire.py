import hashlib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.privacy import wire
from fedfire.privacy.encoding import ArraySpec, Encoding
from fedfire.privacy.refusals import Malformed
from fedfire.privacy.schemes.interface import RoundContext


def test_frozen_encoding():
    assert wire.labelled("x", 258, "é", b"\xff", [1, []]).hex(" ", -4) == (
        "00000004 76312f78 00000008 00000000 00000102 00000002 c3a90000 0001ff00 "
        "00001000 00000800 00000000 00000100 000000"
    )


def test_ctx_is_as_documented():
    def fields(*parts):
        return b"".join(len(part).to_bytes(4) + part for part in parts)

    def number(value):
        return value.to_bytes(8)

    encoding = Encoding([ArraySpec("w", (2,), "real", 3, 32)], 3)
    slot = fields(b"w", fields(number(2)), b"real", number(3), number(32))
    layout_digest = hashlib.sha256(fields(b"v1/layout", fields(slot))).digest()
    cohort = fields(number(1), number(2), number(5))
    spelt = fields(b"v1/ctx", b"R" * 32, number(7), cohort, b"T" * 32, layout_digest)
    round = RoundContext.of(SimpleNamespace(digest=b"R" * 32), 7, (1, 2, 5), 3, b"T" * 32, encoding)
    assert round.ctx == hashlib.sha256(spelt).digest()
    assert RoundContext.from_bytes(round.to_bytes()) == round


@given(st.lists(st.binary(max_size=9), min_size=1, max_size=6))
def test_fields_come_back_as_they_went(fields):
    assert wire.enc_large(*fields) == wire.enc(*fields)
    assert wire.split(wire.enc(*fields), len(fields)) == fields


@pytest.mark.parametrize(
    "content", [b"\0", b"\0\0\0\5abc", b"\xff" * 8, wire.enc(b"a"), wire.enc(b"a", b"b", b"c")]
)
def test_anything_but_two_whole_fields_is_malformed(content):
    with pytest.raises(Malformed):
        wire.split(content, 2)
