"""The self-check that a model carries: on some processors int8 goes wrong with no error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.errors import ModelError

KNOWN_ANSWER = "known_answer"
MAX_ERROR = 0.3
"""As a share of the answer's length. Sound int8 is about a tenth off."""


def probe() -> Image.Image:
    """Rings, checks and ramps. Whole-number arithmetic makes them the same everywhere."""
    y, x = np.mgrid[:240, :320]
    rings = ((x - 110) ** 2 + (y - 100) ** 2) // 24
    checks = (x // 40 + y // 30) % 2 * 150 + y // 3
    return Image.fromarray((np.dstack([rings, checks, (x + 2 * y) // 4]) % 256).astype(np.uint8))


def check_answer(given: NDArray[Any], known: NDArray[Any]) -> None:
    """`given` is what this machine makes of the probe."""
    if given.shape != known.shape:
        raise ModelError("The model's self-check does not fit it. Train or export it again.")
    error = np.linalg.norm(given.astype(np.float64) - known) / np.linalg.norm(known)
    if not error <= MAX_ERROR:
        raise ModelError(
            f"This machine computes wrong features: its answer to the self-check is {error:.0%}"
            f" off, not under {MAX_ERROR:.0%}. Reinstall onnxruntime, or use another device."
        )
