"""A model's outputs for many labelled pictures, by the fastest way that its recipe allows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from fedfire.data.decoding import open_picture, unreadable
from fedfire.data.pictures import Picture, Skipped
from fedfire.detector.dinov2 import Dinov2
from fedfire.detector.model import Model
from fedfire.detector.ridge import RidgeScorer
from fedfire.detector.scores import Floats
from fedfire.learning.features import Features
from fedfire.parallel import parallel_map
from fedfire.progress import track

_BATCH = 32


class Scoring(Protocol):
    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]: ...

    def logits(self, pictures: Sequence[Picture]) -> Floats: ...


class RidgeScoring:
    def __init__(self, model: Model, features: Features) -> None:
        self._scorer = RidgeScorer(model, features.backbone)
        self._features = features

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return self._features.prepare(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        return self._scorer.logits_of_rows(self._features.rows(pictures))


class NetworkScoring:
    def __init__(self, model: Model, device: str = "auto") -> None:
        from fedfire.detector.network import NetworkScorer

        self._scorer = NetworkScorer(model, device)
        self._outputs = len(model.card.classes)

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return unreadable(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        scorer = self._scorer
        batches = [pictures[at : at + _BATCH] for at in range(0, len(pictures), _BATCH)]
        loaded = parallel_map(lambda b: [scorer.preprocessing(open_picture(p)) for p in b], batches)
        outputs = map(scorer.logits_of_pixels, track(loaded, "Scoring", len(batches)))
        return np.concatenate([np.empty((0, self._outputs)), *outputs])


def scoring_for(model: Model, backbone: Path | None) -> Scoring:
    if model.card.recipe == "solve":
        return RidgeScoring(model, Features(Dinov2(backbone)))
    return NetworkScoring(model)
