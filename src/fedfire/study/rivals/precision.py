"""Average precision of boxes, as Pascal VOC has counted it since 2010."""

from collections.abc import Sequence

import numpy as np

from fedfire.data.boxes import Box
from fedfire.data.labels import Label

_MIN_IOU = 0.5


def iou(a: Box, b: Box) -> float:
    common = max(0, min(a.x1, b.x1) - max(a.x0, b.x0)) * max(0, min(a.y1, b.y1) - max(a.y0, b.y0))
    union = sum((box.x1 - box.x0) * (box.y1 - box.y0) for box in (a, b)) - common
    return common / union if union else 0


def average_precision(
    truth: Sequence[Sequence[Box]], found: Sequence[Sequence[tuple[float, Box]]], label: Label
) -> float | None:
    """Both are by picture. A true box is found once, and a second finding of it is false."""
    wanted = [[box for box in boxes if box.label == label] for boxes in truth]
    said = [(sure, at, b) for at, own in enumerate(found) for sure, b in own if b.label == label]
    if not (total := sum(map(len, wanted))):
        return None
    taken, hits = set(), []
    for _, at, box in sorted(said, key=lambda each: -each[0]):
        overlap, which = max(((iou(box, b), n) for n, b in enumerate(wanted[at])), default=(0, 0))
        hits.append(overlap >= _MIN_IOU and (at, which) not in taken)
        if hits[-1]:
            taken.add((at, which))
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    at_best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(at_best[np.array(hits, bool)].sum() / total)
