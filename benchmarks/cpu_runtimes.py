"""Other ways to run the backbone on a CPU: python -m benchmarks.cpu_runtimes PICTURE...

With onnxruntime-openvino installed in place of onnxruntime, it also tries OpenVINO. The ways take
turns on each picture. The error is the distance of the class token from float32's, at length 1.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from PIL import Image

from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.backbones.interface import unit
from fedfire.model.onnx.runtime import INPUT, has_provider, open_session


def with_static_int8(graph, pictures):
    """Each product's input gets one scale for all pictures."""
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    model = onnx.load_from_string(graph)
    for at, node in enumerate(model.graph.node):
        node.name = str(at)
    products = [node for node in model.graph.node if node.op_type == "MatMul"]
    model.graph.value_info.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        for name in {name for node in products for name in (node.input[0], node.output[0])}
    )
    inputs = ({INPUT: picture} for picture in pictures)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "float.onnx"))
        quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            QuantFormat.QOperator,
            ["MatMul"],
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
        )
        return target.read_bytes()


def on_openvino(graph, precision):
    import onnxruntime

    config = {"CPU": {"INFERENCE_NUM_THREADS": "1", "INFERENCE_PRECISION_HINT": precision}}
    options = {"device_type": "CPU", "load_config": json.dumps(config)}
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        graph, session_options, [("OpenVINOExecutionProvider", options)]
    )


def main(files):
    pictures = [np.asarray(Image.open(file).convert("RGB").resize((224, 224))) for file in files]
    exact, ours = (Dinov2()._build(int8) for int8 in (False, True))
    sessions = {"float32": open_session(exact), "fedfire's int8": open_session(ours)}
    sessions["static int8"] = open_session(static := with_static_int8(exact, pictures[::3]))
    if has_provider("openvino"):
        sessions["OpenVINO, float32"] = on_openvino(exact, "f32")
        sessions["OpenVINO, bfloat16"] = on_openvino(exact, "bf16")
        sessions["OpenVINO, static int8"] = on_openvino(static, "f32")
    times_s, tokens = ({name: [] for name in sessions} for _ in range(2))
    for picture in pictures:
        for name, session in sessions.items():
            began_s = time.process_time()
            answer = session.run(None, {INPUT: picture})[0]
            times_s[name].append(time.process_time() - began_s)
            tokens[name].append(unit(answer[0, -1]))
    for name in sessions:
        ratio = np.median(times_s[name]) / np.median(times_s["fedfire's int8"])
        error = np.linalg.norm(np.subtract(tokens[name], tokens["float32"]), axis=1).mean()
        print(f"{name}: {ratio:.2f} of the CPU time, with an error of {error:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
