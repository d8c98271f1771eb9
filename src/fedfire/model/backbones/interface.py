"""What every backbone has. A backbone is a frozen network that turns a picture into tokens."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.model.backbones.weights import WeightsFile
from fedfire.model.model_file import BackboneId
from fedfire.model.prediction import Floats, Tokens
from fedfire.model.preprocessing import Preprocessing
from fedfire.model.self_check import check_answer, probe

if TYPE_CHECKING:
    from fedfire.model.onnx.graph import GraphBuilder

LAYERS = 2
"""Each token is given at an earlier layer and at the last."""


class Backbone(ABC):
    """Threads may share one."""

    name: str
    weights: WeightsFile
    preprocessing: Preprocessing
    feature_id: str
    """It names these features in caches, sums and ledgers, and changes with anything that changes
    them. One that was released must stay computable."""
    device: str
    """Where it runs: `cpu`, or an accelerator."""
    width: int
    """The features in a token."""
    side: int
    """The patches along one side of a picture."""

    @abstractmethod
    def tokens(self, image: Image.Image, half_size: bool = False) -> Tokens:
        """The class token, and then the patches' tokens row by row.

        At half size there are a quarter of the patches, for a quarter of the work. Such tokens
        are only scored, and never summed, so the feature id does not cover them.
        """

    @property
    @abstractmethod
    def known_answer(self) -> NDArray[np.float32]:
        """What `answer` should be, computed in a way that no processor is known to get wrong."""

    @abstractmethod
    def add_to_graph(self, graph: "GraphBuilder") -> str:
        """Add what `tokens` does to an export, and return the name of its output."""

    @property
    def id(self) -> BackboneId:
        return BackboneId(name=self.name, sha256=self.weights.sha256)

    def answer(self) -> NDArray[np.float64]:
        """What this machine makes of the self-check's picture."""
        return unit(self.tokens(probe())[0, -1])

    def self_check(self) -> None:
        check_answer(self.answer(), self.known_answer)


def unit(vectors: NDArray[Any]) -> Floats:
    """At length 1 along the last axis. Zeros stay zeros."""
    real = vectors.astype(np.float64)
    real /= np.sqrt(np.maximum(np.einsum("...i,...i", real, real), 1e-30))[..., None]
    return real
