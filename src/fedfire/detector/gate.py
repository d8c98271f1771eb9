"""The test that a new model must pass, against the one in use, before it takes over."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.decoding import open_picture
from fedfire.data.drawn_fire import ASPECT, DrawnFire
from fedfire.data.labels import Label
from fedfire.data.layouts.manifest import is_mark
from fedfire.data.pictures import Picture
from fedfire.data.scenes import SITES, draw_scene
from fedfire.detector.opener import scoring_for
from fedfire.errors import PictureError
from fedfire.evaluation.comparison import HELD_OUT, NONE, ModelComparison, PairedAlarms, Tolerance
from fedfire.model.prediction import alarm_scores
from fedfire.model.predictor import Predictor
from fedfire.parallel import parallel_map
from fedfire.storage.records import Record

DRAWN = Tolerance(0.25, 2)
"""Drawn fires are less like real ones, so only a large loss counts."""
MAX_HELD_OUT, MAX_MARKS = 2000, 100
_DRAWN_FIRES, _VIEW_PX = 24, (320, 240)
_HEIGHTS = (0.3, 0.7)
"""Of a drawn fire, as a share of the picture's."""


class HeldModel(Record):
    format: Literal["held model"] = "held model"
    version: Literal[1] = 1
    model: str
    objections: tuple[str, ...]


@dataclass(frozen=True)
class GateResult:
    comparisons: tuple[ModelComparison, ...]
    objections: tuple[str, ...]
    """Whole sentences. With any, the new model is held until a person accepts it."""


def try_model(
    old: Predictor,
    new: Predictor,
    pictures: Sequence[Picture] = (),
    seed: int | None = None,
) -> GateResult:
    """Of `pictures`, it uses those that are held out and the marks. The drawn fires are new
    each time, so that no model can be fitted to them."""
    rng = np.random.default_rng(secrets.randbits(64) if seed is None else seed)
    ordered = sorted(pictures, key=lambda picture: picture.digest)
    held_out = [picture for picture in ordered if picture.split != "train"][:MAX_HELD_OUT]
    # A mark's first picture shows its whole frame.
    marks = {p.group: p for p in sorted(filter(is_mark, pictures), key=lambda p: p.path)[::-1]}
    neutrals = [picture for picture in ordered if picture.label == "neutral"]
    trials = (
        (_on_pictures("held-out pictures", old, new, held_out), HELD_OUT),
        (_on_pictures("marked alarms", old, new, list(marks.values())[:MAX_MARKS]), NONE),
        *((comparison, DRAWN) for comparison in _on_drawn(old, new, neutrals, rng)),
    )
    objections = [said for found, tolerance in trials for said in found.objections(tolerance)]
    if old.card.tile_threshold and not new.card.tile_threshold:
        objections.append("It scores no tiles, and so would miss more small fires.")
    return GateResult(tuple(comparison for comparison, _ in trials), tuple(objections))


def _on_pictures(
    source: str, old: Predictor, new: Predictor, pictures: Sequence[Picture]
) -> ModelComparison:
    alarms = [
        (alarm_scores(scoring_for(each).logits(pictures)) >= each.card.threshold).tolist()
        for each in ((old, new) if pictures else ())
    ]
    labels = [picture.label for picture in pictures]
    return _compared(source, labels, list(zip(*alarms, strict=True)))


def _on_drawn(
    old: Predictor, new: Predictor, neutrals: Sequence[Picture], rng: np.random.Generator
) -> list[ModelComparison]:
    """As if each picture were a tile, if both models score tiles, and then as a whole picture."""

    def compared(source: str, before: float, after: float) -> ModelComparison:
        return _compared(source, labels, [(a >= before, b >= after) for a, b in scores])

    labels, images = zip(*_drawn(lambda: _background(neutrals, rng), rng), strict=True)
    scores = list(parallel_map(lambda i: (old.infer(i).score, new.infer(i).score), images))
    whole = compared("drawn pictures", old.card.threshold, new.card.threshold)
    if old.card.tile_threshold and new.card.tile_threshold:
        return [compared("drawn tiles", old.card.tile_threshold, new.card.tile_threshold), whole]
    return [whole]


def _drawn(
    background: Callable[[], Image.Image], rng: np.random.Generator
) -> Iterator[tuple[Label, Image.Image]]:
    """Half of the backgrounds are also shown bare."""
    for number in range(_DRAWN_FIRES):
        image = background()
        label: Label = "smoke" if number % 2 else "fire"
        if number % 2:
            yield "neutral", image.copy()
        height = rng.uniform(*_HEIGHTS)
        width = height * ASPECT[label] * image.height / image.width
        x, y = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
        fire = DrawnFire(Box(label, x, y, x + width, y + height), int(rng.integers(2**31)))
        fire.paste(image, age_s=rng.uniform(4, 60))
        yield label, image


def _background(neutrals: Sequence[Picture], rng: np.random.Generator) -> Image.Image:
    """One of the site's own views, if it has any."""
    if neutrals:
        with suppress(PictureError):
            return open_picture(neutrals[int(rng.integers(len(neutrals)))]).resize(_VIEW_PX)
    return draw_scene(SITES[rng.integers(len(SITES))], "neutral", rng).resize(_VIEW_PX)


def _compared(
    source: str, labels: Sequence[Label], pairs: Sequence[tuple[bool, bool]]
) -> ModelComparison:
    fires, neutrals = (
        PairedAlarms.of(
            pair for label, pair in zip(labels, pairs, strict=True) if (label == "neutral") == kind
        )
        for kind in (False, True)
    )
    return ModelComparison(source=source, fires=fires, neutrals=neutrals)
