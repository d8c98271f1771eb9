"""From tokens to the rows that the heads take. A row depends on its own token alone."""

import math

import numpy as np

from fedfire.model.backbones.interface import LAYERS, unit
from fedfire.model.prediction import Floats, Tokens

CONSTANT = 0.3
"""The last entry of every row, after features of length 1. It gives a head its bias."""


def picture_rows(tokens: Tokens) -> Floats:
    """Of the last layer alone."""
    return _with_constant(unit(tokens[:, -1]))


def patch_rows(tokens: Tokens) -> Floats:
    """Of both layers, side by side."""
    count, layers, width = tokens.shape
    return _with_constant(unit(tokens).reshape(count, layers * width) / math.sqrt(layers))


def row_widths(token_width: int) -> dict[str, int]:
    return {"picture": token_width + 1, "patch": LAYERS * token_width + 1}


def _with_constant(features: Floats) -> Floats:
    return np.hstack([features, np.full((len(features), 1), CONSTANT)])
