"""The network of a `fedavg` model, as the operators of an export. This needs PyTorch."""

import numpy as np
from onnx import TensorProto, compose, helper, load_from_string

from fedfire.model.model_file import Model
from fedfire.model.onnx.graph import OPSET, GraphBuilder, Output
from fedfire.model.prediction import Floats
from fedfire.model.self_check import probe
from fedfire.recipes.fedavg.timm_network import TimmClassifier, as_onnx


def add_network(graph: GraphBuilder, model: Model) -> tuple[dict[str, Output], Floats]:
    network = compose.add_prefix(load_from_string(as_onnx(model, OPSET)), "network/").graph
    pixels = graph.pixels(model.card.preprocessing)
    graph.nodes += [helper.make_node("Identity", [pixels], ["network/pixels"]), *network.node]
    graph.constants += network.initializer
    logits: Output = (
        graph.op("Gather", "network/logits", np.int64(0)),
        TensorProto.FLOAT,
        [len(model.card.classes)],
    )
    return {"logits": logits, "features": logits}, TimmClassifier(model, "cpu").infer(
        probe()
    ).logits
