"""A detector in the style of YOLOv3.

It has three scales of three anchors on a ResNet, with spatial
pyramid pooling. Boxes are x0, y0, x1, y1 in fractions of the picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import batched_nms, complete_box_iou_loss

from fedfire.data.boxes import Box
from fedfire.data.labels import CLASSES
from fedfire.model.model_file import Card
from fedfire.model.prediction import Floats, Prediction
from fedfire.recipes.fedavg.timm_network import as_batch

KINDS = CLASSES[:-1]
ANCHORS = 3
_OUTPUTS = 5 + len(KINDS)
_WIDTHS = (48, 96, 192)
_REACH = 4
"""An anchor stretches or shrinks by up to this factor, and answers for the boxes within it."""
_MAX_BOXES = 30


def fit_anchors(boxes: Sequence[Box]) -> Tensor:
    """k-means on the boxes' shapes, by intersection over union. Scales by anchors by (w, h)."""
    shapes = np.array([(box.x1 - box.x0, box.y1 - box.y0) for box in boxes]).clip(1e-3)
    by_area = shapes[shapes.prod(axis=1).argsort()]
    centres = by_area[np.linspace(0, len(shapes) - 1, 3 * ANCHORS + 2)[1:-1].astype(int)]
    for _ in range(30):
        common = np.minimum(shapes[:, None], centres).prod(axis=2)
        nearest = (common / (shapes.prod(axis=1)[:, None] + centres.prod(axis=1) - common)).argmax(
            1
        )
        for at in np.unique(nearest):
            centres[at] = shapes[nearest == at].mean(axis=0)
    return torch.tensor(centres[centres.prod(axis=1).argsort()]).float().view(3, ANCHORS, 2)


def _block(inputs: int, outputs: int, side: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1))


class Yolo(nn.Module):
    anchors: Tensor

    def __init__(self, backbone: Any, anchors: Tensor) -> None:
        super().__init__()
        self.backbone = backbone
        self.register_buffer("anchors", anchors)
        channels = [stage["num_chs"] for stage in backbone.feature_info[-3:]]
        joined = (_WIDTHS[0] + _WIDTHS[1], _WIDTHS[1] + _WIDTHS[2], 3 * _WIDTHS[2])
        self.narrow = nn.ModuleList(_block(c, w, 1) for c, w in zip(channels, _WIDTHS, strict=True))
        self.mix = nn.ModuleList(_block(j, w, 3) for j, w in zip(joined, _WIDTHS, strict=True))
        heads = [nn.Conv2d(width, ANCHORS * _OUTPUTS, 1) for width in _WIDTHS]
        for head in heads:  # Nearly every cell is empty, and the first steps need not learn that.
            assert head.bias is not None
            head.bias.data.view(ANCHORS, _OUTPUTS)[:, 4] = math.log(0.01)
        self.heads = nn.ModuleList(heads)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """For each scale, fine to coarse: pictures by anchors by rows by columns by the box, the
        logit that there is one, and each kind's logit."""
        stages = self.backbone.forward_intermediates(pixels, indices=3, intermediates_only=True)
        outputs, coarser = [], None
        for at in (2, 1, 0):
            own = self.narrow[at](stages[at])
            if coarser is None:
                context = [functional.max_pool2d(own, side, 1, side // 2) for side in (3, 5)]
            else:
                context = [functional.interpolate(coarser, own.shape[2:])]
            coarser = self.mix[at](torch.cat([own, *context], 1))
            raw = self.heads[at](coarser).float().unflatten(1, (ANCHORS, _OUTPUTS))
            outputs.append(_decoded(raw.permute(0, 1, 3, 4, 2), self.anchors[at]))
        return outputs[::-1]


def _decoded(raw: Tensor, anchors: Tensor) -> Tensor:
    side = raw.shape[2]
    steps = torch.arange(side, device=raw.device)
    cells = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    centre = (cells + 2 * raw[..., :2].sigmoid() - 0.5) / side
    half = anchors[:, None, None] * _REACH * raw[..., 2:4].sigmoid() ** 2 / 2
    return torch.cat([centre - half, centre + half, raw[..., 4:]], -1)


def assign(boxes: Tensor, anchors: Tensor, side: int) -> tuple[Tensor, ...]:
    """Which (box, anchor, row, column) answer for the boxes at one scale: the anchors of a like
    shape, in each of the four cells whose middles lie round the box's centre."""
    ratios = (boxes[:, 2:] - boxes[:, :2])[:, None] / anchors
    fits = torch.maximum(ratios, 1 / ratios).amax(-1) < _REACH
    corners = boxes.new_tensor([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
    cells = ((boxes[:, :2] + boxes[:, 2:])[:, None] / 2 * side + corners).floor().long()
    inside = ((cells >= 0) & (cells < side)).all(-1)
    box, anchor, corner = torch.nonzero(fits[:, :, None] & inside[:, None], as_tuple=True)
    return box, anchor, cells[box, corner, 1], cells[box, corner, 0]


def loss_of(outputs: Sequence[Tensor], anchors: Tensor, truth: Tensor) -> Tensor:
    """A row of `truth` is a picture's place in the batch, a kind's place, and a box."""
    total, matches = truth.new_zeros(()), 0
    for output, own in zip(outputs, anchors, strict=True):
        box, *where = assign(truth[:, 2:], own, output.shape[2])
        picture, kind = truth[box, :2].long().T
        said = output[picture, *where]
        misfit = complete_box_iou_loss(said[:, :4], truth[box, 2:])
        # A box is as sure as it is well placed, so that the best one outlives the suppression.
        wanted = torch.zeros_like(output[..., 4])
        wanted[picture, *where] = (1 - misfit.detach()).clamp(0)
        kinds = functional.one_hot(kind, len(KINDS)).float()
        total = total + 3 * misfit.sum() + _entropy(output[..., 4], wanted)
        total, matches = total + _entropy(said[:, 5:], kinds) / 2, matches + len(box)
    return total / max(matches, 10 * len(outputs[0]))


def _entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")


@dataclass(frozen=True)
class YoloClassifier:
    card: Card
    network: Yolo

    def boxes(self, image: Image.Image) -> list[tuple[float, Box]]:
        """With their confidences, surest first."""
        rows, sure = self._said(image)
        best = sure.flatten().topk(min(10 * _MAX_BOXES, sure.numel()))
        corners, kinds = rows[best.indices // len(KINDS), :4].clamp(0, 1), best.indices % len(KINDS)
        kept = batched_nms(corners, best.values, kinds, 0.5)[:_MAX_BOXES]
        return [(float(best.values[k]), Box(KINDS[kinds[k]], *corners[k].tolist())) for k in kept]

    def infer(self, image: Image.Image) -> Prediction:
        """A picture scores as its surest box."""
        logits: Floats = torch.logit(self._said(image)[1].amax(0), 1e-7).double().numpy()
        return Prediction(np.append(logits, 0))

    def _said(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        with torch.inference_mode():
            pixels = as_batch([self.card.preprocessing(image)], self.network.anchors.device)
            rows = torch.cat([output.flatten(0, 3) for output in self.network(pixels)]).cpu()
            return rows, rows[:, 4:5].sigmoid() * rows[:, 5:].sigmoid()
