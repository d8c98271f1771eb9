"""The frozen backbone of `solve`: a picture in, one row of integers out."""

import hashlib
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from fedfire.detector.preprocessing import Preprocessing
from fedfire.detector.weights import Published, find_weights
from fedfire.errors import ModelError

DINOV2_SMALL = Published(
    "facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)

ROW_SCALE = 2**15
"""A row holds its real values times this, rounded, so that sums of rows are exact."""
ROW_CONSTANT = round(0.3 * ROW_SCALE)
"""The last entry of every row. It gives the head its bias."""

# Stored sums hold rows made in just this way. Any change to the graph or to `row` needs a new name.
_METHOD = "v1/dinov2/int8/class-token"

Row = NDArray[np.int32]


def open_session(graph: bytes) -> Any:
    """A session on one thread: pictures run side by side, and never share a batch's int8 scale."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its official builds report to Microsoft otherwise.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class Dinov2:
    """Safe to call from many threads. The graph is built only when a picture needs it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.weights = find_weights(DINOV2_SMALL, folder)
        self.preprocessing = Preprocessing()
        p = self.preprocessing
        described = (_METHOD, self.weights.sha256, p.size_px, p.colour, p.resize, p.mean, p.std)
        self.feature_id = hashlib.sha256(repr(described).encode()).hexdigest()[:32]
        try:
            with safe_open(self.weights.path, "numpy") as file:
                self.width: int = file.get_tensor("embeddings.cls_token").shape[-1] + 1
        except SafetensorError as error:
            raise self._unusable() from error
        self._session: Any = None
        self._lock = threading.Lock()

    def row(self, image: Image.Image) -> Row:
        """The class token at length 1, and the constant."""
        session = self._open()
        (tokens,) = session.run(
            None, {session.get_inputs()[0].name: self.preprocessing(image)[None]}
        )
        token = tokens[0, 0].astype(np.float64)
        rounded = np.rint(token * (ROW_SCALE / np.sqrt((token * token).sum())))
        return np.append(rounded, ROW_CONSTANT).astype(np.int32)

    def _open(self) -> Any:
        with self._lock:
            if self._session is None:
                from fedfire.detector.dinov2_graph import build_graph

                try:
                    graph = build_graph(load_file(self.weights.path), self.preprocessing.size_px)
                except (KeyError, ValueError) as error:
                    raise self._unusable() from error
                self._session = open_session(graph)
            return self._session

    def _unusable(self) -> ModelError:
        return ModelError(
            f"{self.weights.path} is damaged, or is not DINOv2. Fetch it again from"
            f" https://huggingface.co/{DINOV2_SMALL.repository}."
        )
