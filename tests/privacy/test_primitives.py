"""Published answers, through fedfire's own wrappers."""

from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedfire.privacy import primitives
from fedfire.privacy.keys import Keys
from fedfire.privacy.refusals import Malformed, Oversize, Undecryptable, WrongRoster
from tests.support.parties import keys_of

unhex = bytes.fromhex


def test_gcm_specification_case_4(monkeypatch):
    key, nonce = unhex("feffe9928665731c6d6a8f9467308308"), unhex("cafebabefacedbaddecaf888")
    context = unhex("feedfacedeadbeeffeedfacedeadbeefabaddad2")
    plaintext = unhex(
        "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
        "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
    )
    box = nonce + unhex(
        "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
        "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091"
        "5bc94fbc3221a5db94fae95ae7121a47"
    )
    monkeypatch.setattr("os.urandom", lambda size: nonce)
    assert primitives.encrypt(key, context, plaintext) == box
    assert primitives.decrypt(key, context, box) == plaintext
    stream, ciphertext = primitives.decryption(key, context, box)
    assert stream.update(ciphertext) + stream.finalize() == plaintext


def test_nist_sp_800_38a_counter_mode():
    key = unhex("603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4")
    stream = primitives.keystream(key, counter=bytes(range(0xF0, 0x100)))
    block = stream.update(unhex("6bc1bee22e409f96e93d7e117393172a"))
    assert block.hex() == "601ec313775789a5b7a7f504bbf3d228"


def test_rfc_5869_case_3():
    assert primitives.hkdf(b"\x0b" * 22, b"", 42).hex() == (
        "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d9d201395faa4b61a96c8"
    )


def test_rfc_7748_exchange():
    private = unhex("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a")
    alice = replace(keys_of(1), exchange=X25519PrivateKey.from_private_bytes(private))
    public = "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f"
    bob = keys_of(2).public.model_copy(update={"x25519": public})
    shared = "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742"
    assert alice.secret_with(bob).hex() == shared


def test_an_all_zero_secret_is_refused():
    with pytest.raises(WrongRoster):
        keys_of(1).secret_with(keys_of(2).public.model_copy(update={"x25519": "00" * 32}))


def test_rfc_8032_case_2():
    private = unhex("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb")
    keys = replace(keys_of(1), signing=Ed25519PrivateKey.from_private_bytes(private))
    signature = unhex(
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
        "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00"
    )
    assert keys.signing.sign(b"\x72") == signature
    assert keys.public.signed(signature, b"\x72")
    assert not keys.public.signed(signature, b"\x73")


def test_a_sealed_box_opens_only_for_its_reader_under_its_label():
    sealed = primitives.seal(keys_of(1).public.sealing, b"label", b"text")
    assert primitives.unseal(keys_of(1).sealing, b"label", sealed) == b"text"
    assert primitives.seal(keys_of(1).public.sealing, b"label", b"text") != sealed
    for reader, label in ((2, b"label"), (1, b"other")):
        with pytest.raises(Undecryptable):
            primitives.unseal(keys_of(reader).sealing, label, sealed)


def test_encryption_has_a_size_limit(monkeypatch):
    monkeypatch.setattr(primitives, "MAX_PLAINTEXT_BYTES", 10)
    with pytest.raises(Oversize):
        primitives.encrypt(bytes(16), b"", bytes(11))


def test_keys_survive_storage_and_stay_out_of_reprs():
    keys = Keys.from_bytes(keys_of(1).to_bytes())
    assert keys.public.model_dump() == keys_of(1).public.model_dump()
    assert repr(keys.shared) not in repr(keys)
    with pytest.raises(Malformed):
        Keys.from_bytes(keys.to_bytes()[:-9])
