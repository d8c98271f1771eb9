"""Key derivation and encryption. Ciphers come from `cryptography`, secrets from the system."""

import os

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedfire.privacy.refusals import Malformed, Oversize, Undecryptable
from fedfire.privacy.wire import Buffer, Field, enc, labelled, sha256, split

KEY_BYTES = 32
MAX_PLAINTEXT_BYTES = 2**30
_NONCE_BYTES = 12
_TAG_BYTES = 16
OVERHEAD_BYTES = _NONCE_BYTES + _TAG_BYTES
BLOCK_SLACK_BYTES = 16
"""A stream may want this much more room for its output than its input takes."""


def fresh_key() -> bytes:
    return os.urandom(KEY_BYTES)


def hkdf(key: bytes, info: bytes, size: int) -> bytes:
    return HKDF(SHA256(), size, salt=None, info=info).derive(key)


def derive(key: bytes, label: str, *fields: Field, size: int = KEY_BYTES) -> bytes:
    return hkdf(key, labelled(label, *fields), size)


def encrypt(key: bytes, context: bytes, plaintext: Buffer) -> memoryview:
    """AES-GCM: a random nonce, the ciphertext and the tag."""
    if len(plaintext) > MAX_PLAINTEXT_BYTES:
        raise Oversize("more than 1 GiB cannot be encrypted at once; choose a smaller network")
    nonce = os.urandom(_NONCE_BYTES)
    box = np.empty(len(plaintext) + OVERHEAD_BYTES, np.uint8).data
    box[:_NONCE_BYTES] = nonce
    AESGCM(key).encrypt_into(nonce, plaintext, context, box[_NONCE_BYTES:])
    return box


def decrypt(key: bytes, context: bytes, box: Buffer) -> memoryview:
    if len(box) < OVERHEAD_BYTES:
        raise Malformed("a ciphertext is too short")
    plaintext = np.empty(len(box) - OVERHEAD_BYTES, np.uint8).data
    try:
        AESGCM(key).decrypt_into(box[:_NONCE_BYTES], box[_NONCE_BYTES:], context, plaintext)
    except InvalidTag as error:
        raise Undecryptable("a ciphertext was altered, or made for another key or round") from error
    return plaintext


def decryption(key: bytes, context: bytes, box: Buffer) -> tuple[CipherContext, Buffer]:
    """`decrypt` as a stream and its input. The output is unproven until `finalize` returns."""
    mode = modes.GCM(bytes(box[:_NONCE_BYTES]), bytes(box[-_TAG_BYTES:]))
    stream = Cipher(algorithms.AES(key), mode).decryptor()
    stream.authenticate_additional_data(context)
    return stream, box[_NONCE_BYTES:-_TAG_BYTES]


def keystream(seed: bytes, counter: bytes = bytes(16)) -> CipherContext:
    """AES-256-CTR. A seed makes one mask only, so the counter can start at zero."""
    return Cipher(algorithms.AES256(seed), modes.CTR(counter)).encryptor()


def seal(recipient: rsa.RSAPublicKey, label: bytes, plaintext: Buffer) -> bytes:
    """Encrypt for one party, who must know `label` to open it."""
    key = fresh_key()
    return enc(recipient.encrypt(key, _oaep(label)), encrypt(key, label, plaintext))


def unseal(own: rsa.RSAPrivateKey, label: bytes, sealed: Buffer) -> memoryview:
    wrapped, box = split(sealed, 2)
    problem = Undecryptable("a sealed box was altered, or made for another party or round")
    try:
        key = own.decrypt(bytes(wrapped), _oaep(label))
    except ValueError as error:
        raise problem from error
    if len(key) != KEY_BYTES:
        raise problem
    return decrypt(key, label, box)


def _oaep(label: bytes) -> padding.OAEP:
    return padding.OAEP(padding.MGF1(SHA256()), SHA256(), sha256([label]))
