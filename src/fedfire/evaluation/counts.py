"""Counts that add up across sites, and from which every reported score can be worked out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedfire.data.labels import CLASSES, Label
from fedfire.data.pictures import Picture
from fedfire.model.prediction import Floats, alarm_scores, likeliest, sigmoid

Integers = NDArray[np.int64]

GRID: Floats = sigmoid(np.arange(-1024, 1025) / 64)
"""The thresholds that a run can choose from, 0.5 among them."""


def reaching(histogram: Integers) -> Integers:
    """How many of the scores reach each edge."""
    return histogram[..., :0:-1].cumsum(axis=-1)[..., ::-1]


@dataclass(frozen=True)
class ScoreCounts:
    edges: Floats
    """Bin i holds the scores that reach just i of these, so the counts are exact at each edge."""
    histogram: Integers
    """Of the neutral pictures' scores, then of the fire and smoke pictures'."""
    confusion: Integers
    """True class by likeliest class."""
    squares: Integers | None
    """The sum of squared group sizes among neutral, fire and smoke, and all pictures."""
    mosaics: Integers | None = None
    """A histogram of the best tile's score in mosaics of the neutral pictures."""

    @classmethod
    def of(
        cls, pictures: Sequence[Picture], logits: Floats, classes: Sequence[Label], edges: Floats
    ) -> Self:
        positives = np.array([picture.label != "neutral" for picture in pictures], np.intp)
        histogram = np.zeros((2, len(edges) + 1), np.int64)
        np.add.at(histogram, (positives, np.searchsorted(edges, alarm_scores(logits), "right")), 1)
        truth = np.array([CLASSES.index(picture.label) for picture in pictures], np.intp)
        confusion = np.zeros((len(CLASSES), len(CLASSES)), np.int64)
        np.add.at(confusion, (truth, likeliest(logits, classes)), 1)
        groups = [
            Counter(
                (p.site, p.group)
                for p, positive in zip(pictures, positives, strict=True)
                if positive in kinds
            )
            for kinds in ({0}, {1}, {0, 1})
        ]
        squares = np.array([sum(size**2 for size in sizes.values()) for sizes in groups], np.int64)
        return cls(edges, histogram, confusion, squares)

    @property
    def alarms(self) -> Integers:
        """How many neutral pictures, and how many others, alarm at each edge."""
        return reaching(self.histogram)

    def __add__(self, other: "ScoreCounts") -> "ScoreCounts":
        """Of two sets of pictures that share no group."""
        squares = (
            None if self.squares is None or other.squares is None else self.squares + other.squares
        )
        return ScoreCounts(
            self.edges, self.histogram + other.histogram, self.confusion + other.confusion, squares
        )
