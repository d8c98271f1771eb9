"""How bytes reach sites and come back. A link never knows what they mean."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from fedfire.privacy.wire import Buffer

Addressed = tuple[str, Buffer]
"""A site's name, and bytes to or from it."""


class Link(Protocol):
    def exchange(self, requests: Iterable[Addressed]) -> Iterator[Addressed]:
        """Yield replies one at a time, until all are in or the link's deadline has passed.

        Replies may be missing, repeated, late or forged.
        """


@dataclass(frozen=True)
class LocalLink:
    """Sites in this process, served in turn. One that returns None has gone silent."""

    sites: Mapping[str, Callable[[Buffer], Buffer | None]]

    def exchange(self, requests: Iterable[Addressed]) -> Iterator[Addressed]:
        for name, request in requests:
            if (reply := self.sites[name](request)) is not None:
                yield name, reply
