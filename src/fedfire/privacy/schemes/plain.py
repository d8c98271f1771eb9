"""Scheme `plain`: signed but not hidden. It is the baseline that the others must equal."""

from fedfire.privacy.encoding import Layout
from fedfire.privacy.schemes.interface import (
    Collecting,
    Collector,
    Contributor,
    Opened,
    Protect,
    Replies,
    Round,
)
from fedfire.privacy.wire import Buffer, sized, split


class PlainContributor(Contributor):
    def _admit(self, round: Round, layout: Layout, attachment: Buffer) -> Protect:
        return lambda encoded: [encoded.data]


class PlainCollector(Collector):
    keying = "No key hides the uploads"
    opening = "adds the uploads as they are"

    def collect(self, uploads: Replies) -> Collecting:
        yield from ()
        total = self.layout.zeros()

        def add(site: int, upload: Buffer) -> None:
            self.layout.add(total, sized(split(upload, 1)[0], self.layout.size_bytes))

        return Opened(total, list(self._accept("uploads", uploads, add)))
