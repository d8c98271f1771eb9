"""The heads of a `solve` model, as the operators of an export."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from onnx import TensorProto

from fedfire.model.model_file import Model
from fedfire.model.onnx.alarm_outputs import split_last
from fedfire.model.onnx.graph import Array, GraphBuilder, Output
from fedfire.model.prediction import GAIN, HOTTEST, PATCH_SHARE
from fedfire.recipes.solve.classifier import (
    PATCH_HEAD,
    PATCH_LEVEL,
    PICTURE_HEAD,
)
from fedfire.recipes.solve.rows import CONSTANT


@dataclass(frozen=True)
class ExportedHeads:
    """A `solve` model's, as the graph holds them."""

    picture: Array
    picture_bias: Array
    patch: Array
    patch_bias: Array
    patch_level: float

    @classmethod
    def of(cls, model: Model) -> Self:
        def parts(name: str) -> tuple[Array, Array]:
            weights = model.tensors[name].astype(np.float64)
            return weights[:-1].astype("f"), (CONSTANT * weights[-1]).astype("f")

        return cls(*parts(PICTURE_HEAD), *parts(PATCH_HEAD), float(model.tensors[PATCH_LEVEL][0]))


def add_heads(
    graph: GraphBuilder, tokens: str, heads: ExportedHeads, side: int
) -> dict[str, Output]:
    """What `RidgeClassifier.infer_from_tokens` does, as operators. `side` is in patches."""
    tokens = graph.unit(graph.op("Cast", tokens, to=TensorProto.FLOAT))
    first = graph.op("Gather", graph.op("Gather", tokens, np.int64(0)), np.int64(-1))
    patches = graph.op("Gather", tokens, np.arange(1, 1 + side**2))

    def head(x: str, matrix: Array, bias: Array) -> str:
        return graph.op("Add", graph.op("MatMul", x, matrix), bias)

    heat = head(graph.unit(graph.op("Flatten", patches)), heads.patch, heads.patch_bias)
    events, neutral = split_last(graph, head(first, heads.picture, heads.picture_bias))
    total = graph.op("ReduceSum", heat, np.array([1]), keepdims=0)
    hottest, _ = graph.ops("TopK", 2, total, np.array([HOTTEST]))
    peak = graph.op("Sub", graph.op("ReduceMean", hottest), np.float32(heads.patch_level))
    lead = graph.op("Sub", graph.op("ReduceMax", events), neutral)
    margin = graph.op(
        "Add",
        graph.op("Mul", peak, np.float32(2 * PATCH_SHARE)),
        graph.op("Mul", lead, np.float32(1 - PATCH_SHARE)),
    )
    best = graph.op("Sub", graph.op("ReduceMax", events), margin)
    logits = graph.op("Mul", graph.op("Concat", events, best, axis=0), np.float32(GAIN))
    width, classes = heads.picture.shape
    shape = [side, side, classes - 1]
    return {
        "logits": (logits, TensorProto.FLOAT, [classes]),
        "heat": (graph.op("Reshape", heat, np.array(shape)), TensorProto.FLOAT, shape),
        "features": (first, TensorProto.FLOAT, [width]),
    }
