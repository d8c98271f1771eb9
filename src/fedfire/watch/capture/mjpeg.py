"""The JPEG pictures in a stream of bytes, each as soon as its last byte has come.

Cameras omit, misspell and miscount the boundaries and lengths between pictures, so only JPEG's
own markers are read.
"""

import re
from collections.abc import Iterable, Iterator

from fedfire.watch.capture.errors import StreamError

MAX_PICTURE_BYTES = 2**25
_START = b"\xff\xd8\xff"
_START_CODE, _END_CODE, _SCAN_CODE = 0xD8, 0xD9, 0xDA
# Stuffed bytes, restarts and padding are part of the picture's data.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")


def pictures_in(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A picture that lacks its end is given when the next begins, or the stream ends."""
    held, at, is_in_scan = bytearray(), 0, False
    for chunk in chunks:
        held += chunk
        while True:
            if not at:
                start = held.find(_START)
                del held[: start if start >= 0 else -len(_START)]
                if start < 0:
                    break
                at, is_in_scan = 2, False
            if not (marker := _MARKER.search(held, at)):
                at = max(at, len(held) - 1)
                break
            at, code = marker.start(), held[marker.start() + 1]
            if code in (_START_CODE, _END_CODE):
                end = at + 2 * (code == _END_CODE)
                yield bytes(held[:end])
                del held[:end]
                at = 0
            elif is_in_scan:
                at += 2  # It may be a damaged byte, whose "length" would skip whole pictures.
            elif at + 4 <= len(held):
                # A segment is skipped whole, since it may hold a thumbnail with its own end.
                at += 2 + int.from_bytes(held[at + 2 : at + 4])
                is_in_scan = code == _SCAN_CODE
            else:
                break
        if len(held) > MAX_PICTURE_BYTES:
            raise StreamError(f"it sends a picture of over {MAX_PICTURE_BYTES >> 20} MiB")
    if at:
        yield bytes(held)
