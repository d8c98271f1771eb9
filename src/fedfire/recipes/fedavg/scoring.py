"""Scoring many labelled pictures with a network, a batch at a time."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fedfire.data.decoding import open_picture
from fedfire.data.pictures import Picture
from fedfire.evaluation.scoring import Scoring
from fedfire.model.model_file import Card
from fedfire.model.prediction import Classifier, Floats
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.progress import track

_BATCH = 32


@runtime_checkable
class BatchClassifier(Classifier, Protocol):
    def logits_of_pixels(self, pixels: Sequence[Any]) -> Floats: ...


class BatchScoring(Scoring):
    def __init__(self, card: Card, classifier: BatchClassifier) -> None:
        super().__init__(Predictor(card, classifier))
        self._classifier = classifier

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        card = self.predictor.card
        batches = [pictures[at : at + _BATCH] for at in range(0, len(pictures), _BATCH)]
        loaded = parallel_map(lambda b: [card.preprocessing(open_picture(p)) for p in b], batches)
        outputs = map(self._classifier.logits_of_pixels, track(loaded, "Scoring", len(batches)))
        return np.concatenate([np.empty((0, len(card.classes))), *outputs])
