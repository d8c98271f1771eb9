"""Scoring with two linear heads on the frozen backbone, for the picture and for its patches."""

import math

import numpy as np
from PIL import Image

from fedfire.errors import ModelError
from fedfire.model.backbones.interface import Backbone
from fedfire.model.model_file import Model
from fedfire.model.prediction import (
    GAIN,
    PATCH_SHARE,
    Floats,
    Prediction,
    Tokens,
    alarm_logits,
    peak_heat,
)
from fedfire.model.self_check import KNOWN_ANSWER, check_answer
from fedfire.recipes.solve.rows import patch_rows, picture_rows, row_widths

PICTURE_HEAD, PATCH_HEAD = "picture_head", "patch_head"
PATCH_LEVEL = "patch_level"
"""The tensor with the heat that speaks neither for an alarm nor against it."""


class RidgeClassifier:
    def __init__(self, model: Model, backbone: Backbone) -> None:
        card, widths = model.card, row_widths(backbone.width)
        if card.backbone.sha256 != backbone.weights.sha256:
            raise ModelError(
                f"{backbone.weights.path} is damaged, or the model was trained on another backbone."
                f" Pass --backbone DIR with the weights whose SHA-256 is {card.backbone.sha256}."
            )
        if card.feature_id != backbone.feature_id:
            raise ModelError(
                "The model was trained on features that this fedfire does not compute. Upgrade"
                " fedfire, or train again."
            )
        shapes = {
            PICTURE_HEAD: (widths["picture"], len(card.classes)),
            PATCH_HEAD: (widths["patch"], len(card.classes) - 1),
            PATCH_LEVEL: (1,),
            KNOWN_ANSWER: (backbone.width,),
        }
        if {name: tensor.shape for name, tensor in model.tensors.items()} != shapes:
            raise ModelError("The model's heads do not fit its backbone. Train again.")
        self.picture_head = model.tensors[PICTURE_HEAD].astype(np.float64)
        self.patch_head = model.tensors[PATCH_HEAD].astype(np.float64)
        self.patch_level = float(model.tensors[PATCH_LEVEL][0])
        self._known_answer = model.tensors[KNOWN_ANSWER]
        self.backbone = backbone

    def self_check(self) -> None:
        check_answer(self.backbone.answer(), self._known_answer)

    def infer(self, image: Image.Image) -> Prediction:
        return self.infer_from_tokens(self.backbone.tokens(image))

    def infer_at_half_size(self, image: Image.Image) -> Prediction:
        return self.infer_from_tokens(self.backbone.tokens(image, half_size=True))

    def infer_from_tokens(self, tokens: Tokens) -> Prediction:
        """The picture head tells fire from smoke, and both heads set how far that leads neutral."""
        (outputs,) = _apply(self.picture_head, picture_rows(tokens[:1]))
        heat = _apply(self.patch_head, patch_rows(tokens[1:]))
        positives = outputs[:-1]
        peak = peak_heat(heat) - self.patch_level
        lead = 2 * PATCH_SHARE * peak + (1 - PATCH_SHARE) * alarm_logits(outputs)
        side = math.isqrt(len(heat))
        logits = GAIN * np.append(positives, positives.max() - lead)
        return Prediction(logits, heat.reshape(side, side, -1), tokens)


def _apply(head: Floats, rows: Floats) -> Floats:
    """Not a matrix product, whose rounding depends on the number of threads."""
    outputs: Floats = np.einsum("ri,oi->ro", rows, np.ascontiguousarray(head.T))
    return outputs
