"""Training the YOLO-style rival centrally, on the pictures with boxes and on neutral ones."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from fedfire.data.boxes import Box
from fedfire.data.decoding import open_picture
from fedfire.data.pictures import Picture
from fedfire.model.model_file import Card
from fedfire.parallel import cores, parallel_map
from fedfire.progress import log, track
from fedfire.recipes.fedavg import timm_network
from fedfire.recipes.fedavg.augmentation import relit
from fedfire.recipes.fedavg.local_training import mixed_precision, repeatable
from fedfire.storage.records import Record
from fedfire.storage.tensor_file import TensorFormat
from fedfire.study.rivals.yolo import KINDS, Yolo, YoloClassifier, fit_anchors, loss_of
from fedfire.study.scales import YoloPlan

_NEUTRALS_A_BOXED = 0.4
"""Each epoch draws its neutral pictures afresh."""
_ZOOMS = (0.65, 1.3)
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class _Progress(Record):
    epochs: int


_FORMAT = TensorFormat("rival", 1, _Progress, "Delete it, and run the study again.")


def train_yolo(
    pictures: Sequence[Picture],
    card: Card,
    weights: Path | None,
    plan: YoloPlan,
    seed: int,
    device: torch.device,
    file: Path,
) -> YoloClassifier:
    """Goes on from `file`, where it saves each epoch."""
    boxed = [picture for picture in pictures if picture.boxes]
    neutral = [picture for picture in pictures if picture.label == "neutral"]
    with repeatable(seed, cores(), device):
        yolo = Yolo(
            timm_network.build(card, weights, seed),
            fit_anchors([b for p in boxed for b in p.boxes]),
        )
    for name in plan.frozen:
        yolo.backbone.get_submodule(name).requires_grad_(False)
    timm_network.place(yolo, device)
    trained = [parameter for parameter in yolo.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, plan.lr, weight_decay=0.05, fused=True)
    for epoch in range(_restore(file, yolo, optimiser), plan.epochs):
        rng = np.random.default_rng([seed, epoch])
        drawn = rng.permutation(len(neutral))[: math.ceil(_NEUTRALS_A_BOXED * len(boxed))]
        chosen = [*boxed, *(neutral[at] for at in drawn)]
        order = rng.permutation(len(chosen))
        cuts = np.array_split(order, max(1, len(order) // plan.batch_size))
        jobs = [([chosen[at] for at in cut], rng.spawn(1)[0]) for cut in cuts]
        batches = parallel_map(lambda job: _batch(card, *job), jobs)
        losses = []
        yolo.train()
        for step, (pixels, truth) in enumerate(track(batches, f"Epoch {epoch + 1}", len(jobs)), 1):
            done = epoch + step / len(jobs)
            cosine = (1 + math.cos(math.pi * done / plan.epochs)) / 2
            optimiser.param_groups[0]["lr"] = plan.lr * min(1, 2 * done) * max(cosine, 0.02)
            with mixed_precision(device):
                outputs = yolo(timm_network.as_batch(pixels, device))
            loss = loss_of(outputs, yolo.anchors, torch.tensor(truth).view(-1, 6).to(device))
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            optimiser.zero_grad()
            losses.append(loss.item())
        log.info("Epoch %d of %d: loss %.3f.", epoch + 1, plan.epochs, np.mean(losses))
        _save(file, epoch + 1, yolo, optimiser)
    return YoloClassifier(card, yolo.eval())


def _batch(
    card: Card, pictures: Sequence[Picture], rng: np.random.Generator
) -> tuple[list[Any], list[list[float]]]:
    pixels, truth = [], []
    for at, picture in enumerate(pictures):
        image, boxes = jittered(open_picture(picture), picture.boxes, rng)
        pixels.append(card.preprocessing(image))
        truth += [[at, KINDS.index(b.label), b.x0, b.y0, b.x1, b.y1] for b in boxes]
    return pixels, truth


def jittered(
    image: Image.Image, boxes: Sequence[Box], rng: np.random.Generator
) -> tuple[Image.Image, list[Box]]:
    """Zoomed in or out, moved, relit and perhaps mirrored. A box that is mostly cut off goes."""
    size = np.array(image.size)
    extent = np.ceil(size * rng.uniform(*_ZOOMS) * rng.uniform(0.9, 1.1, 2))
    corner = np.round((size - extent) * rng.random(2))
    image = relit(image, rng).crop((*corner, *(corner + extent)))
    if mirrored := rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    kept = []
    for box in boxes:
        whole = (np.array([[box.x0, box.y0], [box.x1, box.y1]]) * size - corner) / extent
        (x0, y0), (x1, y1) = whole.clip(0, 1).tolist()
        if (x1 - x0) * (y1 - y0) > 0.25 * np.prod(whole[1] - whole[0]):
            kept.append(
                Box(box.label, *((1 - x1, y0, 1 - x0, y1) if mirrored else (x0, y0, x1, y1)))
            )
    return image, kept


def _save(file: Path, epochs: int, yolo: Yolo, optimiser: torch.optim.Optimizer) -> None:
    moments = {
        f"#{at}/{name}": state[name].cpu().numpy()
        for at, state in optimiser.state_dict()["state"].items()
        for name in _MOMENTS
    }
    _FORMAT.save(file, _Progress(epochs=epochs), timm_network.arrays_of(yolo) | moments)


def _restore(file: Path, yolo: Yolo, optimiser: torch.optim.Optimizer) -> int:
    """Returns the epochs that are done."""
    if not file.exists():
        return 0
    progress, arrays = _FORMAT.load(file)
    timm_network.load_arrays(yolo, {name: a for name, a in arrays.items() if name[0] != "#"})
    for at, parameter in enumerate(optimiser.param_groups[0]["params"]):
        if f"#{at}/step" in arrays:
            step, *moments = (torch.tensor(arrays[f"#{at}/{name}"]) for name in _MOMENTS)
            # The fused step needs each moment laid out in memory as its parameter is.
            laid_out = [torch.empty_like(parameter).copy_(moment) for moment in moments]
            values = [step.to(parameter.device), *laid_out]
            optimiser.state[parameter] = dict(zip(_MOMENTS, values, strict=True))
    return progress.epochs
