"""Scoring many labelled pictures with a `solve` model, from their cached tokens."""

from collections.abc import Sequence

import numpy as np

from fedfire.data.decoding import open_picture
from fedfire.data.pictures import Picture, Skipped
from fedfire.evaluation.mosaics import mosaic_groups
from fedfire.evaluation.scoring import Scoring
from fedfire.model.model_file import Card
from fedfire.model.prediction import Floats, Prediction, alarm_scores
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.recipes.solve.classifier import RidgeClassifier
from fedfire.recipes.solve.features import Features


class CachedScoring(Scoring):
    """Only whole pictures come from the cache. Their tiles would make it five times as large."""

    def __init__(self, card: Card, classifier: RidgeClassifier, features: Features) -> None:
        super().__init__(Predictor(card, classifier))
        self._classifier, self._features = classifier, features

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return self._features.prepare(scored=pictures)

    def mosaic_scores(self, pictures: Sequence[Picture]) -> Floats:
        def best(group: Sequence[Picture]) -> float:
            tiles = map(self._classifier.infer_from_tokens, self._features.mosaic(group))
            return float(alarm_scores(np.array([tile.logits for tile in tiles])).max())

        return np.array(list(parallel_map(best, mosaic_groups(pictures))))

    def _infer(self, picture: Picture) -> list[Prediction]:
        (tokens, is_large), predictor = self._features.frame(picture), self.predictor
        predictions = [self._classifier.infer_from_tokens(tokens)]
        if is_large and predictor.card.tile_threshold:
            image = open_picture(picture)
            predictions += [predictor.infer(image, tile) for tile in predictor.tiles(image)]
        return predictions
