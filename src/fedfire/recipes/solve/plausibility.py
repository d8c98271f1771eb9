"""Whether the arrays of a `solve` sum could have come from pictures at all."""

import math
from collections.abc import Mapping

import numpy as np

from fedfire.data.labels import NEUTRAL
from fedfire.model.prediction import Floats
from fedfire.recipes.solve.rows import CONSTANT
from fedfire.recipes.solve.samples import COUNT_UNIT
from fedfire.recipes.solve.sums import KINDS, ROW_SCALE, square
from fedfire.storage.tensor_file import Arrays

_DEVIATIONS = 8
"""Honest noise goes beyond this in about one of 10^15 entries."""
_ROUNDING = 0.01
"""Of a sum of squares, for the rounding of the rows to whole numbers."""
_ROW_SQUARE = 1 + CONSTANT**2


def implausibility(sums: Arrays, noise: Mapping[str, float], most_pictures: int) -> str | None:
    """`noise` has the largest deviation of the noise in an entry of each array."""
    for kind in KINDS:
        counts = sums[f"{kind}/picture/cross"][-1]
        slack = _DEVIATIONS * noise[f"{kind}/picture/cross"] / COUNT_UNIT
        if not slack and (counts % COUNT_UNIT).any():
            return f"it does not count a whole number of {kind} pictures"
        counts = counts / COUNT_UNIT
        if counts.min() < -slack or counts.sum() > most_pictures + 3 * slack:
            return f"it counts fewer than no {kind} pictures, or more than the sites may send"
        for head in ("picture", "patch"):
            names = (f"{kind}/{head}/gram", f"{kind}/{head}/cross")
            gram, cross = square(sums[names[0]]) / ROW_SCALE**2, sums[names[1]] / ROW_SCALE**2
            deviation = max(noise[name] for name in names) / ROW_SCALE**2
            if problem := _head_problem(kind, head, gram, cross, counts.sum(), slack, deviation):
                return f"in the {head} sums of the {kind} pictures, {problem}"
    return None


def _head_problem(
    kind: str,
    head: str,
    gram: Floats,
    cross: Floats,
    pictures: float,
    count_slack: float,
    deviation: float,
) -> str | None:
    """Every row has features of length 1 and then the constant, and at most one class."""
    error, width = _DEVIATIONS * deviation, len(gram)
    others = cross[:, :NEUTRAL] if kind == "neutral" else cross[:, NEUTRAL:]
    if others.size and np.abs(others).max() > error:
        return "rows have a class of the other kind"
    rows, rows_error = gram[-1, -1] / CONSTANT**2, error / CONSTANT**2
    allowed = _ROUNDING * abs(pictures) + rows_error + 3 * count_slack
    if rows > pictures + allowed or (head == "picture" and rows < pictures - allowed):
        return "the number of rows does not fit the number of pictures"
    allowed = _ROW_SQUARE * (_ROUNDING * abs(rows) + rows_error) + error * math.sqrt(width)
    if abs(gram.trace() - _ROW_SQUARE * rows) > allowed:
        return "the rows do not have a length of 1"
    # Y'Y is not sent, but each row has one class at most, so the class counts give it.
    in_class = np.diag(cross[-1] / CONSTANT * (1 + _ROUNDING) + error / CONSTANT)
    lowest = np.linalg.eigvalsh(np.block([[gram, cross], [cross.T, in_class]]))[0]
    if lowest < -(2.5 * math.sqrt(width) + _DEVIATIONS) * deviation - 1e-9 * (1 + abs(rows)):
        return "the matrix is not positive"
    return None
