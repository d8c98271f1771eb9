"""Putting an ONNX graph together, one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from fedfire.model.onnx.runtime import INPUT
from fedfire.model.preprocessing import Preprocessing

OPSET = 20

Array = NDArray[Any]
Output = tuple[str, int, Sequence[int | None]]
"""A value in the graph, its element type and its shape."""


class GraphBuilder:
    """Its input is one upright picture of any size: uint8, by height, width and then RGB."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: str | Array | np.generic, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(
        self, kind: str, outputs: int, *inputs: str | Array | np.generic, **attributes: Any
    ) -> list[str]:
        """An operator with several outputs."""
        given = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        names = [f"{kind}{len(self.nodes)}.{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names

    def _constant(self, array: Array | np.generic) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name

    def pixels(self, preprocessing: Preprocessing) -> str:
        """The input as a network takes it. This resize is Pillow's, to within one grey level."""
        side = preprocessing.size_px
        batch = self.op("Unsqueeze", INPUT, np.array([0]))
        bicubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
        x = self.op("Resize", batch, "", "", np.array([1, side, side, 3]), **bicubic)
        x = self.op("Cast", self.op("Transpose", x, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
        mean, std = 255 * np.array([preprocessing.mean, preprocessing.std], np.float32)
        return self.op("Div", self.op("Sub", x, mean[:, None, None]), std[:, None, None])

    def unit(self, x: str) -> str:
        """At length 1 along the last axis."""
        return self.op("LpNormalization", x, axis=-1)

    def model(self, outputs: Mapping[str, Output]) -> ModelProto:
        named = [helper.make_node("Identity", [out[0]], [name]) for name, out in outputs.items()]
        return helper.make_model(
            helper.make_graph(
                [*self.nodes, *named],
                "fedfire",
                [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["height", "width", 3])],
                [helper.make_tensor_value_info(name, *out[1:]) for name, out in outputs.items()],
                self.constants,
            ),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)],
            ir_version=9,
            producer_name="fedfire",
        )
