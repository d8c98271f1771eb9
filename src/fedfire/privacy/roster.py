"""Who is in a consortium, under which scheme. Every signature is bound to this file's digest."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fedfire.privacy.keys import Keys, PublicKeys
from fedfire.privacy.quorum import MAX_SITES
from fedfire.privacy.refusals import WrongRoster, WrongSender
from fedfire.privacy.schemes.registry import SCHEMES, Scheme, SchemeName
from fedfire.privacy.wire import sha256

AesBits = Literal[128, 192, 256]
ModulusBits = Literal[1024, 2048, 3072, 4096]

LinkKey = Annotated[str, Field(pattern="^0[23][0-9a-f]{64}$")]
"""A compressed P-256 point, by which the gateway knows a site on another machine."""

COORDINATOR = 0
DEALER = 2**32
SECURE_MODULUS_BITS = 2048


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class RosterTerms(_Strict):
    scheme: SchemeName
    quorum: int = Field(ge=1)
    colluders: int = Field(ge=0)
    aes_bits: AesBits = 128
    rsa_bits: ModulusBits = 3072
    paillier_modulus: str | None = Field(default=None, pattern="^[1-9a-f][0-9a-f]{255,1023}$")
    insecure_paper_parameters: bool = False

    @property
    def scheme_entry(self) -> Scheme:
        return SCHEMES[self.scheme]

    def round_quorum(self, sites: int) -> int:
        """The uploads that a round of so many sites needs."""
        return self.scheme_entry.round_quorum(sites, self.quorum, self.colluders)


class Member(_Strict):
    name: str
    index: int
    keys: PublicKeys
    link_key: LinkKey | None = None


class _RosterFile(_Strict):
    version: Literal[1]
    id: str
    terms: RosterTerms
    coordinator: PublicKeys
    dealer: PublicKeys | None
    sites: tuple[Member, ...] = Field(min_length=1, max_length=MAX_SITES)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        terms, sites, scheme = self.terms, self.sites, self.terms.scheme_entry
        everyone = [self.coordinator, *(site.keys for site in sites), *filter(None, [self.dealer])]
        shortest = min(terms.rsa_bits, 4 * len(terms.paillier_modulus or "") or terms.rsa_bits)
        links = [site.link_key for site in sites if site.link_key]
        problems = {
            "sites are not numbered from 1": [s.index for s in sites]
            != list(range(1, len(sites) + 1)),
            "two sites have one name": len({site.name for site in sites}) < len(sites),
            "two parties have one key": len({keys.ed25519 for keys in everyone}) < len(everyone)
            or len(set(links)) < len(links),
            "the quorum exceeds the sites": terms.quorum > len(sites),
            "it has a dealer or lacks one, against its scheme": scheme.needs_dealer
            != bool(self.dealer),
            "it has a shared key or lacks one, against its scheme": scheme.needs_shared_key
            != bool(terms.paillier_modulus),
            "an RSA key is too short": any(
                int(k.rsa_modulus, 16).bit_length() < terms.rsa_bits for k in everyone
            ),
            "1024-bit keys need insecure_paper_parameters": shortest < SECURE_MODULUS_BITS
            and not terms.insecure_paper_parameters,
        }
        for problem, present in problems.items():
            if present:
                raise ValueError(problem)
        return self


class Roster:
    def __init__(self, content: bytes) -> None:
        try:
            file = _RosterFile.model_validate_json(content)
        except ValidationError as error:
            raise WrongRoster(f"The roster cannot be used: {error.errors()[0]['msg']}.") from error
        self.content = content
        self.digest = sha256([content])
        self.terms = file.terms
        self.sites = file.sites
        self.dealer = file.dealer
        self.names = {site.index: site.name for site in file.sites}
        self._keys = {COORDINATOR: file.coordinator} | {s.index: s.keys for s in file.sites}
        if file.dealer:
            self._keys[DEALER] = file.dealer

    @classmethod
    def draw_up(
        cls,
        terms: RosterTerms,
        coordinator: PublicKeys,
        sites: Mapping[str, PublicKeys],
        dealer: PublicKeys | None = None,
        link_keys: Mapping[str, str] | None = None,
    ) -> Self:
        members = [
            Member(name=name, index=index, keys=sites[name], link_key=(link_keys or {}).get(name))
            for index, name in enumerate(sorted(sites), 1)
        ]
        unchecked = _RosterFile.model_construct(
            version=1,
            id=secrets.token_hex(16),
            terms=terms,
            coordinator=coordinator,
            dealer=dealer,
            sites=tuple(members),
        )
        return cls(unchecked.model_dump_json(indent=1).encode())

    @property
    def fingerprint(self) -> str:
        """To read aloud. At 160 bits, two rosters with one fingerprint would take 2**80 tries."""
        return self.digest[:20].hex(" ", 2)

    def keys_of(self, index: int) -> PublicKeys:
        if index not in self._keys:
            raise WrongSender(f"the roster has no party {index}")
        return self._keys[index]

    def sum_id(self, round: int) -> str:
        """A name for a round's sum that no other round, under any roster, has."""
        return f"{self.digest.hex()[:32]}-{round}"


@dataclass(frozen=True)
class Party:
    """One party's place in a roster, with its private keys."""

    roster: Roster
    index: int
    keys: Keys

    def __post_init__(self) -> None:
        if self.roster.keys_of(self.index).model_dump() != self.keys.public.model_dump():
            raise WrongRoster(f"The roster's entry {self.index} does not hold this party's keys.")
