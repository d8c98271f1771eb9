"""Refusing an ONNX file that would take great memory or time, or read other files.

Each function raises ValueError with the reason.
"""

import math
from typing import Any

from onnx import ModelProto, shape_inference

MAX_FIELDS = 500_000
"""The starter's export has about 3,500. Parsed, a field of two bytes can take two hundred."""
MAX_VALUES = 2**27
"""In one tensor that the graph computes."""

_MAX_DEPTH = 12
_BYTES_A_FIELD = 32
"""Text and packed numbers count as a field for every so many bytes."""
_SMALL_BYTES = 1024
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def parse_within_limits(content: bytes) -> ModelProto:
    """Protobuf has no limit but size, so the fields are counted before it builds any."""
    _count_fields(memoryview(content), ModelProto.DESCRIPTOR, MAX_FIELDS, _MAX_DEPTH)
    model: ModelProto = ModelProto.FromString(content)
    if model.functions or any(node.op_type in ("Loop", "Scan") for node in model.graph.node):
        raise ValueError("it holds a loop or a function, as no export does")
    return model


def check_computed_sizes(model: ModelProto) -> None:
    """The weights are dropped from `model`, since inference would copy them three times."""
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) > _SMALL_BYTES:
            tensor.ClearField("raw_data")
    inferred = shape_inference.infer_shapes(model).graph
    for value in (*inferred.value_info, *inferred.output):
        sides = [max(side.dim_value, 1) for side in value.type.tensor_type.shape.dim]
        if len(sides) > _MAX_DEPTH or math.prod(sides) > MAX_VALUES:
            raise ValueError(f"it computes a tensor of more than {MAX_VALUES:,} values")


def _count_fields(message: memoryview, descriptor: Any, allowed: int, depth: int) -> int:
    """Returns how many more are allowed after this message's."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        field, wire_type = descriptor.fields_by_number.get(tag >> 3), tag & 7
        if field is None or not depth or wire_type not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise ValueError("it is not ONNX")
        # ONNX Runtime would read a tensor's data from wherever it says.
        if field.name == "external_data":
            raise ValueError("it refers to other files, as no export does")
        allowed -= 1
        if wire_type == _VARINT:
            at = _varint(message, at)[1]
        elif wire_type == _SIZED:
            size, start = _varint(message, at)
            if (at := start + size) > len(message):
                raise ValueError("it is cut short")
            if field.message_type:
                allowed = _count_fields(message[start:at], field.message_type, allowed, depth - 1)
            elif field.name != "raw_data":
                allowed -= size // _BYTES_A_FIELD
        else:
            at += _FIXED_BYTES[wire_type]
        if allowed < 0:
            raise ValueError(f"it has more than {MAX_FIELDS:,} parts")
    return allowed


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for place, byte in enumerate(message[at : at + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, at + place + 1
    raise ValueError("it is cut short")
