"""The starter's public sums, packed small enough to ship.

X'X is kept as its diagonal and its correlations in 16 bits. That moves the heads far less than
one more picture would.
"""

from pathlib import Path

import numpy as np

from fedfire.model.model_file import Card
from fedfire.model.starter import NAME
from fedfire.recipes.solve.plan import SolvePlan
from fedfire.recipes.solve.sums import KINDS, pooled, square, upper
from fedfire.storage.records import Record
from fedfire.storage.tensor_file import Arrays, TensorFormat

_FORMAT = TensorFormat("starter sums", 1, Record, "Install fedfire again.")
_STEPS = 2**15 - 1


def save_sums(state: Arrays, folder: Path) -> None:
    """`state` is that of a run with no noise."""
    for kind in KINDS:
        packed = {}
        for name, array in pooled(state, starter=False).items():
            if name.startswith(f"{kind}/") and name.endswith("/gram"):
                gram = square(array)
                lengths = np.sqrt(np.maximum(gram.diagonal(), 1))
                correlations = upper(gram / np.outer(lengths, lengths))
                packed[name] = np.rint(correlations * _STEPS).astype(np.int16)
                packed[f"{name}/lengths"] = lengths
            elif name.startswith(f"{kind}/"):
                packed[name] = array.astype(np.int64)
        _FORMAT.save(folder / f"{kind}.safetensors", Record(), packed)


def load_sums(folder: Path) -> Arrays:
    """As the state of a `Solve`."""
    state = {}
    for kind in KINDS:
        _, packed = _FORMAT.load(folder / f"{kind}.safetensors")
        for name, array in packed.items():
            if (lengths := packed.get(f"{name}/lengths")) is not None:
                array = np.rint(array / _STEPS * upper(np.outer(lengths, lengths)))
            if not name.endswith("/lengths"):
                state[f"{NAME}/{name}"] = array.astype(np.int64)
    return state


def starter_plan(card: Card) -> SolvePlan:
    assert card.feature_id
    return SolvePlan(classes=card.classes, backbone=card.backbone, feature_id=card.feature_id)
