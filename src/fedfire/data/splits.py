"""Holding out validation and test pictures where the data does not."""

import hashlib
from collections.abc import Collection

from fedfire.data.labels import Split

_HELD_OUT: tuple[Split, ...] = ("val", "test")
_TENTHS = 10


def assign_split(group: str, given: Split | None, provided: Collection[Split]) -> Split:
    """A tenth of the groups for each held-out split that the data has not `provided`.

    The answer depends on the group's name alone, so adding pictures never moves another.
    """
    if given in _HELD_OUT:
        return given
    tenth = int.from_bytes(hashlib.sha256(group.encode(errors="surrogatepass")).digest()) % _TENTHS
    if tenth < len(_HELD_OUT) and _HELD_OUT[tenth] not in provided:
        return _HELD_OUT[tenth]
    return "train"
