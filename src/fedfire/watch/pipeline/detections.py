"""From a frame to the spots that the alarm rule weighs."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedfire.data.labels import Label
from fedfire.model.heat_maps import Place, find_places
from fedfire.model.model_file import Card
from fedfire.model.prediction import logit
from fedfire.model.predictor import Sighting
from fedfire.model.tiles import Window
from fedfire.watch.config.masks import Mask
from fedfire.watch.pipeline.alarm_rule import HYSTERESIS, Observation, Spot

_COLDEST = -3 - HYSTERESIS
"""Below this no sensitivity could make a spot warm."""
_FULL_HEAT = 0.85
"""Places are found relative to the hottest. Capping the heat keeps a blaze from hiding the rest."""


def observe(
    card: Card, sightings: Sequence[Sighting], mask: Mask, time_s: float, night: bool
) -> Observation:
    sound = [sighting for sighting in sightings if np.isfinite(sighting.look.logits).all()]
    spots = (spot for sighting in sound for spot in _spots(card, sighting))
    score = max((sighting.score for sighting in sound), default=0)
    shown = tuple(s for s in spots if sightings[0].look.heat is None or not mask.hides(s.box))
    return Observation(time_s, score, shown, night, is_complete=len(sound) == len(sightings))


def _spots(card: Card, sighting: Sighting) -> Iterator[Spot]:
    logits, heat, window = sighting.look.logits, sighting.look.heat, sighting.window
    margin = float(logits[:-1].max() - logits[-1]) - logit(card.threshold)
    label: Label = card.classes[int(logits[:-1].argmax())]
    if margin < _COLDEST:
        return
    places: tuple[Place, ...] = ()
    if heat is not None and np.isfinite(heat).all():
        total = np.maximum(heat.sum(axis=2, keepdims=True), _FULL_HEAT)
        places = find_places([(window, heat * _FULL_HEAT / total)], card.classes[:-1])
    if not places:
        yield Spot(label, window, margin, window)
    for place in places:
        # Either head may be the first to see flame. With several places, only the patches can.
        own: Label = "fire" if label == "fire" and len(places) == 1 else place.label
        yield Spot(own, Window(place.x0, place.y0, place.x1, place.y1), margin, window)
