"""DINOv2 as an ONNX graph, put together from its published weights with no PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

INPUT = "pixels"
_HEAD_WIDTH = 64
# Without VNNI, x86 adds pairs of uint8 * int8 products in 16 bits. Seven-bit weights cannot
# overflow that; with eight, accuracy drops and nothing reports it.
_WEIGHT_MAX = 63

_Array = NDArray[Any]


class _Graph:
    def __init__(self, weights: Mapping[str, _Array], int8: bool) -> None:
        self.weights = weights
        self.int8 = int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: str | _Array, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, array: _Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def pair(self, name: str) -> tuple[_Array, _Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.pair(name), epsilon=1e-6)

    def linear(self, x: str, name: str, gain: _Array | float = 1.0) -> str:
        weight, bias = self.pair(name)
        weight, bias = weight.T * gain, bias * gain
        if not self.int8:
            return self.op("Add", self.op("MatMul", x, weight), bias)
        step = np.maximum(np.abs(weight).max(axis=0), np.float32(1e-20)) / _WEIGHT_MAX
        rounded = np.rint(weight / step).astype(np.int8)
        return self.op("DynamicQuantizeMatMul", x, rounded, step, "", bias, domain="com.microsoft")

    def embed(self, size_px: int) -> str:
        kernel, bias = self.pair("embeddings.patch_embeddings.projection")
        width, patch_px = kernel.shape[0], kernel.shape[-1]
        side = size_px // patch_px
        positions = self.weights["embeddings.position_embeddings"]
        trained_side = round((positions.shape[1] - 1) ** 0.5)
        grid = positions[0, 1:].T.reshape(1, width, trained_side, trained_side)
        resized = self.op("Resize", grid, "", "", np.array([1, width, side, side]), mode="cubic")
        x = self.op("Add", self.op("Conv", INPUT, kernel, bias, strides=[patch_px] * 2), resized)
        x = self.op("Transpose", self.op("Reshape", x, np.array([1, width, -1])), perm=[0, 2, 1])
        return self.op("Concat", self.weights["embeddings.cls_token"] + positions[:, :1], x, axis=1)

    def block(self, x: str, name: str) -> str:
        gains = [self.weights[f"{name}.layer_scale{i}.lambda1"] for i in (1, 2)]
        normed = self.norm(x, f"{name}.norm1")
        parts = [
            self.linear(normed, f"{name}.attention.attention.{part}")
            for part in ("query", "key", "value")
        ]
        heads = len(gains[0]) // _HEAD_WIDTH
        attended = self.op("MultiHeadAttention", *parts, num_heads=heads, domain="com.microsoft")
        x = self.op("Add", x, self.linear(attended, f"{name}.attention.output.dense", gains[0]))
        hidden = self.op("Gelu", self.linear(self.norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
        return self.op("Add", x, self.linear(hidden, f"{name}.mlp.fc2", gains[1]))


def build_graph(weights: Mapping[str, _Array], size_px: int, int8: bool = True) -> bytes:
    """One picture in; its class token and then its patch tokens out, after the last norm."""
    graph = _Graph(weights, int8)
    x = graph.embed(size_px)
    for layer in range(sum(name.endswith(".norm1.weight") for name in weights)):
        x = graph.block(x, f"encoder.layer.{layer}")
    tokens = graph.norm(x, "layernorm")
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "dinov2",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, size_px, size_px])],
            [helper.make_tensor_value_info(tokens, TensorProto.FLOAT, [1, None, None])],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())
