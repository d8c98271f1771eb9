"""A model that is ready for use: it scores a picture and its tiles, and finds the boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from fedfire.data.boxes import WHOLE, Region, ScoredBox
from fedfire.data.labels import Label
from fedfire.model.heat_maps import find_boxes
from fedfire.model.model_file import Card
from fedfire.model.prediction import (
    Classifier,
    HalfSizeClassifier,
    Prediction,
    alarm_logits,
    logit,
    strongest,
)
from fedfire.model.tiles import on_frame_scale, tiles_for
from fedfire.parallel import parallel_map


@dataclass(frozen=True)
class DetectionResult:
    label: Label
    """The likeliest class; in an alarm, the likelier of fire and smoke."""
    alarm: bool
    score: float
    """From 0 to 1. It ranks pictures, and is not a probability."""
    boxes: tuple[ScoredBox, ...] = ()
    """Hottest first. There are none without an alarm, or from a model that gives no heat map."""


@dataclass(frozen=True)
class Predictor:
    """It takes upright RGB pictures. Threads may share one."""

    card: Card
    classifier: Classifier

    def tiles(self, image: Image.Image) -> tuple[Region, ...]:
        """A small picture has none, and a model with no tile threshold uses none."""
        return tiles_for(image) if self.card.tile_threshold else ()

    def infer(self, image: Image.Image, region: Region = WHOLE) -> Prediction:
        """One pass. A tile's logits are put on the frame's scale, so one threshold serves both."""
        prediction, card = self.classifier.infer(region.of(image)), self.card
        logits = prediction.logits
        if not region.is_whole and card.tile_threshold:
            logits = on_frame_scale(logits, card.threshold, card.tile_threshold)
        return replace(prediction, logits=logits, region=region)

    def infer_close_up(self, image: Image.Image, region: Region) -> Prediction:
        """One pass on a region that has too few pixels to need a whole one."""
        classifier = self.classifier
        infer = classifier.infer
        if isinstance(classifier, HalfSizeClassifier):
            infer = classifier.infer_at_half_size
        return replace(infer(region.of(image)), region=region)

    def infer_all(self, image: Image.Image) -> list[Prediction]:
        """The whole picture, and then each of its tiles."""
        regions = (WHOLE, *self.tiles(image))
        each = parallel_map if len(regions) > 1 else map
        return list(each(lambda region: self.infer(image, region), regions))

    def detect(self, image: Image.Image) -> DetectionResult:
        return self.decide(self.infer_all(image))

    def decide(self, predictions: Sequence[Prediction]) -> DetectionResult:
        """The strongest of one picture's regions decides."""
        best, threshold = strongest(predictions), self.card.threshold
        if best.score < threshold:
            return DetectionResult(self.card.classes[best.logits.argmax()], False, best.score)
        boxes = self.boxes([each for each in predictions if each.score >= threshold])
        return DetectionResult(self.alarm_label(best), True, best.score, boxes)

    def margin(self, prediction: Prediction) -> float:
        """How far above the alarm threshold it is, in logits. A sensitivity is added to this."""
        return float(alarm_logits(prediction.logits)) - logit(self.card.threshold)

    def alarm_label(self, prediction: Prediction) -> Label:
        """The likelier of fire and smoke."""
        return self.card.classes[int(prediction.logits[:-1].argmax())]

    def boxes(
        self, predictions: Sequence[Prediction], max_heat: float | None = None
    ) -> tuple[ScoredBox, ...]:
        """Boxes are found relative to the hottest point. `max_heat` caps that, so that a blaze
        cannot hide a small fire beside it."""
        maps = []
        for prediction in predictions:
            if (heat := prediction.heat) is not None and np.isfinite(heat).all():
                if max_heat:
                    heat = heat * max_heat / np.maximum(heat.sum(axis=2, keepdims=True), max_heat)
                maps.append((prediction.region, heat))
        return find_boxes(maps, self.card.classes[:-1]) if maps else ()
