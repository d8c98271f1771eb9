"""Scoring with a linear head on the frozen backbone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.detector.dinov2 import ROW_SCALE, Dinov2
from fedfire.detector.model import Model
from fedfire.detector.scores import Floats
from fedfire.errors import ModelError

HEAD = "picture_head"
# The head is fitted to targets of 0 and 1. About six times its outputs behave like logits.
_LOGIT_GAIN = 6.0


class RidgeScorer:
    def __init__(self, model: Model, backbone: Dinov2) -> None:
        card, head = model.card, model.tensors.get(HEAD)
        if card.feature_id != backbone.feature_id:
            raise ModelError(
                f"The model was trained on other features than {backbone.weights.path} gives. Pass"
                f" --backbone DIR with the weights whose SHA-256 is {card.backbone.sha256}."
            )
        if head is None or head.shape != (backbone.width, len(card.classes)):
            raise ModelError("The model's head does not fit its backbone. Train again.")
        self._backbone = backbone
        self._head = head.T.astype(np.float64) * (_LOGIT_GAIN / ROW_SCALE)

    def logits(self, images: Sequence[Image.Image]) -> Floats:
        return self.logits_of_rows(np.array([self._backbone.row(image) for image in images]))

    def logits_of_rows(self, rows: NDArray[np.int32]) -> Floats:
        """Row by row, since a matrix product rounds differently for different numbers of rows."""
        outputs = [(self._head * row).sum(axis=1) for row in rows]
        return np.array(outputs).reshape(len(rows), len(self._head))
