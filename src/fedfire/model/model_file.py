"""A trained model: its tensors, and the card that says how to use them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, JsonValue

from fedfire.data.labels import CLASSES, Label
from fedfire.errors import ModelError
from fedfire.model.preprocessing import Preprocessing
from fedfire.progress import log
from fedfire.storage.records import Record
from fedfire.storage.tensor_file import Arrays, TensorFormat

FILE_NAME = "model.safetensors"
MAX_BYTES = 10**9
"""Of a model in any format."""
LIKELIEST = 0.5
"""The threshold at which a picture alarms just when fire or smoke is its likeliest class."""

UNTRAINED = "No round succeeded, so the model is untrained. Do not use it."
NON_COMMERCIAL = (
    "This model is for non-commercial use only, since it learnt from pictures under CC BY-NC-SA"
    " 4.0. Today's default starter, and a model that is trained afresh from it, has no such source."
)
_FIRST_STARTER = (0.38121956625614994, 0.849971175657575)
"""The thresholds of the first starter, which had such a source and no word of it on its card."""


def _check_classes(classes: tuple[Label, ...]) -> tuple[Label, ...]:
    if classes[-1] != "neutral" or classes != tuple(c for c in CLASSES if c in classes):
        raise ValueError("the classes must be fire, smoke or both, and then neutral")
    return classes


Classes = Annotated[tuple[Label, ...], Field(min_length=2), AfterValidator(_check_classes)]


class BackboneId(Record):
    name: str
    sha256: str | None
    """Of the published weights; None for a network that was not pretrained."""


class Card(Record):
    recipe: str
    classes: Classes
    """In the order of the model's outputs."""
    preprocessing: Preprocessing
    backbone: BackboneId
    feature_id: str | None = None
    threshold: float = Field(default=LIKELIEST, gt=0, lt=1)
    tile_threshold: float | None = Field(default=None, gt=0, lt=1)
    """A zoomed tile's own. A model without one scores whole pictures only."""
    training: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def is_non_commercial(self) -> bool:
        """A card that does not say is from when every starter was."""
        if (said := self.training.get("non_commercial")) is not None:
            return bool(said)
        is_first_starter = (self.threshold, self.tile_threshold) == _FIRST_STARTER
        return is_first_starter or bool(self.training.get("starter"))

    @property
    def knows_close_ups(self) -> bool:
        """Whether it is a starter that was trained on close-ups, or was trained from one."""
        return bool(self.training.get("close_ups"))

    def has_design_of(self, other: "Card") -> bool:
        """Whether the two differ only in what training sets."""
        trained = {"classes", "threshold", "tile_threshold", "training"}
        return self.model_dump(exclude=trained) == other.model_dump(exclude=trained)

    def warnings(self) -> list[str]:
        """What whoever uses the model must be told."""
        said = (
            missing_class_warning(self.classes),
            UNTRAINED * (self.training.get("rounds_summed") == 0),
            NON_COMMERCIAL * self.is_non_commercial,
        )
        return list(filter(None, said))

    def log_warnings(self) -> None:
        for warning in self.warnings():
            log.warning(warning)


def missing_class_warning(classes: tuple[Label, ...]) -> str | None:
    """A sentence for a model that lacks a class."""
    for label in CLASSES:
        if label not in classes:
            return f"This model does not know {label}, since it was trained on no {label} pictures."
    return None


_FORMAT = TensorFormat("model", 1, Card, "Copy it again from the run folder, or train again.")


def check_model_size(file: Path) -> None:
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ModelError(
            f"{file} has {size:,} bytes, and a model has at most {MAX_BYTES:,}. Name another file."
        )


def model_id(file: Path) -> str:
    """The start of the file's SHA-256. Reports and the console show its first eight characters."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:32]


@dataclass(frozen=True)
class Model:
    card: Card
    tensors: Arrays

    def save(self, path: Path) -> None:
        _FORMAT.save(path, self.card, self.tensors)

    @classmethod
    def load(cls, path: Path) -> Self:
        """From a model file or a run folder."""
        file = path / FILE_NAME if path.is_dir() else path
        if not file.is_file():
            raise ModelError(
                f"There is no model at {file}. Name a model file or the folder of a finished run."
            )
        check_model_size(file)
        card, tensors = _FORMAT.load(file)
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ModelError(f"{file} holds values that are not numbers. Train again.")
        return cls(card, tensors)
