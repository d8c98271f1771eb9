"""A method's scores on held-out pictures, and whether they differ from another's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fedfire.data.pictures import Picture
from fedfire.evaluation.counts import ScoreCounts
from fedfire.evaluation.metrics import Scores, score
from fedfire.model.prediction import Floats, sigmoid
from fedfire.study.findings import Cell, Verdict, verdict

Rate = Literal["acc", "tpr", "fpr"]

NEAR = 3
"""Points within which two accuracies are about equal."""
_DRAWS = 2000


def is_event(pictures: Sequence[Picture]) -> np.typing.NDArray[np.bool_]:
    return np.array([picture.label != "neutral" for picture in pictures], bool)


def best_threshold(pictures: Sequence[Picture], scores: Floats) -> tuple[float, float]:
    """The threshold with the highest ACC, midway between two scores, and that ACC."""
    values = np.unique(scores)
    cuts = np.concatenate([[values[0] - 1], (values[1:] + values[:-1]) / 2, [values[-1] + 1]])
    events, neutrals = (np.sort(scores[is_event(pictures) == kind]) for kind in (True, False))
    right = len(events) - np.searchsorted(events, cuts) + np.searchsorted(neutrals, cuts)
    best = np.flatnonzero(right == right.max())
    return float(cuts[best[len(best) // 2]]), float(right.max() / len(scores))


@dataclass(frozen=True)
class MethodScores:
    pictures: Sequence[Picture]
    margins: Floats
    """Seeds by pictures. A picture alarms at 0 and above."""

    def among(self, keep: Callable[[Picture], bool]) -> Self:
        kept = [at for at, picture in enumerate(self.pictures) if keep(picture)]
        return type(self)([self.pictures[at] for at in kept], self.margins[:, kept])

    @cached_property
    def scores(self) -> list[Scores]:
        """For each seed. Every score is an edge of the tally, so the AUC is exact."""
        tallies = (
            ScoreCounts.of(
                self.pictures,
                np.column_stack([margins, np.zeros_like(margins)]),
                ("fire", "neutral"),
                np.union1d(sigmoid(margins), [0.5]),
            )
            for margins in self.margins
        )
        return [score(counts, 0.5) for counts in tallies]

    def percent(self, rate: str) -> float:
        return round(100 * float(np.mean([getattr(each, rate) for each in self.scores])), 1)

    def interval(self, rate: str) -> tuple[float, float]:
        """The product's interval by group, with its ends averaged over the seeds."""
        low, high = 100 * np.mean(np.array([each.intervals[rate] for each in self.scores]), axis=0)
        return round(float(low), 1), round(float(high), 1)

    def cells(self, intervals: Sequence[str] = ("acc",)) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        for rate in ("acc", "tpr", "fpr", "auc"):
            cells[f"{rate.upper()} %"] = self.percent(rate)
            if rate in intervals:
                cells[f"{rate.upper()} interval"] = self.interval(rate)
        if len(self.scores) > 1:
            each = [100 * (scores.acc or 0) for scores in self.scores]
            cells["ACC deviation between seeds"] = round(float(np.std(each, ddof=1)), 1)
        return cells


@dataclass(frozen=True)
class Difference:
    """Points by which one method is better than another, with a 95% interval."""

    points: float
    low: float
    high: float
    is_moot: bool
    """The other method does no better than always saying the same, so it is no yardstick."""

    @classmethod
    def of(cls, one: MethodScores, other: MethodScores, rate: Rate = "acc") -> Self:
        """Whole groups are resampled, the same for both methods, and so are the seeds."""
        if rate != "acc":
            one, other = (
                each.among(lambda p: (p.label == "neutral") == (rate == "fpr"))
                for each in (one, other)
            )
        truth, rng = is_event(one.pictures), np.random.default_rng(0)
        names = [ascii((picture.site, picture.group)) for picture in one.pictures]
        _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
        draws = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), _DRAWS)
        whole, drawn = [], []
        for each in (one, other):
            right = np.array([np.bincount(groups, (row >= 0) == truth) for row in each.margins])
            by_draw = right[rng.integers(len(right), size=(_DRAWS, len(right)))].mean(axis=1)
            whole.append(right.mean(axis=0).sum() / len(truth))
            drawn.append((by_draw * draws).sum(axis=1) / (draws @ sizes))
        low, high = 100 * np.quantile(drawn[0] - drawn[1], [0.025, 0.975])
        return cls(
            100 * float(whole[0] - whole[1]),
            float(low),
            float(high),
            bool(whole[1] <= max(truth.mean(), 1 - truth.mean())),
        )

    @property
    def is_better(self) -> Verdict:
        return verdict(self.low > 0, self.high < 0)

    @property
    def is_near(self) -> Verdict:
        within = self.low >= -NEAR and self.high <= NEAR and not self.is_moot
        return verdict(within, self.low > NEAR or self.high < -NEAR)

    @property
    def is_no_worse(self) -> Verdict:
        return verdict(self.low >= -NEAR and not self.is_moot, self.high < -NEAR)

    def __str__(self) -> str:
        return f"{self.points:+.1f} points ({self.low:+.1f} to {self.high:+.1f})"
