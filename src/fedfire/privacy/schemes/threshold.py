"""Scheme `threshold`, the paper's: uploads stay shut until a quorum of key shares is in.

From then on the coordinator can read each one.
"""

import numpy as np
from cryptography.exceptions import InvalidTag

from fedfire.errors import RunError
from fedfire.privacy import primitives
from fedfire.privacy.encoding import BLOCK_BYTES, Encoded, Encoding
from fedfire.privacy.refusals import Undecryptable
from fedfire.privacy.schemes.interface import (
    Aggregating,
    Aggregator,
    Contributor,
    OpenedSum,
    Protect,
    Replies,
    RoundContext,
)
from fedfire.privacy.tickets import (
    Share,
    check_value,
    open_share,
    open_ticket,
    sharing_of,
    upload_key,
)
from fedfire.privacy.wire import Buffer, enc, sized, split


class ThresholdContributor(Contributor):
    def _admit(self, round: RoundContext, encoding: Encoding, attachment: Buffer) -> Protect:
        ticket = open_ticket(self.party, round.number, attachment)
        context = enc(round.ctx, self.party.index)
        return lambda encoded: [
            primitives.encrypt(ticket.upload_key, context, encoded.data),
            ticket.share,
        ]


class ThresholdAggregator(Aggregator):
    keying = (
        "The dealer's tickets give each a key and a share; {quorum} shares rebuild the round key"
    )
    opening = "rebuilds the key from the shares, decrypts the uploads and adds them"

    def collect(self, uploads: Replies) -> Aggregating:
        yield from ()
        roster, number = self.party.roster, self.round.number
        shares = self._accept("uploads", uploads, self._share)
        key = sharing_of(roster).rebuild({site: share.value for site, share in shares.items()})
        if {share.check for share in shares.values()} != {check_value(key, roster, number)}:
            raise RunError(
                f"The dealer's shares for round {number} do not give its key."
                " Have new tickets dealt."
            )
        total = self.encoding.zeros()

        def add(site: int, upload: Buffer) -> None:
            if site not in shares:
                self._share(site, upload)  # Refuses it again, for the same reason.
            if not self._pour(np.add, total, key, site, upload):
                self._pour(np.subtract, total, key, site, upload)
                raise Undecryptable("the upload was made for another key or task")

        return OpenedSum(total, list(self._accept("uploads", uploads, add)))

    def _share(self, site: int, upload: Buffer) -> Share:
        box, share = split(upload, 2)
        sized(box, self.encoding.size_bytes + primitives.OVERHEAD_BYTES)
        return open_share(self.party, self.round.number, site, share)

    def _pour(self, how: np.ufunc, total: Encoded, key: bytes, site: int, upload: Buffer) -> bool:
        """Decrypt into the sum block by block, so that no site's plaintext is ever held whole."""
        own_key = upload_key(key, self.party.roster, self.round.number, site)
        stream, ciphertext = primitives.decryption(
            own_key, enc(self.round.ctx, site), split(upload, 2)[0]
        )
        block = np.empty(BLOCK_BYTES + primitives.BLOCK_SLACK_BYTES, np.uint8)
        for span in self.encoding.spans():
            size = stream.update_into(ciphertext[span.start : span.stop], block.data)
            words = span.words(total)
            how(words, block[:size].view(words.dtype), out=words)
        try:
            stream.finalize()
        except InvalidTag:
            return False
        return True


CONTRIBUTOR, AGGREGATOR = ThresholdContributor, ThresholdAggregator
