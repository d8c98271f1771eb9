"""A model's outputs for many labelled pictures, by the fastest way that its recipe allows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from fedfire.data.decoding import open_picture, unreadable
from fedfire.data.pictures import Picture, Skipped
from fedfire.detector.exported import is_export
from fedfire.evaluation.mosaics import mosaic_groups
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Card, Model
from fedfire.model.prediction import Floats, alarm_scores
from fedfire.model.predictor import Predictor, RegionPrediction, strongest
from fedfire.model.starter import model_path
from fedfire.model.tiles import WHOLE
from fedfire.parallel import parallel_map
from fedfire.progress import track
from fedfire.recipes.solve.classifier import RidgeClassifier
from fedfire.recipes.solve.features import Features

_BATCH = 32


class Scoring(Protocol):
    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]: ...

    def logits(self, pictures: Sequence[Picture]) -> Floats: ...


class CachedScoring:
    """Whole frames come from the cache. Tiles would make it five times as large."""

    def __init__(self, model: Model, features: Features) -> None:
        self.classifier = RidgeClassifier(model, features.backbone)
        self._predictor = Predictor(model.card, self.classifier)
        self._features = features

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return self._features.prepare(scored=pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        return _strongest(self._scan, pictures, self._predictor.card)

    def mosaic_scores(self, pictures: Sequence[Picture]) -> Floats:
        """The best tile's own score in each mosaic of their neutral validation pictures."""

        def best(four: Sequence[Picture]) -> float:
            looks = map(self.classifier.infer_from_tokens, self._features.mosaic(four))
            return float(alarm_scores(np.array([look.logits for look in looks])).max())

        return np.array(list(parallel_map(best, mosaic_groups(pictures))))

    def _scan(self, picture: Picture) -> list[RegionPrediction]:
        tokens, large = self._features.frame(picture)
        predictions = [RegionPrediction(WHOLE, self.classifier.infer_from_tokens(tokens))]
        if large and self._predictor.card.tile_threshold:
            image = open_picture(picture)
            predictions += [
                self._predictor.sight(image, tile) for tile in self._predictor.tiles(image)
            ]
        return predictions


class ExportScoring:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return unreadable(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        predictor = self._predictor
        return _strongest(lambda p: predictor.scan(open_picture(p)), pictures, predictor.card)


class NetworkScoring:
    def __init__(self, model: Model, device: str = "auto") -> None:
        from fedfire.recipes.fedavg.timm_network import TimmClassifier

        self._classifier = TimmClassifier(model, device)
        self._outputs = len(model.card.classes)

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return unreadable(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        classifier = self._classifier
        batches = [pictures[at : at + _BATCH] for at in range(0, len(pictures), _BATCH)]
        loaded = parallel_map(
            lambda b: [classifier.preprocessing(open_picture(p)) for p in b], batches
        )
        outputs = map(classifier.logits_of_pixels, track(loaded, "Scoring", len(batches)))
        return np.concatenate([np.empty((0, self._outputs)), *outputs])


def _strongest(
    scan: Callable[[Picture], list[RegionPrediction]], pictures: Sequence[Picture], card: Card
) -> Floats:
    scans = track(parallel_map(scan, pictures), "Scoring", len(pictures))
    logits = [strongest(predictions).look.logits for predictions in scans]
    return np.array(logits).reshape(len(pictures), len(card.classes))


def open_scoring(
    model: Path | None, backbone: Path | None, device: str = "auto"
) -> tuple[Card, Scoring]:
    """For a model file, a run folder or an export; without any, for the starter."""
    path = model_path(model)
    if is_export(path):
        predictor = Predictor.open(path)
        return predictor.card, ExportScoring(predictor)
    loaded = Model.load(path)
    if loaded.card.recipe == "fedavg":
        return loaded.card, NetworkScoring(loaded, device)
    scoring = CachedScoring(loaded, Features(Dinov2(backbone)))
    scoring.classifier.self_check()
    return loaded.card, scoring
