"""Encrypting every message between the coordinator and an upgraded site, inside TLS."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import ConfigDict, ValidationError

from fedfire.consortium.withdrawal_log import SumId, Withdrawal
from fedfire.federation.link import Addressed, Link, Requests
from fedfire.privacy.primitives import decrypt, derive, encrypt
from fedfire.privacy.refusals import Malformed, Refusal
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.privacy.wire import Buffer, enc, enc_large, split
from fedfire.storage.records import Record

_FORMAT = "v1/private"
_REVISION = 2
"""The first that has these envelopes."""

NoModel = Literal["too few sites", "held", "failed"]


class Notices(Record):
    """What the coordinator tells a site beside each request."""

    model_config = ConfigDict(extra="ignore")

    is_in_sums: bool = False
    """The sums that the run adds to hold pictures from a site of this name."""
    withdrawals: tuple[Withdrawal, ...] = ()
    no_model: NoModel | None = None
    """Why a run ended without one."""
    sums: tuple[SumId, ...] | None = None
    """At the end of a run, all the sums that the next would add to."""


def is_private(content: Buffer) -> bool:
    return bytes(content[: len(enc(_FORMAT))]) == enc(_FORMAT)


def enclose(party: Party, peer: int, message: Buffer, notices: Notices | None = None) -> Buffer:
    inside = enc_large(message, (notices or Notices()).model_dump_json())
    return enc_large(_FORMAT, encrypt(_key(party, party.index, peer), b"", inside))


def disclose(party: Party, peer: int, envelope: Buffer) -> tuple[Buffer, Notices]:
    inside = decrypt(_key(party, peer, party.index), b"", split(envelope, 2)[1])
    message, notices = split(inside, 2)
    try:
        return message, Notices.model_validate_json(bytes(notices))
    except ValidationError as error:
        raise Malformed("the notices cannot be read") from error


def _key(party: Party, sender: int, recipient: int) -> bytes:
    peer = recipient if sender == party.index else sender
    secret = party.keys.secret_with(party.roster.keys_of(peer))
    return derive(secret, "private", party.roster.digest, sender, recipient)


@dataclass(frozen=True)
class PrivateLink:
    """The coordinator's end. A site of the first release gets its messages as they are."""

    link: Link
    party: Party
    notices_for: Callable[[str], Notices]

    def exchange(self, requests: Requests) -> Iterator[Addressed]:
        assert self.party.index == COORDINATOR
        indices = {name: index for index, name in self.party.roster.names.items()}

        def make(name: str) -> Buffer:
            if requests.revisions.get(name, _REVISION) < _REVISION:
                return requests.make(name)
            return enclose(self.party, indices[name], requests.make(name), self.notices_for(name))

        for name, reply in self.link.exchange(replace(requests, make=make)):
            if is_private(reply):
                with suppress(Refusal):  # Left as it is, it counts as a malformed message.
                    reply = disclose(self.party, indices[name], reply)[0]
            yield name, reply
            del reply
