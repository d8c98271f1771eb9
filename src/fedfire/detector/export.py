"""A model as one ONNX file, from a picture's bytes to its alarm."""

import json
from pathlib import Path

import numpy as np
from onnx import TensorProto, compose, helper, load_from_string

from fedfire.detector.dinov2 import Dinov2
from fedfire.detector.dinov2_graph import add_backbone
from fedfire.detector.exported import METADATA_KEY, Header
from fedfire.detector.graph import OPSET, Graph, Output
from fedfire.detector.known_answer import KNOWN_ANSWER, probe
from fedfire.detector.model import Model
from fedfire.detector.ridge import GAIN, HOTTEST, PATCH_SHARE, RidgeScorer
from fedfire.detector.rows import CONSTANT
from fedfire.detector.scores import Floats

_FLOAT = TensorProto.FLOAT


def export_graph(model: Model, backbone: Path | None) -> bytes:
    graph, card = Graph(), model.card
    outputs, answer = (
        _add_ridge(graph, model, Dinov2(backbone))
        if card.recipe == "solve"
        else _add_network(graph, model)
    )
    logits = outputs["logits"][0]
    events, neutral = _all_but_last(graph, logits)
    score = graph.op("Sigmoid", graph.op("Sub", graph.op("ReduceMax", events, keepdims=0), neutral))
    alarm = graph.op("GreaterOrEqual", score, np.float32(card.threshold))
    built = graph.model(
        {"score": (score, _FLOAT, []), "alarm": (alarm, TensorProto.BOOL, []), **outputs}
    )
    header = Header(card=card, known_answer=answer.tolist())
    helper.set_model_props(
        built,
        {
            "classes": json.dumps(card.classes),
            "threshold": repr(card.threshold),
            METADATA_KEY: header.model_dump_json(),
        },
    )
    return bytes(built.SerializeToString())


def _all_but_last(graph: Graph, vector: str) -> tuple[str, str]:
    """And the last, as a scalar."""
    rest = graph.op("Slice", vector, np.array([0]), np.array([-1]))
    return rest, graph.op("Gather", vector, np.int64(-1))


def _add_ridge(graph: Graph, model: Model, backbone: Dinov2) -> tuple[dict[str, Output], Floats]:
    """What `RidgeScorer.look` does, as operators."""
    scorer = RidgeScorer(model, backbone)
    scorer.self_check()
    tokens = add_backbone(graph, backbone.read_weights(), backbone.preprocessing, int8=True)
    tokens = graph.unit(graph.op("Cast", tokens, to=_FLOAT))
    first = graph.op("Gather", graph.op("Gather", tokens, np.int64(0)), np.int64(-1))
    patches = graph.op("Gather", tokens, np.arange(1, 1 + backbone.side**2))

    def head(x: str, weights: Floats) -> str:
        matrix, bias = weights[:-1], CONSTANT * weights[-1]
        return graph.op("Add", graph.op("MatMul", x, matrix.astype("f")), bias.astype("f"))

    heat = head(graph.unit(graph.op("Flatten", patches)), scorer.patch_head)
    events, neutral = _all_but_last(graph, head(first, scorer.picture_head))
    total = graph.op("ReduceSum", heat, np.array([1]), keepdims=0)
    hottest, _ = graph.ops("TopK", 2, total, np.array([HOTTEST]))
    peak = graph.op("Sub", graph.op("ReduceMean", hottest), np.float32(scorer.patch_level))
    lead = graph.op("Sub", graph.op("ReduceMax", events), neutral)
    margin = graph.op(
        "Add",
        graph.op("Mul", peak, np.float32(2 * PATCH_SHARE)),
        graph.op("Mul", lead, np.float32(1 - PATCH_SHARE)),
    )
    best = graph.op("Sub", graph.op("ReduceMax", events), margin)
    logits = graph.op("Mul", graph.op("Concat", events, best, axis=0), np.float32(GAIN))
    shape = [backbone.side, backbone.side, len(model.card.classes) - 1]
    outputs: dict[str, Output] = {
        "logits": (logits, _FLOAT, [len(model.card.classes)]),
        "heat": (graph.op("Reshape", heat, np.array(shape)), _FLOAT, shape),
        "features": (first, _FLOAT, [backbone.width]),
    }
    return outputs, model.tensors[KNOWN_ANSWER]


def _add_network(graph: Graph, model: Model) -> tuple[dict[str, Output], Floats]:
    from fedfire.detector.network import NetworkScorer, as_onnx

    network = compose.add_prefix(load_from_string(as_onnx(model, OPSET)), "network/").graph
    pixels = graph.pixels(model.card.preprocessing)
    graph.nodes += [helper.make_node("Identity", [pixels], ["network/pixels"]), *network.node]
    graph.constants += network.initializer
    logits: Output = (
        graph.op("Gather", "network/logits", np.int64(0)),
        _FLOAT,
        [len(model.card.classes)],
    )
    return {"logits": logits, "features": logits}, NetworkScorer(model, "cpu").look(probe()).logits
