"""The evaluation round: what a site counts, and how the alarm threshold follows from the sum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedfire.data.labels import CLASSES, NEUTRAL, Label, Split
from fedfire.data.pictures import Picture, in_split
from fedfire.evaluation.comparison import ModelComparison, PairedAlarms
from fedfire.evaluation.counts import GRID, ScoreCounts, reaching
from fedfire.evaluation.scoring import Scoring
from fedfire.model.model_file import LIKELIEST
from fedfire.model.prediction import Floats, alarm_scores
from fedfire.privacy.encoding import PICTURE_BITS, ArraySpec
from fedfire.privacy.noise import Noise
from fedfire.storage.tensor_file import Arrays

MIN_NEUTRALS = 200
"""Fewer cannot place a threshold that passes one in a hundred."""
MIN_POSITIVES = 20
"""With fewer, nothing shows what leaving a base's threshold would cost in missed fires."""
_MOSAICS = "val/mosaics"
_BEST_ALARMS = "best_alarms"
"""The histogram of only those pictures at which the best model so far alarms."""
_FRACTION_BITS = 16
"""A site's share of the noise can be far below 1, so noisy counts are sent in small fractions."""
_SPLITS: tuple[Split, ...] = ("val", "test")


@dataclass(frozen=True)
class EvaluationRound:
    noisy: bool
    standing_threshold: float | None
    """A base's threshold, to be kept when validation cannot set one."""
    best_threshold: float | None = None
    """That of the best model so far, if the sites score it too."""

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
            if self.best_threshold:
                slots.append(ArraySpec(f"{split}/{_BEST_ALARMS}", bins, "int", bound_bits, 32))
        if not self.noisy:
            slots.append(ArraySpec(_MOSAICS, (len(self.edges) + 1,), "int", PICTURE_BITS, 32))
        return slots

    def contribute(
        self,
        scoring: Scoring,
        classes: Sequence[Label],
        pictures: Sequence[Picture],
        noise: Noise | None,
        best: Scoring | None = None,
    ) -> Arrays:
        arrays = {}
        for split in _SPLITS:
            held_out = in_split(pictures, split)
            logits = scoring.logits(held_out)
            counts = ScoreCounts.of(held_out, logits, classes, self.edges)
            if best and self.best_threshold:
                (at,) = np.nonzero(alarm_scores(best.logits(held_out)) >= self.best_threshold)
                alarming = ScoreCounts.of(
                    [held_out[i] for i in at], logits[at], classes, self.edges
                )
                arrays[f"{split}/{_BEST_ALARMS}"] = alarming.histogram
            for part in ("histogram", "confusion"):
                array = getattr(counts, part)
                if noise:  # A picture adds 1 to one bin and 1 to one cell.
                    array = noise.add(array << _FRACTION_BITS, math.sqrt(2) * 2**_FRACTION_BITS)
                arrays[f"{split}/{part}"] = array
            if not self.noisy and counts.squares is not None:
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

    def implausibility(self, total: Arrays) -> str | None:
        """Why honest sites could not have sent these counts. Noise allows any."""
        for split in () if self.noisy else _SPLITS:
            histogram, confusion = total[f"{split}/histogram"], total[f"{split}/confusion"]
            part = total.get(f"{split}/{_BEST_ALARMS}", histogram)
            by_kind = [confusion[NEUTRAL].sum(), confusion[:NEUTRAL].sum()]
            if min(confusion.min(), part.min(), (histogram - part).min()) < 0:
                return "it counts fewer than no pictures"
            if histogram.sum(axis=1).tolist() != by_kind:
                return "its counts do not agree with one another"
        return None

    def comparison(self, total: Arrays, threshold: float) -> ModelComparison | None:
        """With the best model so far, on both splits. `threshold` is one of the edges."""
        if not self.best_threshold:
            return None
        every, by_best = (
            np.sum([total[f"{split}/{name}"] for split in _SPLITS], axis=0)
            for name in ("histogram", _BEST_ALARMS)
        )
        at = self.edges.tolist().index(threshold)
        neutrals, fires = (
            PairedAlarms(
                pictures=int(own.sum()),
                old=int(old.sum()),
                new=int(reaching(own)[at]),
                both=int(reaching(old)[at]),
            )
            for own, old in zip(every, by_best, strict=True)
        )
        return ModelComparison(source="held-out pictures", fires=fires, neutrals=neutrals)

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
