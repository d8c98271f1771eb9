"""Keys that last for one round, so that a key that is stolen later opens none of its uploads.

A site announces the public half in its signed `ready` reply. A site of the first release announces
nothing, and that signed, empty reply is the only proof on which its peers do without its key.
"""

from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedfire.privacy import messages
from fedfire.privacy.primitives import KEY_BYTES
from fedfire.privacy.refusals import Malformed, WeakerScheme
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.privacy.wire import Buffer, sized, split

READY = "ready"


def public_half(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def round_secrets(
    party: Party, round: int, cohort: Sequence[int], private: bytes, replies: Buffer
) -> list[bytes]:
    """What this site shares with each of the cohort. It is empty for one that has no round key."""
    own, secrets = X25519PrivateKey.from_private_bytes(private), []
    for peer, reply in zip(cohort, split(replies, len(cohort)), strict=True):
        message = messages.verify_between(party.roster, peer, COORDINATOR, reply)
        # A site of the first release is not asked again before the evaluation.
        rounds = (round,) if message.body else (round, round - 1)
        if message.kind != READY or message.round not in rounds:
            raise WeakerScheme(f"the task does not hold the round key of site {peer}")
        public = bytes(sized(split(message.body, 1)[0], KEY_BYTES)) if message.body else b""
        if peer == party.index and public != public_half(private):
            raise WeakerScheme("the task holds another round key than this site announced")
        try:
            secrets.append(public and own.exchange(X25519PublicKey.from_public_bytes(public)))
        except ValueError as error:
            raise Malformed(f"the round key of site {peer} gives an all-zero secret") from error
    return secrets
