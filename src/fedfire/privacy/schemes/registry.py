"""Every scheme by name, with all that the rest of fedfire must know of it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from fedfire.privacy.quorum import MAX_MASKED_SITES, MAX_SITES, majority

if TYPE_CHECKING:
    from fedfire.privacy.schemes.interface import Aggregator, Contributor


@dataclass(frozen=True)
class Scheme:
    name: str
    sides: str
    """Its module, which has `CONTRIBUTOR` and `AGGREGATOR`. It may need an extra, so it is imported
    only when it is used."""
    hides: str
    shows: str
    """Two sentences for the report. They may name the {quorum} and the {honest} sites in a sum."""
    upload: str = "encrypted"
    """How a site's log describes what it sent."""
    warning: str | None = None
    """What a site must know before it takes part."""
    max_sites: int = MAX_SITES
    between_machines: bool = False
    is_protected: bool = True
    hides_single_uploads: bool = False
    """Even from a coordinator that cheats, as long as no more sites collude than was agreed."""
    needs_dealer: bool = False
    needs_shared_key: bool = False
    uses_aes_bits: bool = False

    @property
    def contributor(self) -> type["Contributor"]:
        side: type[Contributor] = import_module(self.sides).CONTRIBUTOR
        return side

    @property
    def aggregator(self) -> type["Aggregator"]:
        side: type[Aggregator] = import_module(self.sides).AGGREGATOR
        return side

    def min_quorum(self, colluders: int) -> int:
        """A sum must hold two sites that the coordinator cannot see into."""
        if not self.is_protected:
            return 1
        return colluders + 2 if self.hides_single_uploads else 2

    def round_quorum(self, sites: int, quorum: int, colluders: int) -> int:
        """A round with more sites than usual, such as the evaluation, needs a larger majority."""
        return max(quorum, majority(sites, colluders)) if self.hides_single_uploads else quorum


MASKED = Scheme(
    "masked",
    "fedfire.privacy.schemes.masked",
    hides="Each site's update is hidden from outsiders, from other sites and from the coordinator."
    " The coordinator learns who took part, and one sum in each round. That sum holds at least"
    " {honest} that do not collude with it.",
    shows="The coordinator sees the sum. The construction has no published proof in this exact"
    " form, and no independent audit.",
    upload="masked",
    max_sites=MAX_MASKED_SITES,
    between_machines=True,
    hides_single_uploads=True,
)
THRESHOLD = Scheme(
    "threshold",
    "fedfire.privacy.schemes.threshold",
    hides="Each site's update is hidden from outsiders and from other sites. It is hidden from the"
    " coordinator only until {quorum} sites have uploaded.",
    shows="Once {quorum} sites have uploaded, the coordinator can read each one's update. The"
    " dealer can read any upload that it gets hold of.",
    warning="This consortium uses the scheme threshold. Once enough sites have uploaded, the"
    " coordinator can read your site's own update.",
    between_machines=True,
    needs_dealer=True,
    uses_aes_bits=True,
)
PAILLIER = Scheme(
    "paillier",
    "fedfire.privacy.schemes.paillier",
    hides="Each site's update is hidden from outsiders, and from a coordinator that follows the"
    " rules.",
    shows="The coordinator sees the sum. Every site holds the same private key, so a coordinator"
    " that cheats can have a single upload decrypted.",
    needs_shared_key=True,
)
PLAIN = Scheme(
    "plain",
    "fedfire.privacy.schemes.plain",
    hides="Only the pictures themselves stay hidden.",
    shows="Anyone who sees the messages can read each site's update.",
    upload="not encrypted",
    is_protected=False,
)
SCHEMES = {scheme.name: scheme for scheme in (MASKED, THRESHOLD, PAILLIER, PLAIN)}
REMOTE_SCHEMES = tuple(name for name, scheme in SCHEMES.items() if scheme.between_machines)
DEFAULT_SCHEME, ONE_SITE_SCHEME = MASKED.name, PLAIN.name

if TYPE_CHECKING:
    SchemeName = str
    RemoteSchemeName = str
else:
    SchemeName, RemoteSchemeName = Literal[tuple(SCHEMES)], Literal[REMOTE_SCHEMES]
