"""What an export holds beside its graph: a header, and a checksum of the whole file."""

import hashlib
import json
from typing import Literal

from onnx import ModelProto, StringStringEntryProto

from fedfire.model.model_file import Card
from fedfire.storage.records import Record

METADATA_KEY = "fedfire"
_CHECKSUM_KEY, _DIGEST_BYTES = "sha256", 64


class ExportHeader(Record):
    format: Literal["export"] = "export"
    version: Literal[1, 2] = 2
    """Version 1 has no checksum."""
    card: Card
    known_answer: list[float]
    """The output `features` for the probe."""


def plain_metadata(card: Card) -> dict[str, str]:
    """What a program needs that runs an export without fedfire."""
    return {"classes": json.dumps(card.classes), "threshold": repr(card.threshold)}


def with_checksum(content: bytes) -> bytes:
    """Protobuf merges messages that are laid end to end, so ONNX sees one more metadata entry."""
    return content + _entry(hashlib.sha256(content).hexdigest())


def has_checksum(content: bytes) -> bool:
    """Raises ValueError if it has a wrong one."""
    blank = _entry("0" * _DIGEST_BYTES)
    body, end = memoryview(content)[: -len(blank)], content[-len(blank) :]
    if not end.startswith(blank[:-_DIGEST_BYTES]):
        return False
    if end != _entry(hashlib.sha256(body).hexdigest()):
        raise ValueError("its checksum is wrong")
    return True


def _entry(digest: str) -> bytes:
    entry = StringStringEntryProto(key=_CHECKSUM_KEY, value=digest)
    return bytes(ModelProto(metadata_props=[entry]).SerializeToString())
