"""How values become bytes: every field is preceded by its length, so no two lists look alike."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from fedfire.privacy.refusals import Malformed

Buffer: TypeAlias = bytes | memoryview
Field: TypeAlias = "Buffer | int | str | Sequence[Field]"

_LENGTH_BYTES = 4
_INTEGER_BYTES = 8
_MAX_INTEGER = 2**63 - 1  # What SQLite can journal.


def pieces(*fields: Field) -> list[Buffer]:
    """The encoding as a list of buffers, so that a large field is not copied on its way."""
    encoded: list[Buffer] = []
    for field in fields:
        if isinstance(field, int):
            parts: list[Buffer] = [field.to_bytes(_INTEGER_BYTES)]
        elif isinstance(field, str):
            parts = [field.encode()]
        elif isinstance(field, bytes | memoryview):
            parts = [field]
        else:
            parts = pieces(*field)
        encoded += [sum(map(len, parts)).to_bytes(_LENGTH_BYTES), *parts]
    return encoded


def enc(*fields: Field) -> bytes:
    return b"".join(pieces(*fields))


def enc_large(*fields: Field) -> memoryview:
    """`enc`, into memory from NumPy, which asks for huge pages and so fills faster."""
    return np.concatenate([np.frombuffer(piece, np.uint8) for piece in pieces(*fields)]).data


def labelled(label: str, *fields: Field) -> bytes:
    return enc(f"v1/{label}", *fields)


def sha256(parts: Iterable[Buffer]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def hash_of(label: str, *fields: Field) -> bytes:
    return sha256([labelled(label, *fields)])


def split_list(encoded: Buffer, most: int) -> list[memoryview]:
    """The fields of `encoded`, as views into it."""
    rest = memoryview(encoded)
    fields: list[memoryview] = []
    while rest:
        end = _LENGTH_BYTES + int.from_bytes(rest[:_LENGTH_BYTES])
        if end > len(rest):
            raise Malformed("a field runs past the end of the message")
        if len(fields) == most:
            raise Malformed(f"a list has more than {most} fields")
        fields.append(rest[_LENGTH_BYTES:end])
        rest = rest[end:]
    return fields


def split(encoded: Buffer, count: int) -> list[memoryview]:
    fields = split_list(encoded, count)
    if len(fields) != count:
        raise Malformed(f"{len(fields)} fields stand where {count} belong")
    return fields


def sized(field: Buffer, size: int) -> Buffer:
    if len(field) != size:
        raise Malformed(f"a field has {len(field)} bytes where {size} belong")
    return field


def as_integer(field: Buffer) -> int:
    number = int.from_bytes(sized(field, _INTEGER_BYTES))
    if number > _MAX_INTEGER:
        raise Malformed("an integer is too large")
    return number


def as_integers(field: Buffer, most: int) -> tuple[int, ...]:
    return tuple(map(as_integer, split_list(field, most)))


def as_text(field: Buffer, most: int = 256) -> str:
    if len(field) > most:
        raise Malformed("a text is too long")
    try:
        return str(field, "utf-8")
    except UnicodeDecodeError as error:
        raise Malformed("a text is not UTF-8") from error
