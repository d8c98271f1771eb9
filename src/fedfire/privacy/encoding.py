"""Named arrays as fixed-point integers that can be added without overflow.

Every scheme sums these same integers, which is why all of them give the same model.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fedfire.errors import FedfireError, UsageError
from fedfire.privacy.refusals import CorruptSum
from fedfire.privacy.wire import Buffer, hash_of

BLOCK_BYTES = 256 * 1024
"""Small enough that a block and its mask stay in the processor's cache."""
_CHECK_BYTES = 8
PICTURE_BITS = 19
"""A site brings at most 2**19 pictures to one sum. With 2,048 sites that just fits a word."""

Encoded = NDArray[np.uint8]


class Unencodable(FedfireError):
    """A site's own values do not fit the layout."""


@dataclass(frozen=True)
class ArraySpec:
    """One array. No value from one site exceeds 2**`bound_bits` in size."""

    name: str
    shape: tuple[int, ...]
    kind: Literal["real", "int"]
    bound_bits: int
    width_bits: Literal[32, 64]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.width_bits // 8


@dataclass(frozen=True)
class Span:
    """A stretch of the encoding whose words are all of one width."""

    start: int
    stop: int
    word_bytes: int

    def words(self, encoded: Encoded) -> NDArray[Any]:
        return encoded[self.start : self.stop].view(f"<u{self.word_bytes}")


class Encoding:
    """The encoding of `slots` for a sum over at most `sites` sites."""

    def __init__(self, slots: Sequence[ArraySpec], sites: int) -> None:
        self.slots = {slot.name: slot for slot in slots}
        self.site_bits = (sites - 1).bit_length()
        self.digest = hash_of("layout", [astuple(slot) for slot in slots])
        self._starts = {}
        at = 0
        for slot in slots:
            if self._spare_bits(slot) < 0:
                raise UsageError(
                    f"Sums of {slot.name} over {sites} sites would not fit {slot.width_bits} bits."
                    " Use fewer sites in a round."
                )
            self._starts[slot.name] = at
            at += slot.size_bytes
        self.size_bytes = at + _CHECK_BYTES

    def scale_bits(self, slot: ArraySpec) -> int:
        return self._spare_bits(slot) if slot.kind == "real" else 0

    def _spare_bits(self, slot: ArraySpec) -> int:
        return slot.width_bits - 2 - self.site_bits - slot.bound_bits

    def spans(self, max_bytes: int = BLOCK_BYTES) -> Iterator[Span]:
        """The whole encoding in order, the check word included."""
        sizes = [(s.width_bits // 8, s.size_bytes) for s in self.slots.values()]
        at = 0
        for word, run in groupby([*sizes, (8, _CHECK_BYTES)], key=lambda size: size[0]):
            end = at + sum(size for _, size in run)
            step = max_bytes - max_bytes % word
            yield from (Span(start, min(start + step, end), word) for start in range(at, end, step))
            at = end

    def zeros(self) -> Encoded:
        return np.zeros(self.size_bytes, np.uint8)

    def values(self, encoded: Encoded, slot: ArraySpec) -> NDArray[Any]:
        start = self._starts[slot.name]
        return encoded[start : start + slot.size_bytes].view(f"<i{slot.width_bits // 8}")

    def encode(self, arrays: Mapping[str, NDArray[Any]]) -> Encoded:
        if arrays.keys() != self.slots.keys():
            raise Unencodable("the arrays are not those that the layout names")
        encoded = self.zeros()
        scratch = np.empty(BLOCK_BYTES // 8)
        for name, slot in self.slots.items():
            array = np.asarray(arrays[name])
            if array.shape != slot.shape or (slot.kind == "int" and array.dtype.kind != "i"):
                raise Unencodable(
                    f"{name} is {array.dtype}{array.shape}, not {slot.kind}{slot.shape}"
                )
            flat, target = array.reshape(-1), self.values(encoded, slot)
            bound, scale = 2**slot.bound_bits, np.float64(2 ** self.scale_bits(slot))
            for at in range(0, len(flat), len(scratch)):
                block = flat[at : at + len(scratch)]
                if not -bound <= block.min() <= block.max() <= bound:  # NaN fails this too.
                    raise Unencodable(f"{name} holds NaN or a value beyond ±2^{slot.bound_bits}")
                if slot.kind == "real":
                    block = np.multiply(block, scale, out=scratch[: len(block)])
                    np.rint(block, out=block)
                target[at : at + len(block)] = block
        return encoded

    def add(self, total: Encoded, other: Buffer) -> None:
        addend = np.frombuffer(other, np.uint8)
        for span in self.spans(self.size_bytes):
            words = span.words(total)
            words += span.words(addend)

    def checks_out(self, total: Encoded) -> bool:
        """Whether the masks have cancelled."""
        return not total[-_CHECK_BYTES:].any()

    def decode(self, total: Encoded) -> "DecodedSum":
        if not self.checks_out(total):
            raise CorruptSum("the sum's check word is not zero, so a mask or an upload is faulty")
        return DecodedSum(self, total)


class DecodedSum(Mapping[str, NDArray[Any]]):
    """A sum's arrays, decoded one at a time: as float64 they would take twice the room."""

    def __init__(self, encoding: Encoding, encoded: Encoded) -> None:
        self._encoding = encoding
        self._encoded = encoded

    def __getitem__(self, name: str) -> NDArray[Any]:
        slot = self._encoding.slots[name]
        values = self._encoding.values(self._encoded, slot)
        if slot.kind == "int":
            return values.astype(np.int64).reshape(slot.shape)
        return np.asarray(values * 2.0 ** -self._encoding.scale_bits(slot)).reshape(slot.shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoding.slots)

    def __len__(self) -> int:
        return len(self._encoding.slots)
