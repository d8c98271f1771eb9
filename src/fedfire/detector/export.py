"""A model as one ONNX file, from a picture's bytes to its alarm."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from onnx import ModelProto, TensorProto, compose, helper, load_from_string

from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.backbones.dinov2_graph import add_backbone
from fedfire.model.model_file import Model
from fedfire.model.onnx.export_format import METADATA_KEY, ExportHeader, with_checksum
from fedfire.model.onnx.graph import OPSET, Array, GraphBuilder, Output
from fedfire.model.prediction import Floats
from fedfire.model.self_check import KNOWN_ANSWER, probe
from fedfire.recipes.solve.classifier import (
    GAIN,
    HOTTEST,
    PATCH_HEAD,
    PATCH_LEVEL,
    PATCH_SHARE,
    PICTURE_HEAD,
    RidgeClassifier,
)
from fedfire.recipes.solve.rows import CONSTANT

_FLOAT = TensorProto.FLOAT


@dataclass(frozen=True)
class Heads:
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


def export_graph(model: Model, backbone: Path | None) -> bytes:
    graph, card = GraphBuilder(), model.card
    outputs, answer = (
        _add_ridge(graph, model, Dinov2(backbone))
        if card.recipe == "solve"
        else _add_network(graph, model)
    )
    built = alarm_model(graph, outputs, card.threshold)
    header = ExportHeader(card=card, known_answer=answer.tolist())
    helper.set_model_props(
        built,
        {
            "classes": json.dumps(card.classes),
            "threshold": repr(card.threshold),
            METADATA_KEY: header.model_dump_json(),
        },
    )
    return with_checksum(built.SerializeToString())


def alarm_model(graph: GraphBuilder, outputs: dict[str, Output], threshold: float) -> ModelProto:
    """With `score` and `alarm` added to the outputs."""
    events, neutral = _all_but_last(graph, outputs["logits"][0])
    score = graph.op("Sigmoid", graph.op("Sub", graph.op("ReduceMax", events, keepdims=0), neutral))
    alarm = graph.op("GreaterOrEqual", score, np.float32(threshold))
    return graph.model(
        {"score": (score, _FLOAT, []), "alarm": (alarm, TensorProto.BOOL, []), **outputs}
    )


def _all_but_last(graph: GraphBuilder, vector: str) -> tuple[str, str]:
    """And the last, as a scalar."""
    rest = graph.op("Slice", vector, np.array([0]), np.array([-1]))
    return rest, graph.op("Gather", vector, np.int64(-1))


def _add_ridge(
    graph: GraphBuilder, model: Model, backbone: Dinov2
) -> tuple[dict[str, Output], Floats]:
    RidgeClassifier(model, backbone).self_check()
    tokens = add_backbone(graph, backbone.read_weights(), backbone.preprocessing, int8=True)
    return add_heads(graph, tokens, Heads.of(model), backbone.side), model.tensors[KNOWN_ANSWER]


def add_heads(graph: GraphBuilder, tokens: str, heads: Heads, side: int) -> dict[str, Output]:
    """What `RidgeClassifier.infer_from_tokens` does, as operators. `side` is in patches."""
    tokens = graph.unit(graph.op("Cast", tokens, to=_FLOAT))
    first = graph.op("Gather", graph.op("Gather", tokens, np.int64(0)), np.int64(-1))
    patches = graph.op("Gather", tokens, np.arange(1, 1 + side**2))

    def head(x: str, matrix: Array, bias: Array) -> str:
        return graph.op("Add", graph.op("MatMul", x, matrix), bias)

    heat = head(graph.unit(graph.op("Flatten", patches)), heads.patch, heads.patch_bias)
    events, neutral = _all_but_last(graph, head(first, heads.picture, heads.picture_bias))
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
        "logits": (logits, _FLOAT, [classes]),
        "heat": (graph.op("Reshape", heat, np.array(shape)), _FLOAT, shape),
        "features": (first, _FLOAT, [width]),
    }


def _add_network(graph: GraphBuilder, model: Model) -> tuple[dict[str, Output], Floats]:
    from fedfire.recipes.fedavg.timm_network import TimmClassifier, as_onnx

    network = compose.add_prefix(load_from_string(as_onnx(model, OPSET)), "network/").graph
    pixels = graph.pixels(model.card.preprocessing)
    graph.nodes += [helper.make_node("Identity", [pixels], ["network/pixels"]), *network.node]
    graph.constants += network.initializer
    logits: Output = (
        graph.op("Gather", "network/logits", np.int64(0)),
        _FLOAT,
        [len(model.card.classes)],
    )
    return {"logits": logits, "features": logits}, TimmClassifier(model, "cpu").look(probe()).logits
