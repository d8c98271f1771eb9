"""Scheme `plain`: signed but not hidden. It is the baseline that the others must equal."""

from fedfire.privacy.encoding import Encoding
from fedfire.privacy.schemes.interface import (
    Aggregating,
    Aggregator,
    Contributor,
    OpenedSum,
    Protect,
    Replies,
    RoundContext,
)
from fedfire.privacy.wire import Buffer, sized, split


class PlainContributor(Contributor):
    def _admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect:
        return lambda encoded: [encoded.data]


class PlainAggregator(Aggregator):
    keying = "No key hides the uploads"
    opening = "adds the uploads as they are"

    def collect(self, uploads: Replies) -> Aggregating:
        yield from ()
        total = self.encoding.zeros()

        def add(site: int, upload: Buffer) -> None:
            self.encoding.add(total, sized(split(upload, 1)[0], self.encoding.size_bytes))

        return OpenedSum(total, list(self._accept("uploads", uploads, add)))


CONTRIBUTOR, AGGREGATOR = PlainContributor, PlainAggregator
