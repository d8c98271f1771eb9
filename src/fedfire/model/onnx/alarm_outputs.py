"""The last operators of every export, from its logits to its score and its alarm."""

import numpy as np
from onnx import ModelProto, TensorProto

from fedfire.model.onnx.graph import GraphBuilder, Output


def alarm_model(graph: GraphBuilder, outputs: dict[str, Output], threshold: float) -> ModelProto:
    """With `score` and `alarm` added to the outputs."""
    events, neutral = split_last(graph, outputs["logits"][0])
    score = graph.op("Sigmoid", graph.op("Sub", graph.op("ReduceMax", events, keepdims=0), neutral))
    alarm = graph.op("GreaterOrEqual", score, np.float32(threshold))
    return graph.model(
        {"score": (score, TensorProto.FLOAT, []), "alarm": (alarm, TensorProto.BOOL, []), **outputs}
    )


def split_last(graph: GraphBuilder, vector: str) -> tuple[str, str]:
    """And the last, as a scalar."""
    rest = graph.op("Slice", vector, np.array([0]), np.array([-1]))
    return rest, graph.op("Gather", vector, np.int64(-1))
