"""The methods that learn: trained, and then scored on pictures and on clips."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fedfire.data.decoding import open_picture
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, in_split
from fedfire.evaluation.counts import GRID, Tally
from fedfire.evaluation.round import Evaluation
from fedfire.model.model_file import Backbone, Card, Model
from fedfire.model.prediction import logit, sigmoid
from fedfire.model.predictor import Scanner
from fedfire.model.preprocessing import Preprocessing
from fedfire.progress import track
from fedfire.recipes.fedavg import timm_network
from fedfire.runs.folder import RunFolder
from fedfire.runs.settings import Settings
from fedfire.storage.records import Record
from fedfire.study.context import Lab
from fedfire.study.rivals.precision import average_precision
from fedfire.study.rivals.yolo import KINDS, YoloScorer
from fedfire.study.rivals.yolo_training import train_yolo
from fedfire.watch.clip_evaluation import ClipScore, watch_clip

_TIMED = 40


class Scored(Record):
    val: list[float]
    test: list[float]
    """The logit of each picture's score."""
    threshold: float
    """As a logit, set as `fedfire train` sets it. The clips are watched at it."""
    frame_ms: float
    precisions: dict[str, float | None] = {}  # noqa: RUF012


class Watched(Record):
    clips: list[ClipScore]
    cpu_s: float


@dataclass(frozen=True)
class Entrant:
    scored: Scored
    watched: Watched


def ours(lab: Lab, given: dict[str, Any]) -> Entrant:
    inputs = lab.identity(given)
    file = lab.place_for(inputs).with_suffix(".safetensors")

    def scanner() -> Scanner:
        if given["recipe"] == "solve":
            return Scanner.open(file, lab.backbone)
        return Scanner((model := Model.load(file)).card, timm_network.NetworkScorer(model, "cpu"))

    def score(place: Path) -> Scored:
        lab.train(lab.pictures, folder := RunFolder(place / "run"), given)
        shutil.copy(folder.model, file)
        val, test = (lab.margins(file, in_split(lab.pictures, s)).tolist() for s in ("val", "test"))
        own = scanner()
        threshold, timed = logit(own.card.threshold), frame_ms(own.scan, lab.test)
        return Scored(val=val, test=test, threshold=threshold, frame_ms=timed)

    scored = lab.once(f"{given['recipe']} on all the pictures", inputs, Scored, score)
    return Entrant(scored, _watched(lab, inputs, scanner))


def yolo(lab: Lab, seed: int) -> Entrant:
    inputs, trained = _yolo_inputs(lab, seed), cache(lambda: trained_yolo(lab, seed))

    def score(_: Path) -> Scored:
        scorer, validation = trained(), in_split(lab.pictures, "val")
        val, test = (
            np.array(
                [scorer.look(open_picture(p)).logits for p in track(held, "Scoring", len(held))]
            )
            for held in (validation, lab.test)
        )
        tally = Tally.of(validation, val, CLASSES, GRID)
        return Scored(
            val=val[:, :-1].max(axis=1).tolist(),
            test=test[:, :-1].max(axis=1).tolist(),
            threshold=logit(Evaluation(False, None).threshold(tally, Settings().target_fpr)[0]),
            frame_ms=frame_ms(scorer.look, lab.test),
            precisions=precisions(scorer, lab.test),
        )

    def scanner() -> Scanner:
        threshold = float(sigmoid(np.array(scored.threshold)))
        return Scanner(trained().card.model_copy(update={"threshold": threshold}), trained())

    scored = lab.once("The YOLO-style rival", inputs, Scored, score)
    return Entrant(scored, _watched(lab, inputs, scanner))


def _yolo_inputs(lab: Lab, seed: int) -> object:
    weights = lab.weights(system := lab.fedavg())
    return lab.scale.yolo, system["network"], weights and weights.sha256, seed


def trained_yolo(lab: Lab, seed: int) -> YoloScorer:
    """Wherever it trains, it is scored and timed on the CPU."""
    system, plan = lab.fedavg(), lab.scale.yolo
    card = Card(
        recipe="fedavg",
        classes=CLASSES,
        preprocessing=Preprocessing(size_px=plan.size_px),
        backbone=Backbone(name=system["network"], sha256=None),
    )
    weights = found.path if (found := lab.weights(system)) else None
    training, device = in_split(lab.pictures, "train"), timm_network.pick_device(lab.device)
    file = lab.place_for(_yolo_inputs(lab, seed)).with_suffix(".safetensors")
    scorer = train_yolo(training, card, weights, plan, seed, device, file)
    scorer.network.cpu()
    return scorer


def precisions(scorer: YoloScorer, pictures: Sequence[Picture]) -> dict[str, float | None]:
    """An event with no boxes has no truth to be held to, and is left out."""
    known = [picture for picture in pictures if picture.boxes or picture.label == "neutral"]
    truth, found = [p.boxes for p in known], [scorer.boxes(open_picture(p)) for p in known]
    return {kind: average_precision(truth, found, kind) for kind in KINDS}


def _watched(lab: Lab, inputs: object, scanner: Callable[[], Scanner]) -> Watched:
    def watch(_: Path) -> Watched:
        own, began_s = scanner(), time.process_time()
        clips = [watch_clip(clip, own) for clip in track(lab.clips, "Watching", len(lab.clips))]
        return Watched(clips=clips, cpu_s=time.process_time() - began_s)

    if not lab.clips:
        return Watched(clips=[], cpu_s=0)
    return lab.once("The same on the clips", (inputs, lab.clips_id), Watched, watch)


def frame_ms(look: Callable[[Image.Image], object], pictures: Sequence[Picture]) -> float:
    """The median CPU time from a decoded picture to its score, with any tiles."""
    times = []
    for picture in pictures[:: max(1, len(pictures) // _TIMED)]:
        image, began_s = open_picture(picture), time.process_time()
        look(image)
        times.append(time.process_time() - began_s)
    return round(1000 * float(np.median(times)), 1)
