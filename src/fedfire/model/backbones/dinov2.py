"""DINOv2, whose small size is the default backbone, run in int8 by ONNX Runtime."""

import hashlib
import threading
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load

from fedfire.errors import ModelError
from fedfire.heap import release_freed_memory
from fedfire.model.backbones.interface import Backbone, unit
from fedfire.model.backbones.weights import HubWeights, find_weights
from fedfire.model.onnx.runtime import ACCELERATORS, INPUT, check_provider, open_session
from fedfire.model.prediction import Tokens
from fedfire.model.preprocessing import Preprocessing
from fedfire.model.self_check import check_answer, probe
from fedfire.storage.atomic import PRIVATE
from fedfire.storage.cache import cache_folder
from fedfire.storage.records import Record
from fedfire.storage.tensor_file import Arrays, TensorFormat

if TYPE_CHECKING:
    from fedfire.model.onnx.graph import GraphBuilder

DINOV2_SMALL = HubWeights(
    "facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    size_bytes=88_249_960,
)
DINOV2_BASE = HubWeights(
    "facebook/dinov2-base",
    revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    size_bytes=346_345_912,
)

# Stored sums hold rows made in just this way. Any change to the graph, to `rows.py`, or to the
# views and samples of `recipes/solve` needs a new name.
_METHOD = "v1/dinov2/int8/three-views/picture-and-patches"
_GRAPH = TensorFormat("graph", 1, Record, "It is only a cache.", durable=False)
"""It is checked on reading, so writing it need not wait for the disk."""


class Dinov2(Backbone):
    """The graph is opened only when a picture needs it."""

    def __init__(
        self,
        folder: Path | None = None,
        device: str = "cpu",
        int8: bool = True,
        published: HubWeights = DINOV2_SMALL,
    ) -> None:
        """Float32 is what int8 is checked against, so it has the same feature id. Accelerators
        run it, since they lack the graph's int8 products."""
        check_provider(device)
        self.device = device if device in ACCELERATORS else "cpu"
        self.name, self.weights = published.repository, find_weights(published, folder)
        self.preprocessing = Preprocessing()
        p = self.preprocessing
        self._scales_tokens = published.repository == DINOV2_BASE.repository
        method = _METHOD + "/scaled-tokens" * self._scales_tokens
        described = (method, self.weights.sha256, p.size_px, p.colour, p.resize, p.mean, p.std)
        self.feature_id = hashlib.sha256(repr(described).encode()).hexdigest()[:32]
        try:
            with safe_open(self.weights.path, "numpy") as file:
                kernel = file.get_slice("embeddings.patch_embeddings.projection.weight").get_shape()
            self.width = kernel[0]
            self.side = p.size_px // kernel[-1]
        except (SafetensorError, IndexError, ZeroDivisionError) as error:
            raise self._unusable() from error
        self._int8 = int8 and self.device == "cpu"
        self._sessions: dict[bool, Any] = {}
        self._locks = {half_size: threading.Lock() for half_size in (False, True)}

    def tokens(self, image: Image.Image, half_size: bool = False) -> Tokens:
        with self._locks[half_size]:
            if half_size not in self._sessions:
                graph = self._cached_graph if self._int8 else partial(self._build, False)
                self._sessions[half_size] = open_session(graph(half_size), self.device)
                release_freed_memory()
        if self.device != "cpu":  # An accelerator may compile the graph anew for each size.
            image = image.resize((self._size_px(half_size),) * 2, Image.Resampling.BICUBIC)
        return _run(self._sessions[half_size], image)

    def answer(self) -> NDArray[np.float64]:
        """No answer is stored for the half size, so there the CPU checks an accelerator."""
        if self.device != "cpu":
            known = _run(open_session(self._build(False, half_size=True)), probe())
            check_answer(unit(self.tokens(probe(), half_size=True)[0, -1]), unit(known[0, -1]))
        return super().answer()

    @cached_property
    def known_answer(self) -> NDArray[np.float32]:
        """It is computed in float32."""
        return unit(_run(open_session(self._build(int8=False)), probe())[0, -1]).astype(np.float32)

    def add_to_graph(self, graph: "GraphBuilder") -> str:
        from fedfire.model.backbones.dinov2_graph import add_backbone

        return add_backbone(
            graph, self.read_weights(), self.preprocessing, self._int8, self._scales_tokens
        )

    def read_weights(self) -> Arrays:
        return load(self.weights.read())

    def _cached_graph(self, half_size: bool) -> bytes:
        """Building the graph would take longer than all the rest of `fedfire detect`."""
        with suppress(OSError, ModelError):
            return _GRAPH.load(self._graph_file(half_size))[1]["graph"].tobytes()
        graph = self._build(int8=True, half_size=half_size)
        with suppress(OSError):  # Detecting must work on a read-only disk.
            arrays = {"graph": np.frombuffer(graph, np.uint8)}
            _GRAPH.save(self._graph_file(half_size), Record(), arrays, PRIVATE)
        return graph

    def _graph_file(self, half_size: bool) -> Path:
        return cache_folder() / f"graph-{self.feature_id}{'-half' * half_size}.safetensors"

    def _build(self, int8: bool, half_size: bool = False) -> bytes:
        from fedfire.model.backbones.dinov2_graph import build_graph

        size_px = self._size_px(half_size)
        preprocessing = self.preprocessing.model_copy(update={"size_px": size_px})
        try:
            return build_graph(self.read_weights(), preprocessing, int8, self._scales_tokens)
        except (SafetensorError, LookupError, ValueError) as error:
            raise self._unusable() from error

    def _size_px(self, half_size: bool) -> int:
        return self.preprocessing.size_px // (2 if half_size else 1)

    def _unusable(self) -> ModelError:
        return ModelError(
            f"{self.weights.path} is damaged, or is not DINOv2. Fetch it again from"
            f" https://huggingface.co/{self.name}."
        )


def _run(session: Any, image: Image.Image) -> Tokens:
    tokens: Tokens = session.run(None, {INPUT: np.asarray(image)})[0]
    return tokens
