"""From tokens to the rows that the heads take. A row depends on its own token alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedfire.model.prediction import Floats

LAYERS = 2
CONSTANT = 0.3
"""The last entry of every row, after features of length 1. It gives a head its bias."""

Tokens = NDArray[np.int8]
"""By token, layer and feature. Each vector fills its eight bits, as only its direction counts."""


def unit(vectors: NDArray[Any]) -> Floats:
    """At length 1 along the last axis. Zeros stay zeros."""
    real = vectors.astype(np.float64)
    real /= np.sqrt(np.maximum(np.einsum("...i,...i", real, real), 1e-30))[..., None]
    return real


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
