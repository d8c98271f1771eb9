"""Recipe `solve`: each site sends X'X and X'Y once, and the coordinator solves for ridge heads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedfire.data.labels import CLASSES, Label
from fedfire.data.pictures import Picture, Skipped, in_split
from fedfire.errors import DataError
from fedfire.evaluation.mosaics import mosaic_groups
from fedfire.model.model_file import Card, Model
from fedfire.model.self_check import KNOWN_ANSWER
from fedfire.privacy.encoding import PICTURE_BITS, ArraySpec
from fedfire.progress import track
from fedfire.recipes.interface import Aggregate, LocalWork, Recipe, ServerUpdate
from fedfire.recipes.solve.classifier import PATCH_HEAD, PATCH_LEVEL, PICTURE_HEAD, RidgeClassifier
from fedfire.recipes.solve.features import Features
from fedfire.recipes.solve.plan import SolvePlan
from fedfire.recipes.solve.plausibility import implausibility
from fedfire.recipes.solve.rows import CONSTANT, row_widths
from fedfire.recipes.solve.samples import COUNT_UNIT, MAX_ROWS
from fedfire.recipes.solve.scoring import CachedScoring
from fedfire.recipes.solve.sums import (
    KINDS,
    ROW_SCALE,
    NormalEquations,
    PictureSums,
    pooled,
    square,
    upper,
    weights,
    without_noise,
)
from fedfire.storage.tensor_file import Arrays


@dataclass(frozen=True)
class HeadSpec:
    tensor: str
    outputs: tuple[Label, ...]
    ridge: float
    neutral_weight: float
    """Of all the neutral pictures, as a multiple of all the events'."""
    privacy_share: float
    """Of the privacy budget, as squared sensitivity. The heads' shares add up to 1."""


HEADS = {
    "picture": HeadSpec(PICTURE_HEAD, CLASSES, 1.0, 0.67, 0.6),
    "patch": HeadSpec(PATCH_HEAD, CLASSES[:-1], 0.2, 2.0, 0.4),
}
GRAM_SHARE = 0.5
"""The part of a head's privacy budget that X'X takes from X'Y."""
_PICTURES_AT_ONCE = 128


