"""The public files that parties send one another while they set up."""

import re
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from fedfire.errors import ModelError
from fedfire.network import credentials
from fedfire.privacy.keys import PublicKeys
from fedfire.privacy.refusals import WrongRoster
from fedfire.privacy.roster import LinkKey, Roster
from fedfire.privacy.schemes.registry import RemoteSchemeName
from fedfire.storage.records import Record, read_small_file
from fedfire.web.certificates import trusting

MAX_BYTES = 8 * 2**20
NAME = re.compile(r"\w([\w .-]{0,62}\w)?")
"""Of a site. It goes into a file's name, and onto other people's terminals."""


class Invitation(Record):
    format: Literal["invitation"] = "invitation"
    version: Literal[1] = 1
    address: str
    scheme: RemoteSchemeName
    authority: str
    """The one certificate that a site trusts, as PEM."""
    coordinator: PublicKeys

    @field_validator("authority")
    @classmethod
    def _is_a_certificate(cls, pem: str) -> str:
        try:
            # With no text at all, Python would trust the system's authorities instead.
            trusting(pem or "none")
        except (OSError, TypeError) as error:
            raise ValueError("it is not a certificate") from error
        return pem


class JoinRequest(Record):
    format: Literal["request"] = "request"
    version: Literal[1] = 1
    consortium: str
    """The coordinator's signing key."""
    role: Literal["site", "dealer"]
    name: str
    keys: PublicKeys
    link_key: LinkKey

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError("it is not a valid name for a site")
        return name

    @field_validator("link_key")
    @classmethod
    def _is_on_the_curve(cls, key: str) -> str:
        credentials.from_hex(key)
        return key


def read_roster(file: Path) -> Roster:
    """Mail and editors change line ends, which must not change the fingerprint."""
    try:
        return Roster(read_small_file(file, "roster", MAX_BYTES).replace(b"\r\n", b"\n").strip())
    except WrongRoster as error:
        raise ModelError(f"{file}: {error} Get the coordinator's roster.json again.") from error
