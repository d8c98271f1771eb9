"""Looking at a whole frame and at its tiles, and what the looks come to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from PIL import Image

from fedfire.data.labels import Label
from fedfire.detector.exported import Exported, is_export
from fedfire.model.backbones.dinov2 import Dinov2
from fedfire.model.heat_maps import Place, find_places
from fedfire.model.model_file import Card, Model
from fedfire.model.prediction import Look, alarm_scores
from fedfire.model.starter import model_path
from fedfire.model.tiles import WHOLE, Window, on_frame_scale, tiles_for
from fedfire.parallel import parallel_map
from fedfire.recipes.solve.classifier import RidgeScorer


class Scorer(Protocol):
    def look(self, image: Image.Image) -> Look: ...


@dataclass(frozen=True)
class Sighting:
    """One look, at a frame or at a tile of it."""

    window: Window
    look: Look

    @property
    def score(self) -> float:
        """A tile's is on the frame's scale, so the card's `threshold` serves both."""
        return float(alarm_scores(self.look.logits[None])[0])


def strongest(sightings: Sequence[Sighting]) -> Sighting:
    return max(sightings, key=lambda sighting: sighting.score)


@dataclass(frozen=True)
class Detection:
    label: Label
    """The likeliest class; in an alarm, the likelier of fire and smoke."""
    alarm: bool
    score: float
    """From 0 to 1. It ranks pictures, and is not a probability."""
    boxes: tuple[Place, ...] = ()
    """Hottest first. There are none without an alarm, or from a `fedavg` model."""


@dataclass(frozen=True)
class Scanner:
    """It takes upright RGB pictures. Threads may share one."""

    card: Card
    scorer: Scorer

    @classmethod
    def open(cls, model: Path | None = None, backbone: Path | None = None) -> Self:
        """From a model file, a run folder or an export; without any, from the starter."""
        path = model_path(model)
        if is_export(path):
            exported = Exported(path)
            return cls(exported.card, exported)
        loaded = Model.load(path)
        if loaded.card.recipe == "solve":
            scorer = RidgeScorer(loaded, Dinov2(backbone))
            scorer.self_check()
            return cls(loaded.card, scorer)
        from fedfire.recipes.fedavg.timm_network import NetworkScorer

        return cls(loaded.card, NetworkScorer(loaded))

    def tiles(self, image: Image.Image) -> tuple[Window, ...]:
        """Those worth a look: none in a small picture, or for a model with no tile threshold."""
        return tiles_for(image) if self.card.tile_threshold else ()

    def sight(self, image: Image.Image, window: Window = WHOLE) -> Sighting:
        """One pass of the backbone, over the frame or over one of its `tiles`."""
        look, card = self.scorer.look(window.of(image)), self.card
        if window != WHOLE and card.tile_threshold:
            look = Look(on_frame_scale(look.logits, card.threshold, card.tile_threshold), look.heat)
        return Sighting(window, look)

    def scan(self, image: Image.Image) -> list[Sighting]:
        """The frame and then each of its tiles."""
        windows = (WHOLE, *self.tiles(image))
        each = parallel_map if len(windows) > 1 else map
        return list(each(lambda window: self.sight(image, window), windows))

    def judge(self, sightings: Sequence[Sighting]) -> Detection:
        """What these looks at one frame come to: the strongest decides."""
        best, classes = strongest(sightings), self.card.classes
        if best.score < self.card.threshold:
            return Detection(classes[best.look.logits.argmax()], False, best.score)
        maps = [
            (sighting.window, sighting.look.heat)
            for sighting in sightings
            if sighting.score >= self.card.threshold and sighting.look.heat is not None
        ]
        label = classes[int(np.argmax(best.look.logits[:-1]))]
        return Detection(label, True, best.score, find_places(maps, classes[:-1]))
