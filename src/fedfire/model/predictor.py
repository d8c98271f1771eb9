"""Looking at a whole frame and at its tiles, and what the looks come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from PIL import Image

from fedfire.data.labels import Label
from fedfire.detector.exported import OnnxClassifier, is_export
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.heat_maps import ScoredBox, find_boxes
from fedfire.model.model_file import Card, Model
from fedfire.model.prediction import Prediction, alarm_scores
from fedfire.model.starter import model_path
from fedfire.model.tiles import WHOLE, Region, on_frame_scale, tiles_for
from fedfire.parallel import parallel_map
from fedfire.recipes.solve.classifier import RidgeClassifier


class Classifier(Protocol):
    def look(self, image: Image.Image) -> Prediction: ...


@dataclass(frozen=True)
class RegionPrediction:
    """One look, at a frame or at a tile of it."""

    window: Region
    look: Prediction

    @property
    def score(self) -> float:
        """A tile's is on the frame's scale, so the card's `threshold` serves both."""
        return float(alarm_scores(self.look.logits[None])[0])


def strongest(predictions: Sequence[RegionPrediction]) -> RegionPrediction:
    return max(predictions, key=lambda prediction: prediction.score)


@dataclass(frozen=True)
class DetectionResult:
    label: Label
    """The likeliest class; in an alarm, the likelier of fire and smoke."""
    alarm: bool
    score: float
    """From 0 to 1. It ranks pictures, and is not a probability."""
    boxes: tuple[ScoredBox, ...] = ()
    """Hottest first. There are none without an alarm, or from a `fedavg` model."""


@dataclass(frozen=True)
class Predictor:
    """It takes upright RGB pictures. Threads may share one."""

    card: Card
    classifier: Classifier

    @classmethod
    def open(cls, model: Path | None = None, backbone: Path | None = None) -> Self:
        """From a model file, a run folder or an export; without any, from the starter."""
        path = model_path(model)
        if is_export(path):
            exported = OnnxClassifier(path)
            return cls(exported.card, exported)
        loaded = Model.load(path)
        if loaded.card.recipe == "solve":
            classifier = RidgeClassifier(loaded, Dinov2(backbone))
            classifier.self_check()
            return cls(loaded.card, classifier)
        from fedfire.recipes.fedavg.timm_network import TimmClassifier

        return cls(loaded.card, TimmClassifier(loaded))

    def tiles(self, image: Image.Image) -> tuple[Region, ...]:
        """Those worth a look: none in a small picture, or for a model with no tile threshold."""
        return tiles_for(image) if self.card.tile_threshold else ()

    def sight(self, image: Image.Image, window: Region = WHOLE) -> RegionPrediction:
        """One pass of the backbone, over the frame or over one of its `tiles`."""
        look, card = self.classifier.look(window.of(image)), self.card
        if window != WHOLE and card.tile_threshold:
            look = Prediction(
                on_frame_scale(look.logits, card.threshold, card.tile_threshold), look.heat
            )
        return RegionPrediction(window, look)

    def scan(self, image: Image.Image) -> list[RegionPrediction]:
        """The frame and then each of its tiles."""
        windows = (WHOLE, *self.tiles(image))
        each = parallel_map if len(windows) > 1 else map
        return list(each(lambda window: self.sight(image, window), windows))

    def judge(self, predictions: Sequence[RegionPrediction]) -> DetectionResult:
        """What these looks at one frame come to: the strongest decides."""
        best, classes = strongest(predictions), self.card.classes
        if best.score < self.card.threshold:
            return DetectionResult(classes[best.look.logits.argmax()], False, best.score)
        maps = [
            (prediction.window, prediction.look.heat)
            for prediction in predictions
            if prediction.score >= self.card.threshold and prediction.look.heat is not None
        ]
        label = classes[int(np.argmax(best.look.logits[:-1]))]
        return DetectionResult(label, True, best.score, find_boxes(maps, classes[:-1]))
