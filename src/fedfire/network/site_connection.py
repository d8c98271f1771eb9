"""The state of one site's connection, which the gateway's thread and the link's share."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric import ec

from fedfire.network.credentials import Rejection

SILENT_S = 15
"""A site at work calls every five seconds, and an idle one keeps a call open."""


@dataclass
class SiteConnection:
    name: str
    key: ec.EllipticCurvePublicKey
    node_id: int = 0
    """The SuperLink's number for the site. It changes when the coordinator restarts."""
    heard_s: float | None = None
    """When the gateway last let the site in, on the monotonic clock."""
    revision: int = 1
    rejection: Rejection | None = None
    wake: Callable[[], object] | None = None
    """Set while the site is idle and the gateway holds its call for mail. It ends the wait."""
    has_request: bool = False
    allowance_bytes: int = 0
    """What the site may still upload. It is nothing unless a request awaits its reply."""
    pushes: int = 0
    """Rises with each part of a reply that reaches the SuperLink."""

    def is_connected(self) -> bool:
        is_heard = self.heard_s is not None and time.monotonic() - self.heard_s < SILENT_S
        return not self.rejection and (is_heard or self.wake is not None)
