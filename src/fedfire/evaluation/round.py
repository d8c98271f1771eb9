"""The evaluation round: what a site counts, and how the alarm threshold follows from the sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedfire.data.labels import CLASSES, Label, Split
from fedfire.data.pictures import Picture, in_split
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.scoring import Scoring
from fedfire.model.model_file import LIKELIEST
from fedfire.model.prediction import Floats
from fedfire.privacy.encoding import PICTURE_BITS, ArraySpec
from fedfire.privacy.noise import Noise
from fedfire.storage.tensor_file import Arrays

MIN_NEUTRALS = 200
"""Fewer cannot place a threshold that passes one in a hundred."""
MIN_POSITIVES = 20
"""With fewer, nothing shows what leaving a base's threshold would cost in missed fires."""
_MOSAICS = "val/mosaics"
_FRACTION_BITS = 16
"""A site's share of the noise can be far below 1, so noisy counts are sent in small fractions."""
_SPLITS: tuple[Split, ...] = ("val", "test")


@dataclass(frozen=True)
class EvaluationRound:
    noisy: bool
    standing_threshold: float | None
    """A base's threshold, to be kept when validation cannot set one."""

    @property
    def _fallback(self) -> float:
        return self.standing_threshold or LIKELIEST

    @property
    def edges(self) -> Floats:
        """Noise would drown a fine histogram, so a noisy one only counts alarms."""
        return np.array([self._fallback]) if self.noisy else np.union1d(GRID, [self._fallback])

    def slots(self) -> list[ArraySpec]:
        slots = []
        bound_bits = PICTURE_BITS + (_FRACTION_BITS + 1) * self.noisy
        for split in _SPLITS:
            bins = (2, len(self.edges) + 1)
            slots += [
                ArraySpec(f"{split}/histogram", bins, "int", bound_bits, 64 if self.noisy else 32),
                ArraySpec(f"{split}/confusion", (len(CLASSES),) * 2, "int", bound_bits, 64),
            ]
            if not self.noisy:
                slots.append(ArraySpec(f"{split}/squares", (3,), "int", 2 * PICTURE_BITS, 64))
        if not self.noisy:
            slots.append(ArraySpec(_MOSAICS, (len(self.edges) + 1,), "int", PICTURE_BITS, 32))
        return slots

    def contribute(
        self,
        scoring: Scoring,
        classes: Sequence[Label],
        pictures: Sequence[Picture],
        noise: Noise | None,
    ) -> Arrays:
        arrays = {}
        for split in _SPLITS:
            held_out = in_split(pictures, split)
            counts = ScoreCounts.of(held_out, scoring.logits(held_out), classes, self.edges)
            for part in ("histogram", "confusion"):
                array = getattr(counts, part)
                if noise:  # A picture adds 1 to one bin and 1 to one cell.
                    array = noise.add(array << _FRACTION_BITS, math.sqrt(2) * 2**_FRACTION_BITS)
                arrays[f"{split}/{part}"] = array
            if not self.noisy:
                arrays[f"{split}/squares"] = counts.squares
        if not self.noisy:  # A picture lies in several mosaics, which the noise does not allow for.
            bins = np.searchsorted(self.edges, scoring.mosaic_scores(pictures), "right")
            arrays[_MOSAICS] = np.bincount(bins, minlength=len(self.edges) + 1)
        return arrays

    def counts(self, total: Arrays, split: Split) -> ScoreCounts:
        unit = 2**_FRACTION_BITS if self.noisy else 1
        histogram, confusion = (
            np.maximum((total[f"{split}/{part}"] + unit // 2) // unit, 0)
            for part in ("histogram", "confusion")
        )
        counts = ScoreCounts(self.edges, histogram, confusion, total.get(f"{split}/squares"))
        if split == "val" and not self._shortfall(counts):
            return replace(counts, mosaics=total.get(_MOSAICS))
        return counts

    def threshold(self, validation: ScoreCounts, target_fpr: float) -> tuple[float, str]:
        """The lowest threshold that passes at most that share of neutrals, and how it was set."""
        neutrals = int(validation.histogram[0].sum())
        kept = (
            "keeps the threshold of the model that it adds to"
            if self.standing_threshold
            else "alarms whenever fire or smoke is the likeliest class"
        )
        if shortfall := self._shortfall(validation):
            return self._fallback, f"{shortfall}, so the model {kept}."
        within = np.flatnonzero(validation.alarms[0] <= target_fpr * neutrals + 1e-9)
        if not len(within):
            return (
                self._fallback,
                f"No threshold holds false alarms to {target_fpr:.2%}, so the model {kept}.",
            )
        return float(validation.edges[within[0]]), (
            f"The threshold lets at most {100 * target_fpr:g}% of {neutrals:,} neutral validation"
            " pictures alarm. On new pictures, expect more."
        )

    def _shortfall(self, validation: ScoreCounts) -> str | None:
        """Why these counts cannot set a threshold."""
        neutrals, positives = validation.histogram.sum(axis=1).tolist()
        if self.noisy:
            return "Counts with noise are too rough to set a threshold"
        if neutrals < MIN_NEUTRALS:
            found, needed = neutrals, f"{MIN_NEUTRALS} neutral"
        elif self.standing_threshold and positives < MIN_POSITIVES:
            found, needed = positives, f"{MIN_POSITIVES} fire or smoke"
        else:
            return None
        return f"Setting a threshold takes {needed} validation pictures. The sites have {found}"
