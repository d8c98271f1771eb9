"""Recipe `solve`: each site sends X'X and X'Y once, and the coordinator solves for a ridge head.

The state holds each run's sum apart, as `<id>/gram`, `<id>/cross` and `<id>/noise_variance`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, Skipped
from fedfire.detector.dinov2 import ROW_CONSTANT, ROW_SCALE
from fedfire.detector.model import Card, Model
from fedfire.detector.ridge import HEAD
from fedfire.errors import DataError, ModelError
from fedfire.learning.features import Features
from fedfire.learning.plans import PICTURE_BITS, SolvePlan
from fedfire.learning.recipe import Recipe, Sum, Update, Work
from fedfire.learning.scoring import RidgeScoring
from fedfire.privacy.layout import Slot
from fedfire.storage.tensor_file import Arrays

RIDGE = 3.0
GRAM_SHARE = 0.5
"""The part of the privacy budget, as squared sensitivity, that X'X takes from X'Y."""
RIDGE_PER_NOISE = 1.5
"""Noise of deviation s moves a d × d matrix's eigenvalues by about s·√d. The ridge grows by this
many times that; on validation pictures 1 and 2 did equally well, from ε = 1 to 8."""
_ROWS_AT_ONCE = 4096

Integers = NDArray[np.int64]


class Solve(Recipe):
    plan: SolvePlan
    repeats_exactly = True

    def __init__(self, plan: SolvePlan, features: Features) -> None:
        self.plan = plan
        self.card = Card(
            recipe="solve",
            classes=plan.classes,
            preprocessing=features.backbone.preprocessing,
            backbone=plan.backbone,
            feature_id=features.backbone.feature_id,
        )
        self._features = features
        self._width = width = features.backbone.width
        self._upper = np.triu_indices(width)
        # Length 1, plus half a step of rounding in each entry, and the constant.
        self._longest_row = math.hypot(ROW_SCALE + math.sqrt(width) / 2, ROW_CONSTANT)

    def slots(self) -> list[Slot]:
        # One bit above a site's largest true sum leaves room for noise.
        return [
            Slot("gram", (len(self._upper[0]),), "int", PICTURE_BITS + 31, 64),
            Slot("cross", (self._width, len(CLASSES)), "int", PICTURE_BITS + 16, 64),
        ]

    def self_check(self) -> None:
        self._features.backbone.self_check()

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return self._features.prepare(pictures)

    def contribute(self, work: Work) -> Arrays:
        gram = np.zeros((self._width, self._width))
        cross = np.zeros((self._width, len(CLASSES)))
        for at in range(0, len(work.pictures), _ROWS_AT_ONCE):
            pictures = work.pictures[at : at + _ROWS_AT_ONCE]
            # Every partial sum is a whole number below 2^53, so floating point adds them exactly.
            rows = self._features.rows(pictures).astype(np.float64)
            if np.linalg.norm(rows, axis=1).max() > self._longest_row:
                raise ModelError("The feature cache is damaged. Delete it and run again.")
            gram += rows.T @ rows
            cross += rows.T @ np.eye(len(CLASSES))[[CLASSES.index(p.label) for p in pictures]]
        sums = {"gram": gram[self._upper].astype(np.int64), "cross": cross.astype(np.int64)}
        if work.noise:
            return {
                name: work.noise.add(sums[name], size)
                for name, size in self.sensitivities().items()
            }
        return sums

    def sensitivities(self) -> dict[str, Any]:
        """Divisors that give one picture's whole contribution a length of at most 1.

        A row x adds xx', of length |x|², in which an entry above the diagonal counts twice.
        """
        twice = np.where(self._upper[0] == self._upper[1], 1.0, 2.0)
        return {
            "gram": self._longest_row**2 / np.sqrt(GRAM_SHARE * twice),
            "cross": self._longest_row / math.sqrt(1 - GRAM_SHARE),
        }

    def scoring(self, model: Model) -> RidgeScoring:
        return RidgeScoring(model, self._features)

    def initial_state(self) -> Arrays:
        return {}

    def broadcast(self, state: Arrays) -> Arrays:
        return {}

    def update(self, state: Arrays, total: Sum) -> Update:
        part = {**total.arrays, "noise_variance": np.array(total.noise_variance)}
        pictures = None if total.noise_variance else int(_class_counts(part["cross"]).sum())
        return Update({**state, **{f"{total.id}/{name}": part[name] for name in part}}, pictures)

    def model(self, state: Arrays) -> Model:
        upper, cross, variance = (
            np.sum(
                [array for name, array in sorted(state.items()) if name.endswith(f"/{kind}")],
                axis=0,
            )
            for kind in ("gram", "cross", "noise_variance")
        )
        classes = self.plan.classes
        if not variance:
            classes = tuple(c for c, n in zip(CLASSES, _class_counts(cross), strict=True) if n)
            if len(classes) < 2 or "neutral" not in classes:
                raise DataError(
                    f"The sites that took part hold only {' and '.join(classes)} pictures."
                    " Train again, with sites that have both neutral and fire or smoke."
                )
        gram = np.zeros((self._width, self._width))
        gram[self._upper] = gram.T[self._upper] = upper / ROW_SCALE**2
        targets = cross[:, [CLASSES.index(label) for label in classes]] / ROW_SCALE
        with threadpool_limits(1):  # LAPACK's rounding depends on the number of threads.
            head = np.linalg.solve(self._regularised(gram, float(variance)), targets)
        return Model(
            self.card.model_copy(update={"classes": classes}), {HEAD: head.astype(np.float32)}
        )

    def _regularised(self, gram: NDArray[np.float64], variance: float) -> NDArray[np.float64]:
        ridge = RIDGE
        if variance:
            values, vectors = np.linalg.eigh(gram)
            gram = (vectors * np.maximum(values, 0)) @ vectors.T
            deviation = math.sqrt(variance) * self.sensitivities()["gram"].min() / ROW_SCALE**2
            ridge += RIDGE_PER_NOISE * deviation * math.sqrt(self._width)
        return gram + ridge * np.eye(self._width)


def _class_counts(cross: Integers) -> Integers:
    """Every row ends in the same constant, so the last line of X'Y counts the pictures."""
    counts: Integers = cross[-1] // ROW_CONSTANT
    return counts
