"""A model's outputs for many labelled pictures, by the fastest way that its recipe allows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from fedfire.data.decoding import open_picture, unreadable
from fedfire.data.pictures import Picture, Skipped
from fedfire.detector.exported import is_export
from fedfire.evaluation.mosaics import mosaic_fours
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.model_file import Card, Model
from fedfire.model.prediction import Floats, alarm_scores
from fedfire.model.predictor import Scanner, Sighting, strongest
from fedfire.model.starter import model_path
from fedfire.model.tiles import WHOLE
from fedfire.parallel import parallel_map
from fedfire.progress import track
from fedfire.recipes.solve.classifier import RidgeScorer
from fedfire.recipes.solve.features import Features

_BATCH = 32


class Scoring(Protocol):
    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]: ...

    def logits(self, pictures: Sequence[Picture]) -> Floats: ...


class RidgeScoring:
    """Whole frames come from the cache. Tiles would make it five times as large."""

    def __init__(self, model: Model, features: Features) -> None:
        self.scorer = RidgeScorer(model, features.backbone)
        self._scanner = Scanner(model.card, self.scorer)
        self._features = features

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return self._features.prepare(scored=pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        return _strongest(self._scan, pictures, self._scanner.card)

    def mosaic_scores(self, pictures: Sequence[Picture]) -> Floats:
        """The best tile's own score in each mosaic of their neutral validation pictures."""

        def best(four: Sequence[Picture]) -> float:
            looks = map(self.scorer.look_at_tokens, self._features.mosaic(four))
            return float(alarm_scores(np.array([look.logits for look in looks])).max())

        return np.array(list(parallel_map(best, mosaic_fours(pictures))))

    def _scan(self, picture: Picture) -> list[Sighting]:
        tokens, large = self._features.frame(picture)
        sightings = [Sighting(WHOLE, self.scorer.look_at_tokens(tokens))]
        if large and self._scanner.card.tile_threshold:
            image = open_picture(picture)
            sightings += [self._scanner.sight(image, tile) for tile in self._scanner.tiles(image)]
        return sightings


class ExportScoring:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return unreadable(pictures)

    def logits(self, pictures: Sequence[Picture]) -> Floats:
        scanner = self._scanner
        return _strongest(lambda p: scanner.scan(open_picture(p)), pictures, scanner.card)


class NetworkScoring:
    def __init__(self, model: Model, device: str = "auto") -> None:
        from fedfire.recipes.fedavg.timm_network import NetworkScorer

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


def _strongest(
    scan: Callable[[Picture], list[Sighting]], pictures: Sequence[Picture], card: Card
) -> Floats:
    scans = track(parallel_map(scan, pictures), "Scoring", len(pictures))
    logits = [strongest(sightings).look.logits for sightings in scans]
    return np.array(logits).reshape(len(pictures), len(card.classes))


def open_scoring(
    model: Path | None, backbone: Path | None, device: str = "auto"
) -> tuple[Card, Scoring]:
    """For a model file, a run folder or an export; without any, for the starter."""
    path = model_path(model)
    if is_export(path):
        scanner = Scanner.open(path)
        return scanner.card, ExportScoring(scanner)
    loaded = Model.load(path)
    if loaded.card.recipe == "fedavg":
        return loaded.card, NetworkScoring(loaded, device)
    scoring = RidgeScoring(loaded, Features(Dinov2(backbone)))
    scoring.scorer.self_check()
    return loaded.card, scoring
