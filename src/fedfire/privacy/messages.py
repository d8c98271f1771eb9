"""The signed envelope round everything that one party sends another."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from fedfire.privacy import refusals
from fedfire.privacy.primitives import MAX_PLAINTEXT_BYTES
from fedfire.privacy.roster import Party, Roster
from fedfire.privacy.wire import (
    Buffer,
    Field,
    as_integer,
    as_text,
    enc_large,
    labelled,
    pieces,
    sha256,
    split,
)

SLACK_BYTES = 4 * 2**20
"""Room beside the arrays for keys, shares and signatures, at the most sites that a scheme takes."""
MAX_MESSAGE_BYTES = MAX_PLAINTEXT_BYTES + SLACK_BYTES
_FORMAT = "v1/message"


@dataclass(frozen=True)
class Message:
    kind: str
    roster: bytes
    round: int
    sender: int
    recipient: int
    signature: bytes
    body: memoryview


class Preamble:
    """Fields that begin the bodies of many messages. They are hashed once for all of them."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields
        self._hash = hashlib.sha256()
        for piece in pieces(*fields):
            self._hash.update(piece)

    def digest_with(self, rest: Sequence[Field]) -> bytes:
        whole = self._hash.copy()
        for piece in pieces(*rest):
            whole.update(piece)
        return whole.digest()


NO_PREAMBLE = Preamble()


def sign(
    sender: Party,
    kind: str,
    round: int,
    recipient: int,
    body: Sequence[Field],
    preamble: Preamble = NO_PREAMBLE,
) -> Buffer:
    address = (sender.roster.digest, round, sender.index, recipient)
    signature = sender.keys.signing.sign(labelled(kind, *address, preamble.digest_with(body)))
    return enc_large(_FORMAT, kind, *address, signature, [*preamble.fields, *body])


def parse(content: Buffer) -> Message:
    """The envelope's word for itself. Trust it only for bytes that have passed `verify`."""
    format, kind, roster, round, sender, recipient, signature, body = split(content, 8)
    if as_text(format) != _FORMAT:
        raise refusals.Malformed("the message is of another format, perhaps a later fedfire's")
    numbers = as_integer(round), as_integer(sender), as_integer(recipient)
    if len(roster) != 32 or len(signature) != 64:
        raise refusals.Malformed("the envelope is damaged")
    return Message(as_text(kind), bytes(roster), *numbers, bytes(signature), body)


def verify(
    recipient: Party, sender: int, content: Buffer, max_bytes: int = MAX_MESSAGE_BYTES
) -> Message:
    if len(content) > max_bytes:
        raise refusals.Oversize(f"{len(content):,} bytes came where {max_bytes:,} are the most")
    return verify_between(recipient.roster, sender, recipient.index, content)


def verify_between(roster: Roster, sender: int, recipient: int, content: Buffer) -> Message:
    """Anyone who has the roster can check a message."""
    message = parse(content)
    if message.roster != roster.digest:
        raise refusals.WrongRoster("the message was signed under another roster")
    if message.sender != sender:
        raise refusals.WrongSender(f"the message is from party {message.sender}, not {sender}")
    if message.recipient != recipient:
        raise refusals.WrongRecipient(f"the message is for party {message.recipient}")
    address = (message.roster, message.round, sender, recipient)
    signed = labelled(message.kind, *address, sha256([message.body]))
    if not roster.keys_of(sender).signed(message.signature, signed):
        raise refusals.BadSignature("the message was altered or forged")
    return message
