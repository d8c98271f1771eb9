"""How a site shows the gateway who it is, and how the gateway says no.

The key, time and signature headers are Flower's.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedfire.privacy.keys import Keys
from fedfire.privacy.primitives import derive

PROTOCOL = 1
"""Raise it with any change to messages, plans or features that the other side could not follow."""
REVISION = 2
"""Raise it with an addition that the other side may do without. The first release sends none."""

HELLO, ROSTER_ROUTE, STANDINGS_ROUTE = "/fedfire/hello", "/fedfire/roster", "/fedfire/board"
KEY, TIME, SIGNATURE = "flwr-public-key", "flwr-timestamp", "flwr-signature"
SPEAKS, ROSTER, NODE, REASON = (f"fedfire-{w}" for w in ("protocol", "roster", "node", "reason"))
RUNS = "fedfire-revision"

AHEAD_S, BEHIND_S = 5, 305
"""How far from the coordinator's clock a signed time may be. These are Flower's limits."""
BACKDATED_S = 10
"""A site signs a time that is this far back, since the limit ahead is the narrow one."""

_ECDSA = ec.ECDSA(hashes.SHA256())


class Rejection(StrEnum):
    STRANGER = "not enrolled"
    CLOCK = "its clock is wrong"
    OLDER = "it must upgrade fedfire"
    NEWER = "the coordinator must upgrade fedfire"
    ROSTER = "it has another roster"
    RESTARTED = "the coordinator has restarted"


def link_key(keys: Keys) -> ec.EllipticCurvePrivateKey:
    """Flower takes only NIST curves. This key is derived, so that a site has one secret file."""
    scalar = derive(keys.signing.private_bytes_raw(), "link", size=31)
    return ec.derive_private_key(int.from_bytes(scalar) + 1, ec.SECP256R1())


def as_hex(key: ec.EllipticCurvePublicKey) -> str:
    point = serialization.PublicFormat.CompressedPoint
    return key.public_bytes(serialization.Encoding.X962, point).hex()


def from_hex(text: str) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), bytes.fromhex(text))


def as_pem(key: ec.EllipticCurvePublicKey) -> bytes:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_bytes(serialization.Encoding.PEM, form)


def as_header(key: ec.EllipticCurvePublicKey) -> str:
    return b64encode(as_pem(key)).decode()


def signed_headers(key: ec.EllipticCurvePrivateKey, now_s: float) -> dict[str, str]:
    time = datetime.fromtimestamp(now_s, UTC).isoformat()
    signature = b64encode(key.sign(time.encode(), _ECDSA)).decode()
    return {KEY: as_header(key.public_key()), TIME: time, SIGNATURE: signature}


def signed_time_s(key: ec.EllipticCurvePublicKey, headers: Mapping[str, str]) -> float | None:
    """None unless this key signed the headers."""
    try:
        key.verify(b64decode(headers[SIGNATURE], validate=True), headers[TIME].encode(), _ECDSA)
        return datetime.fromisoformat(headers[TIME]).timestamp()
    except (KeyError, ValueError, InvalidSignature):
        return None