class Solve(Recipe):
    plan: SolvePlan

    def __init__(self, plan: SolvePlan, features: Features, is_one_site: bool = False) -> None:
        self.plan = plan
        self.card = Card(
            recipe="solve",
            classes=plan.classes,
            preprocessing=features.backbone.preprocessing,
            backbone=features.backbone.id,
            feature_id=features.backbone.feature_id,
        )
        self._features, self._is_one_site = features, is_one_site
        self._widths = row_widths(features.backbone.width)

    def slots(self) -> list[ArraySpec]:
        # One bit above a site's largest true sum leaves room for noise.
        return [
            ArraySpec(f"{kind}/{head}/{name}", shape, "int", PICTURE_BITS + 31, 64)
            for kind in KINDS
            for head, width in self._widths.items()
            for name, shape in (
                ("gram", (width * (width + 1) // 2,)),
                ("cross", (width, len(HEADS[head].outputs))),
            )
        ]

    def self_check(self) -> None:
        self._features.backbone.self_check()

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        held_out = [picture for picture in pictures if picture.split != "train"]
        skipped = self._features.prepare(in_split(pictures, "train"), held_out)
        if self.plan.epsilon is None:
            paths = {skip.path for skip in skipped}
            readable = [picture for picture in held_out if picture.path not in paths]
            self._features.prepare_mosaics(mosaic_groups(readable))
        return skipped

    def contribute(self, work: LocalWork) -> Arrays:
        # With few rows, the rank of the sum would tell how many pictures gave only one view.
        features = self._features.for_only(work.pictures) if self._is_one_site else self._features
        features.prepare(work.pictures)  # These views may not have been foreseen.
        sums = {}
        for kind in KINDS:
            pictures = [p for p in work.pictures if (p.label == "neutral") == (kind == "neutral")]
            for head, products in self._products(pictures, features).items():
                width = self._widths[head]
                sums[f"{kind}/{head}/gram"] = upper(products[:width, :width])
                sums[f"{kind}/{head}/cross"] = products[:width, width:]
        if work.noise:
            return {n: work.noise.add(sums[n], size) for n, size in self.sensitivities().items()}
        return sums

    def _products(
        self, pictures: Sequence[Picture], features: Features
    ) -> dict[str, NDArray[np.int64]]:
        """[X Y]'[X Y] for each head."""
        totals = {
            head: np.zeros((width + len(HEADS[head].outputs),) * 2)
            for head, width in self._widths.items()
        }
        starts = range(0, len(pictures), _PICTURES_AT_ONCE)
        for at in track(starts, "Adding up", len(starts)):
            batch = pictures[at : at + _PICTURES_AT_ONCE]
            each = [features.sample(picture).rows(picture.label) for picture in batch]
            for head, total in totals.items():
                rows = np.vstack([by_head[head] for by_head in each])
                # Each partial sum is a whole number below 2^53, so floating point adds it exactly.
                total += rows.T @ rows
        return {head: total.astype(np.int64) for head, total in totals.items()}

    def sensitivities(self) -> dict[str, Any]:
        """Divisors that give one picture's whole contribution a length of at most 1.

        A picture adds to the arrays of one kind. Its rows for a head have weights that sum to at
        most 1, and a row (x, y) adds xx' and xy', of lengths |x|² and |x||y|. In the first, an
        entry above the diagonal counts twice.
        """
        divisors = {}
        for head, width in self._widths.items():
            twice, share = upper(2 - np.eye(width)), HEADS[head].privacy_share
            # Of all the picture's rows laid end to end, with half a step of rounding in each entry.
            x = ROW_SCALE * math.hypot(1, CONSTANT) + math.sqrt(MAX_ROWS * width) / 2
            y = ROW_SCALE + math.sqrt(MAX_ROWS) / 2
            for kind in KINDS:
                divisors[f"{kind}/{head}/gram"] = x * x / np.sqrt(share * GRAM_SHARE * twice)
                divisors[f"{kind}/{head}/cross"] = x * y / math.sqrt(share * (1 - GRAM_SHARE))
        return divisors

    def scoring(self, model: Model) -> CachedScoring:
        classifier = RidgeClassifier(model, self._features.backbone)
        return CachedScoring(model.card, classifier, self._features)

    def initial_state(self) -> Arrays:
        return {}

    def broadcast(self, state: Arrays) -> Arrays:
        return {}

    def implausibility(self, total: Aggregate, sites: int) -> str | None:
        deviation = math.sqrt(total.noise_variance)
        noise = {name: deviation * np.max(size) for name, size in self.sensitivities().items()}
        return implausibility(total.arrays, noise, sites * 2**PICTURE_BITS)

    def error_on(self, state: Arrays, model: Model) -> float | None:
        """The mean squared error in the picture head's chance of neutral, with both kinds of
        picture weighted alike. Sums with noise are left out."""
        exact = [pooled(without_noise(state), starter) for starter in (True, False)]
        neutral, errors = model.tensors[PICTURE_HEAD][:, -1].astype(np.float64), []
        for kind in KINDS:
            gram, cross = (
                np.sum([part[f"{kind}/picture/{name}"] for part in exact if part], axis=0)
                / ROW_SCALE**2
                for name in ("gram", "cross")
            )
            if not np.any(cross):
                return None
            counts = cross[-1] / CONSTANT
            squares = neutral @ square(gram) @ neutral - 2 * neutral @ cross[:, -1] + counts[-1]
            errors.append(squares / counts.sum())
        return float(np.mean(errors))

    def update(self, state: Arrays, total: Aggregate) -> ServerUpdate:
        part = {**total.arrays, "noise_variance": np.array(total.noise_variance)}
        pictures = None if total.noise_variance else round(sum(_class_counts(part).values()))
        return ServerUpdate(
            {**state, **{f"{total.id}/{name}": part[name] for name in part}}, pictures
        )

    def model(self, state: Arrays) -> Model:
        sources = {starter: pooled(state, starter) for starter in (True, False)}
        sources = {starter: totals for starter, totals in sources.items() if totals}
        parts = [
            PictureSums(kind, totals, starter, pictures)
            for starter, totals in sources.items()
            for kind, pictures in self._kind_counts(totals).items()
            if pictures
        ]
        classes = self.plan.classes
        if not any(part.noise_variance for part in parts):
            counts = [_class_counts(totals) for totals in sources.values()]
            classes = tuple(label for label in CLASSES if any(held[label] for held in counts))
            if len(classes) < 2 or "neutral" not in classes:
                raise DataError(
                    f"The sites that took part hold only {' and '.join(classes)} pictures."
                    " Train again, with sites that have both neutral and fire or smoke."
                )
        tensors = {KNOWN_ANSWER: self._features.backbone.known_answer}
        for name, head in HEADS.items():
            known = [at for at, label in enumerate(head.outputs) if label in classes]
            equations = self._equations(name, parts, known)
            solved, noise_bias = equations.solve(head.ridge)
            if head.tensor == PATCH_HEAD:
                solved, level = equations.levelled(solved, noise_bias)
                tensors[PATCH_LEVEL] = np.array([level], np.float32)
            tensors[head.tensor] = solved.astype(np.float32)
        return Model(self.card.model_copy(update={"classes": classes}), tensors)

    def _kind_counts(self, totals: Arrays) -> dict[str, float]:
        """A count that noise has drowned is taken to be as large as the noise."""
        counts, size = _class_counts(totals), self.sensitivities()["event/picture/cross"]
        least = 3 * math.sqrt(totals.get("noise_variance", 0)) * size / COUNT_UNIT
        neutral = counts.pop("neutral")
        return {"event": max(sum(counts.values()), least), "neutral": max(neutral, least)}

    def _equations(
        self, head: str, parts: Sequence[PictureSums], outputs: list[int]
    ) -> NormalEquations:
        weighted = list(zip(weights(parts, HEADS[head].neutral_weight), parts, strict=True))
        gram, cross = (
            np.sum([w * p.totals[f"{p.kind}/{head}/{name}"] for w, p in weighted], axis=0)
            / ROW_SCALE**2
            for name in ("gram", "cross")
        )
        variance = sum(weight**2 * part.noise_variance for weight, part in weighted)
        noises = (
            math.sqrt(variance)
            * np.min(self.sensitivities()[f"event/{head}/{name}"])
            / ROW_SCALE**2
            for name in ("gram", "cross")
        )
        return NormalEquations(square(gram), cross[:, outputs], *noises)


def _class_counts(totals: Arrays) -> dict[Label, float]:
    """Every row ends in the constant, so the last line of X'Y counts the pictures."""
    return {
        label: totals[f"{KINDS[label == 'neutral']}/picture/cross"][-1, at] / COUNT_UNIT
        for at, label in enumerate(CLASSES)
    }
