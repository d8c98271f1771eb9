"""Adding pseudo-random masks to an encoding, and taking them off."""

from collections.abc import Iterable

import numpy as np

from fedfire.privacy.encoding import BLOCK_BYTES, Encoded, Encoding
from fedfire.privacy.primitives import BLOCK_SLACK_BYTES, keystream

_ZEROS = memoryview(bytes(BLOCK_BYTES))


def apply_masks(encoding: Encoding, encoded: Encoded, seeds: Iterable[tuple[bytes, bool]]) -> None:
    """Add each seed's keystream where its flag is true and subtract it where false, word by word.

    A block takes all its masks before the next is touched, so the arrays cross memory once.
    """
    streams = [(keystream(seed), np.add if adds else np.subtract) for seed, adds in seeds]
    mask = np.empty(BLOCK_BYTES + BLOCK_SLACK_BYTES, np.uint8)
    for span in encoding.spans():
        words = span.words(encoded)
        zeros, mask_words = _ZEROS[: words.nbytes], mask[: words.nbytes].view(words.dtype)
        for stream, how in streams:
            stream.update_into(zeros, mask.data)
            how(words, mask_words, out=words)
