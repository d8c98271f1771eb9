"""The methods that learn: trained, and then scored on pictures and on clips."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fedfire.api.clip_evaluation import ClipScore, watch_clip
from fedfire.api.run_folder import RunFolder
from fedfire.data.decoding import open_picture
from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, in_split
from fedfire.detector import network
from fedfire.detector.model import Backbone, Card
from fedfire.detector.preprocessing import Preprocessing
from fedfire.detector.scanner import Scanner
from fedfire.detector.scores import logit, sigmoid
from fedfire.detector.weights import find_weights
from fedfire.progress import track
from fedfire.storage.records import Record
from fedfire.study.judging import best_threshold
from fedfire.study.lab import Lab
from fedfire.study.rivals.precision import average_precision
from fedfire.study.rivals.yolo import KINDS
from fedfire.study.rivals.yolo_training import train_yolo

_TIMED = 40


class Entrant(Record):
    val: list[float]
    test: list[float]
    """The logit of each picture's score."""
    threshold: float
    """As a logit. The clips are watched at it."""
    frame_ms: float
    clips: list[ClipScore]
    clips_cpu_s: float
    precisions: dict[str, float | None] = {}  # noqa: RUF012


def ours(lab: Lab, given: dict[str, Any]) -> Entrant:
    def compute(place: Path) -> Entrant:
        folder = RunFolder(place / "run")
        lab.train(lab.pictures, folder, given)
        val, test = (lab.margins(folder.model, in_split(lab.pictures, s)) for s in ("val", "test"))
        scanner = Scanner.open(folder.model, lab.backbone)
        return _entrant(lab, scanner, val.tolist(), test.tolist())

    inputs = ("entrant", sorted(given.items()), lab.clips)
    return lab.once(f"{given['recipe']} on all the pictures", inputs, Entrant, compute)


def yolo(lab: Lab, seed: int) -> Entrant:
    system, plan = lab.fedavg(), lab.scale.yolo
    name = system["network"]

    def compute(place: Path) -> Entrant:
        card = Card(
            recipe="fedavg",
            classes=CLASSES,
            preprocessing=Preprocessing(size_px=plan.size_px),
            backbone=Backbone(name=name, sha256=None),
        )
        weights = None
        if system.get("pretrained", True):
            weights = find_weights(network.published(name), lab.network_weights).path
        training, device = in_split(lab.pictures, "train"), network.pick_device(lab.device)
        scorer = train_yolo(training, card, weights, plan, seed, device, place / "yolo.safetensors")
        validation = in_split(lab.pictures, "val")
        val, test = (
            [
                float(scorer.look(open_picture(p)).logits[:-1].max())
                for p in track(held, "Scoring", len(held))
            ]
            for held in (validation, lab.test)
        )
        # An event with no boxes has no truth to be held to.
        known = [picture for picture in lab.test if picture.boxes or picture.label == "neutral"]
        truth, found = [p.boxes for p in known], [scorer.boxes(open_picture(p)) for p in known]
        threshold = sigmoid(np.array([best_threshold(validation, np.array(val))[0]]))[0]
        scanner = Scanner(card.model_copy(update={"threshold": float(threshold)}), scorer)
        precisions = {kind: average_precision(truth, found, kind) for kind in KINDS}
        return _entrant(lab, scanner, val, test).model_copy(update={"precisions": precisions})

    return lab.once("The YOLO-style rival", (plan, name, seed, lab.clips), Entrant, compute)


def _entrant(lab: Lab, scanner: Scanner, val: list[float], test: list[float]) -> Entrant:
    began_s = time.process_time()
    clips = [watch_clip(clip, scanner) for clip in track(lab.clips, "Watching", len(lab.clips))]
    return Entrant(
        val=val,
        test=test,
        threshold=logit(scanner.card.threshold),
        clips=clips,
        clips_cpu_s=time.process_time() - began_s,
        frame_ms=frame_ms(scanner.sight, lab.test),
    )


def frame_ms(look: Callable[[Image.Image], object], pictures: Sequence[Picture]) -> float:
    """The median CPU time from a decoded picture to its score, one picture a call."""
    times = []
    for picture in pictures[:: max(1, len(pictures) // _TIMED)]:
        image, began_s = open_picture(picture), time.process_time()
        look(image)
        times.append(time.process_time() - began_s)
    return round(1000 * float(np.median(times)), 1)
