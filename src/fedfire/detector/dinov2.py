"""The frozen backbone of `solve`: a picture in, one row of integers out."""

import hashlib
import math
import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from fedfire.data.scenes import draw_scene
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
_LEAST_LIKENESS = 0.95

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
        with self._lock:
            self._session = self._session or self._open(int8=True)
        rounded = np.rint(self._token(self._session, image) * ROW_SCALE)
        return np.append(rounded, ROW_CONSTANT).astype(np.int32)

    def self_check(self) -> None:
        """On some processors int8 goes wrong with no error, so compare it with float32."""
        image = draw_scene("town", "fire", np.random.default_rng(0))
        likeness = self.row(image)[:-1] @ self._token(self._open(int8=False), image) / ROW_SCALE
        if not likeness > _LEAST_LIKENESS:
            raise ModelError(
                f"This machine computes wrong features: int8 and float32 agree to {likeness:.2f},"
                f" not {_LEAST_LIKENESS}. Reinstall onnxruntime, or use another machine."
            )

    def _token(self, session: Any, image: Image.Image) -> NDArray[np.float64]:
        pixels = self.preprocessing(image)[None]
        (tokens,) = session.run(None, {session.get_inputs()[0].name: pixels})
        token: NDArray[np.float64] = tokens[0, 0].astype(np.float64)
        return token / math.sqrt((token * token).sum())

    def _open(self, int8: bool) -> Any:
        from fedfire.detector.dinov2_graph import build_graph

        try:
            graph = build_graph(load_file(self.weights.path), self.preprocessing.size_px, int8)
        except (KeyError, ValueError) as error:
            raise self._unusable() from error
        return open_session(graph)

    def _unusable(self) -> ModelError:
        return ModelError(
            f"{self.weights.path} is damaged, or is not DINOv2. Fetch it again from"
            f" https://huggingface.co/{DINOV2_SMALL.repository}."
        )
