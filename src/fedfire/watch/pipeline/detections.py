"""From a frame to the spots that the alarm rule weighs."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedfire.data.labels import Label
from fedfire.model.heat_maps import ScoredBox, find_boxes
from fedfire.model.model_file import Card
from fedfire.model.prediction import logit
from fedfire.model.predictor import RegionPrediction
from fedfire.model.tiles import Region
from fedfire.watch.config.masks import CameraMask
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, Detection, FrameDetections

_COLDEST = -3 - HYSTERESIS
"""Below this no sensitivity could make a spot warm."""
_FULL_HEAT = 0.85
"""Places are found relative to the hottest. Capping the heat keeps a blaze from hiding the rest."""


def detections_in(
    card: Card,
    predictions: Sequence[RegionPrediction],
    mask: CameraMask,
    time_s: float,
    night: bool,
) -> FrameDetections:
    sound = [prediction for prediction in predictions if np.isfinite(prediction.look.logits).all()]
    detections = (detection for prediction in sound for detection in _detections(card, prediction))
    score = max((prediction.score for prediction in sound), default=0)
    shown = tuple(
        s for s in detections if predictions[0].look.heat is None or not mask.hides(s.box)
    )
    return FrameDetections(time_s, score, shown, night, is_complete=len(sound) == len(predictions))


def _detections(card: Card, prediction: RegionPrediction) -> Iterator[Detection]:
    logits, heat, window = prediction.look.logits, prediction.look.heat, prediction.window
    margin = float(logits[:-1].max() - logits[-1]) - logit(card.threshold)
    label: Label = card.classes[int(logits[:-1].argmax())]
    if margin < _COLDEST:
        return
    places: tuple[ScoredBox, ...] = ()
    if heat is not None and np.isfinite(heat).all():
        total = np.maximum(heat.sum(axis=2, keepdims=True), _FULL_HEAT)
        places = find_boxes([(window, heat * _FULL_HEAT / total)], card.classes[:-1])
    if not places:
        yield Detection(label, window, margin, window)
    for place in places:
        # Either head may be the first to see flame. With several places, only the patches can.
        own: Label = "fire" if label == "fire" and len(places) == 1 else place.label
        yield Detection(own, Region(place.x0, place.y0, place.x1, place.y1), margin, window)
