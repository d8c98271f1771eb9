"""The paper's ACC, TPR and FPR, with AUC and intervals. Fire or smoke counts as positive."""

import math

import numpy as np
from pydantic import Field

from fedfire.data.labels import CLASSES, NEUTRAL, Label
from fedfire.evaluation.counts import ScoreCounts, reaching
from fedfire.storage.records import Record

_Z = 1.959964
"""For 95% intervals."""

MIN_MOSAICS = 200
MOSAIC_ALLOWANCE = 4
"""A mosaic holds four pictures, so its tiles may alarm four times as often as one picture."""

Interval = tuple[float, float]


class Rates(Record):
    """Fractions. A rate over no pictures is None."""

    acc: float | None
    tpr: float | None
    fpr: float | None


class Scores(Rates):
    """The rates are at the alarm threshold."""

    pictures: int
    threshold: float
    tile_threshold: float | None = None
    auc: float | None
    acc3: float | None
    likeliest: Rates
    """The rates if every picture were given its likeliest class."""
    confusion: dict[Label, dict[Label, int]]
    """By true class, then by likeliest class."""
    intervals: dict[str, Interval | None]
    sites: dict[str, "Scores"] = Field(default_factory=dict)


def score(counts: ScoreCounts, threshold: float) -> Scores:
    """`threshold` must be one of the tally's edges."""
    neutrals, positives = counts.histogram.sum(axis=1).tolist()
    false_alarms, caught = counts.alarms[:, counts.edges.tolist().index(threshold)].tolist()
    rates = _rates(caught, positives, false_alarms, neutrals)
    confusion, auc = counts.confusion, _auc(counts)
    said_positive = confusion[:, :NEUTRAL].sum(axis=1).tolist()
    truly = confusion.sum(axis=1).tolist()
    acc3 = _ratio(int(confusion.trace()), sum(truly))
    neutral_size, positive_size, size = _effective_sizes(
        counts, [neutrals, positives, neutrals + positives]
    )
    return Scores(
        **rates.model_dump(),
        pictures=neutrals + positives,
        threshold=threshold,
        tile_threshold=_tile_threshold(counts, threshold, rates.fpr),
        auc=auc,
        acc3=acc3,
        likeliest=_rates(
            sum(said_positive[:NEUTRAL]),
            sum(truly[:NEUTRAL]),
            said_positive[NEUTRAL],
            truly[NEUTRAL],
        ),
        confusion={
            label: dict(zip(CLASSES, row, strict=True))
            for label, row in zip(CLASSES, confusion.tolist(), strict=True)
        },
        intervals={
            "acc": wilson(rates.acc, size),
            "tpr": wilson(rates.tpr, positive_size),
            "fpr": wilson(rates.fpr, neutral_size),
            "acc3": wilson(acc3, size),
            # An AUC varies no more than a rate over the smaller class (Birnbaum and Klose, 1957).
            "auc": wilson(auc, min(neutral_size, positive_size)),
        },
    )


def _tile_threshold(counts: ScoreCounts, threshold: float, fpr: float | None) -> float | None:
    """The lowest that holds the tally's mosaics to their share of false alarms."""
    if counts.mosaics is None or fpr is None or counts.mosaics.sum() < MIN_MOSAICS:
        return None
    quiet = reaching(counts.mosaics) <= MOSAIC_ALLOWANCE * fpr * counts.mosaics.sum() + 1e-9
    within = counts.edges[quiet & (counts.edges >= threshold)]
    return float(within[0]) if len(within) else None


def roc(counts: ScoreCounts) -> list[tuple[float, float]]:
    """(FPR, TPR) at each corner of the curve; empty unless there are pictures of both kinds."""
    totals = counts.histogram.sum(axis=1)
    if not totals.all():
        return []
    points = (counts.alarms / totals[:, None]).T.tolist()
    return sorted({(0.0, 0.0), (1.0, 1.0), *((fpr, tpr) for fpr, tpr in points)})


def wilson(rate: float | None, size: float) -> Interval | None:
    """Wilson's score interval, which stays wide where few pictures show no error."""
    if rate is None or not size:
        return None
    pull = _Z**2 / size
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    low, high = ((rate + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def _effective_sizes(counts: ScoreCounts, totals: list[int]) -> list[float]:
    """How many independent pictures these are worth if a group is right or wrong as one."""
    if counts.squares is None:
        return [0.0] * len(totals)
    return [n**2 / max(1, int(s)) for n, s in zip(totals, counts.squares, strict=True)]


def _rates(caught: int, positives: int, false_alarms: int, neutrals: int) -> Rates:
    return Rates(
        acc=_ratio(caught + neutrals - false_alarms, positives + neutrals),
        tpr=_ratio(caught, positives),
        fpr=_ratio(false_alarms, neutrals),
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _auc(counts: ScoreCounts) -> float | None:
    """A pair of pictures in one bin counts as a tie. One edge is too few to rank by."""
    neutral, positive = counts.histogram.astype(np.float64)
    pairs = neutral.sum() * positive.sum()
    if not pairs or len(counts.edges) == 1:
        return None
    return float((positive * (neutral.cumsum() - neutral / 2)).sum() / pairs)
