"""The one place that opens an ONNX Runtime session."""

import os
from typing import Any

INPUT = "picture"


def open_session(graph: bytes) -> Any:
    """A session on one thread: pictures run side by side, and never share a batch's int8 scale."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its official builds report to Microsoft otherwise.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # It would print each error that it also raises.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
