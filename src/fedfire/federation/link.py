"""How bytes reach sites and come back. A link never knows what they mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fedfire.privacy.wire import Buffer
from fedfire.progress import track

Addressed = tuple[str, Buffer]
"""A site's name, and bytes to or from it."""


@dataclass(frozen=True)
class Requests:
    """One for each of these sites. Each is made when it is wanted, and again if it is lost."""

    sites: Sequence[str]
    make: Callable[[str], Buffer]
    max_reply_bytes: int
    absence_reasons: dict[str, str] = field(default_factory=dict)
    """The link notes here what it knows of why a site gave no reply."""
    revisions: dict[str, int] = field(default_factory=dict)
    """The link notes here, before it asks for a site's request, which fedfire that site runs."""

    def __iter__(self) -> Iterator[Addressed]:
        return ((name, self.make(name)) for name in self.sites)


class Link(Protocol):
    def exchange(self, requests: Requests) -> Iterator[Addressed]:
        """Yield replies one at a time, until all are in or the link's deadline has passed.

        Replies may be missing, repeated, late or forged.
        """


@dataclass(frozen=True)
class LocalLink:
    """Sites in this process, served in turn. One that returns None has gone silent."""

    sites: Mapping[str, Callable[[Buffer], Buffer | None]]

    def exchange(self, requests: Requests) -> Iterator[Addressed]:
        for name, request in track(requests, "Sites", len(requests.sites)):
            if (reply := self.sites[name](request)) is not None:
                yield name, reply
