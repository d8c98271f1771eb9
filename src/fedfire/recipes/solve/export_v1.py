"""Finding damage in a `solve` export of version 1, which has no checksum.

Its self-check covers the backbone's arithmetic, and not the heads. So all that can be known from
elsewhere is compared exactly, and the rest must look like what training gives.
"""

import hashlib

import numpy as np
from onnx import GraphProto, ModelProto, numpy_helper

from fedfire.model import starter
from fedfire.model.backbones.dinov2 import DINOV2_SMALL
from fedfire.model.model_file import Card, Model
from fedfire.model.onnx.alarm_outputs import alarm_model
from fedfire.model.onnx.graph import Array, GraphBuilder
from fedfire.recipes.solve.export import ExportedHeads, add_heads

_PUBLISHED_PART = "d45b38a8f1beee15366d50a0c211969217d3b23704ec4525efdb88a60387d6c6"
"""SHA-256 of the nodes and constants that DINOv2-small makes, as `_digest` takes it."""
_HEAD_NODES, _HEAD_CONSTANTS = 38, 21
"""Those that follow the backbone's."""
_ZEROED_BYTES = 64
_MAX_OVER_MEDIAN = 40
"""The starter's largest weight is less than 6 times the median."""


def check_without_checksum(model: ModelProto, card: Card) -> bool:
    """Raises ValueError on damage. Returns whether every weight could be compared exactly."""
    graph = model.graph
    backbone = GraphBuilder()
    backbone.nodes = list(graph.node[:-_HEAD_NODES])
    backbone.constants = list(graph.initializer[:-_HEAD_CONSTANTS])
    is_published = card.backbone.sha256 == DINOV2_SMALL.sha256
    if is_published and _digest(backbone) != _PUBLISHED_PART:
        raise ValueError("its backbone is not the published one")
    if any(bytes(4 * _ZEROED_BYTES) in tensor.raw_data for tensor in backbone.constants):
        raise ValueError("part of its backbone is zeroed")
    heads, side = _heads_in(graph)
    if is_starters := _is_starters(shipped := Model.load(starter.FIRST), card):
        heads = ExportedHeads.of(shipped)
        if card != shipped.card:
            raise ValueError("it differs from the starter that it was made from")
    _check_plausible(heads)
    outputs = add_heads(backbone, backbone.nodes[-1].output[0], heads, side)
    if alarm_model(backbone, outputs, card.threshold).graph != graph:
        raise ValueError("its heads are not as they were written")
    return is_starters


def _is_starters(shipped: Model, card: Card) -> bool:
    """A model that adds to the starter may keep its thresholds, but has another `training`."""
    return (card.training, card.feature_id) == (shipped.card.training, shipped.card.feature_id)


def _digest(graph: GraphBuilder) -> str:
    digest = hashlib.sha256()
    for part in (*graph.nodes, *graph.constants):
        digest.update(part.SerializeToString())
    return digest.hexdigest()


def _heads_in(graph: GraphProto) -> tuple[ExportedHeads, int]:
    """And the side of the heat map."""
    arrays = [numpy_helper.to_array(tensor) for tensor in graph.initializer[-_HEAD_CONSTANTS:]]
    patches, patch, patch_bias, picture, picture_bias = arrays[2:7]
    heads = ExportedHeads(picture, picture_bias, patch, patch_bias, float(arrays[12]))
    return heads, round(len(patches) ** 0.5)


def _check_plausible(heads: ExportedHeads) -> None:
    _check_head(heads.picture, heads.picture_bias)
    # Noise can drown the patch head, which is then left out: its weights and level are all zero.
    if heads.patch_level or heads.patch.any() or heads.patch_bias.any():
        _check_head(heads.patch, heads.patch_bias)
    if not 0 <= heads.patch_level <= 1:
        raise ValueError("its patch level is out of range")


def _check_head(matrix: Array, bias: Array) -> None:
    """A ridge head is dense, and no weight of it is far larger than the others."""
    if bytes(_ZEROED_BYTES) in matrix.tobytes() or not bias.any():
        raise ValueError("part of a head is zeroed")
    sizes = np.abs(np.vstack([matrix, bias]))
    if not np.isfinite(sizes).all():
        raise ValueError("a head holds values that are not numbers")
    learnt = sizes[:, matrix.any(axis=0)]  # No patch may have shown one of the classes.
    if sizes.max() / _MAX_OVER_MEDIAN > np.median(learnt, axis=0).max():
        raise ValueError("a head holds a weight that training cannot give")
