"""A party's keys: Ed25519 to sign, RSA to receive sealed boxes, X25519 to agree on masks."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, cast

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import BaseModel, ConfigDict, Field

from fedfire.privacy.refusals import Malformed, WrongRoster
from fedfire.privacy.wire import Buffer, as_text, labelled, split

_DER = serialization.Encoding.DER


class PublicKeys(BaseModel):
    """In hexadecimal, as the roster holds them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ed25519: str = Field(pattern="^[0-9a-f]{64}$")
    x25519: str = Field(pattern="^[0-9a-f]{64}$")
    rsa_modulus: str = Field(pattern="^[1-9a-f][0-9a-f]{254,1022}[13579bdf]$")

    @cached_property
    def sealing(self) -> rsa.RSAPublicKey:
        return rsa.RSAPublicNumbers(65537, int(self.rsa_modulus, 16)).public_key()

    def signed(self, signature: Buffer, content: bytes) -> bool:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.ed25519))
        try:
            key.verify(bytes(signature), content)
        except InvalidSignature:
            return False
        return True


@dataclass(frozen=True, repr=False)
class Keys:
    signing: Ed25519PrivateKey
    exchange: X25519PrivateKey
    sealing: rsa.RSAPrivateKey
    shared: bytes = field(default=b"")
    """A secret that all sites hold alike. Only `paillier` has one."""

    @classmethod
    def generate(cls, rsa_bits: int, shared: bytes = b"") -> Self:
        sealing = rsa.generate_private_key(65537, rsa_bits)
        return cls(Ed25519PrivateKey.generate(), X25519PrivateKey.generate(), sealing, shared)

    @cached_property
    def public(self) -> PublicKeys:
        return PublicKeys(
            ed25519=self.signing.public_key().public_bytes_raw().hex(),
            x25519=self.exchange.public_key().public_bytes_raw().hex(),
            rsa_modulus=f"{self.sealing.public_key().public_numbers().n:x}",
        )

    def secret_with(self, peer: PublicKeys) -> bytes:
        try:
            return self.exchange.exchange(
                X25519PublicKey.from_public_bytes(bytes.fromhex(peer.x25519))
            )
        except ValueError as error:
            raise WrongRoster("a site's X25519 key gives an all-zero secret") from error

    def to_bytes(self) -> bytes:
        pkcs8 = self.sealing.private_bytes(
            _DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        raw = (self.signing.private_bytes_raw(), self.exchange.private_bytes_raw())
        return labelled("keys", *raw, pkcs8, self.shared)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        label, signing, exchange, pkcs8, shared = split(content, 5)
        if as_text(label) != "v1/keys":
            raise Malformed("these are not keys of a format that this fedfire reads")
        try:
            # Proving the primes again takes longer than making them, and they are the party's own.
            sealing = serialization.load_der_private_key(
                pkcs8, None, unsafe_skip_rsa_key_validation=True
            )
            return cls(
                Ed25519PrivateKey.from_private_bytes(signing),
                X25519PrivateKey.from_private_bytes(exchange),
                cast(rsa.RSAPrivateKey, sealing),
                bytes(shared),
            )
        except ValueError as error:
            raise Malformed("a private key is damaged") from error
