"""What every scheme has: a site's side, a coordinator's side, and the round that binds them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self, TypeAlias, TypeVar

from fedfire.privacy.encoding import Encoded, Encoding
from fedfire.privacy.messages import NO_PREAMBLE, Preamble
from fedfire.privacy.quorum import MAX_SITES
from fedfire.privacy.refusals import BadCohort, BelowQuorum, Malformed, Refusal, WeakerScheme
from fedfire.privacy.roster import Party, Roster
from fedfire.privacy.wire import Buffer, Field, as_integer, as_integers, enc, hash_of, split

T = TypeVar("T")


@dataclass(frozen=True)
class RoundContext:
    number: int
    cohort: tuple[int, ...]
    quorum: int
    ctx: bytes
    """Binds the roster, round, cohort, task and layout. Keys and masks hang on it."""

    @classmethod
    def of(
        cls,
        roster: Roster,
        number: int,
        cohort: tuple[int, ...],
        quorum: int,
        task_digest: bytes,
        encoding: Encoding,
    ) -> Self:
        ctx = hash_of("ctx", roster.digest, number, cohort, task_digest, encoding.digest)
        return cls(number, cohort, quorum, ctx)

    def to_bytes(self) -> bytes:
        return enc(self.number, self.cohort, self.quorum, self.ctx)

    @classmethod
    def from_bytes(cls, content: Buffer) -> Self:
        number, cohort, quorum, ctx = split(content, 4)
        return cls(
            as_integer(number), as_integers(cohort, MAX_SITES), as_integer(quorum), bytes(ctx)
        )


@dataclass(frozen=True)
class PhaseReply:
    """A site's reply in a phase after the upload."""

    subject: bytes
    """What the site commits to. It answers for one subject in each phase of a round, ever."""
    body: Sequence[Field]
    upload_is_void: bool = False
    """The site has proof that its upload can never be opened."""
    summed: tuple[int, ...] = ()
    """The sites whose sum this reply agrees to open."""


@dataclass(frozen=True)
class PhaseRequest:
    """The coordinator's request in a phase after the upload."""

    phase: str
    sites: Sequence[int]
    body: Callable[[int], Sequence[Field]]
    preamble: Preamble = NO_PREAMBLE
    is_receipt: bool = False
    """The round needs no reply, and a site that misses the request should be shown it later."""


@dataclass(frozen=True)
class OpenedSum:
    total: Encoded
    sites: Sequence[int]


Replies: TypeAlias = Mapping[int, Buffer]
Protect: TypeAlias = Callable[[Encoded], Sequence[Field]]
Aggregating: TypeAlias = Generator[PhaseRequest, Replies, OpenedSum]


class ProgressTracker(Protocol):
    """Passes on the items of a slow loop, so that its caller can show how far it is."""

    def __call__(self, items: Iterable[T], label: str, total: int) -> Iterable[T]: ...


def untracked(items: Iterable[T], label: str, total: int) -> Iterable[T]:
    return items


@dataclass(frozen=True)
class Contributor(ABC):
    """A site's side of a scheme."""

    party: Party
    track: ProgressTracker = untracked
    round_secrets: Mapping[int, bytes] = field(default_factory=dict, repr=False)
    """What it shares with each other site for this round alone."""

    @staticmethod
    def make_shared_key(bits: int) -> tuple[str | None, bytes]:
        """If all sites share a key: its public part for the roster, and the secret for each."""
        return None, b""

    @staticmethod  # noqa: B027
    def check_size(encoding: Encoding) -> None:
        """Raise if the arrays are too large for this scheme."""

    @staticmethod
    def slow_encryptions(roster: Roster, encoding: Encoding) -> tuple[int, Callable[[], object]]:
        """How many slow encryptions an upload takes, and a function that makes one to be timed."""
        return 0, lambda: None

    def admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect:
        """Refuse an unsafe round before any work is done, or say how to make the upload."""
        roster, cohort = self.party.roster, round.cohort
        if round.quorum < roster.terms.quorum:
            raise WeakerScheme(f"the task lowers the quorum to {round.quorum}")
        if list(cohort) != sorted(roster.names.keys() & set(cohort)):
            raise BadCohort("the cohort is out of order, repeats a site or holds a stranger")
        if self.party.index not in cohort or len(cohort) < round.quorum:
            raise BadCohort("the cohort leaves this site out, or is smaller than the quorum")
        return self._admit(round, encoding, attachment)

    @abstractmethod
    def _admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect: ...

    def answer(
        self, round: RoundContext, phase: str, body: Buffer, agreed: Mapping[str, bytes]
    ) -> PhaseReply:
        """`agreed` holds the subjects of this site's earlier answers in the round, by phase."""
        raise Malformed("the scheme has no such phase")


class Aggregator(ABC):
    """The coordinator's side of a scheme, for one round."""

    keying: ClassVar[str]
    """Where the sites' keys come from, for the log. It may name the {quorum}."""
    opening: ClassVar[str]
    """What the coordinator does to open the sum, for the log."""

    def __init__(self, party: Party, round: RoundContext, encoding: Encoding) -> None:
        self.party = party
        self.round = round
        self.encoding = encoding
        self.problems: dict[int, str] = {}
        """Why each rejected site was left out."""
        self.upgraded: Collection[int] = ()
        """The sites that know the phases which the first release lacked."""
        self.decide: Callable[[str, Sequence[int]], Sequence[int]] = lambda what, sites: sites
        """Fixes a set of sites, so that a resumed round makes the same choice."""

    @property
    def upload_bytes(self) -> int:
        """The size of an upload's arrays, without keys and shares."""
        return self.encoding.size_bytes

    @abstractmethod
    def collect(self, uploads: Replies) -> Aggregating:
        """Yield each further request, be sent its replies, and return the sum."""

    def _accept(
        self, what: str, replies: Replies, read: Callable[[int, Buffer], T]
    ) -> dict[int, T]:
        """`read` each reply in turn, leave out those that it refuses, and insist on a quorum.

        Too few replies are not even read: below the quorum the coordinator must learn nothing.
        """
        if len(replies) < self.round.quorum:
            raise BelowQuorum(what, len(replies), self.round.quorum)
        good = {}
        for site in sorted(replies):
            try:
                good[site] = read(site, replies[site])
            except Refusal as refusal:
                self.problems[site] = refusal.code
        if len(good) < self.round.quorum:
            raise BelowQuorum(f"sound {what}", len(good), self.round.quorum)
        return good
