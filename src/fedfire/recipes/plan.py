"""A recipe's public settings. A plan goes to every site, so it holds no path and no code."""

import math
from typing import Annotated, Literal

from pydantic import Field

from fedfire.model.model_file import BackboneId, Classes
from fedfire.privacy.noise import MAX_EPSILON, MIN_EPSILON
from fedfire.storage.records import Record

PICTURE_BITS = 19
"""A site brings at most 2**19 pictures to one sum. With 2,048 sites that just fits a word."""

Optimiser = Literal["adamw", "sgd", "momentum"]
Schedule = Literal["constant", "linear", "cosine"]
Augment = Literal["none", "flip", "full"]
Epsilon = Annotated[float, Field(ge=MIN_EPSILON, le=MAX_EPSILON)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Rate = Annotated[float, Field(gt=0, le=100)]
SizePx = Annotated[int, Field(ge=32, le=1024)]


class SolvePlan(Record):
    recipe: Literal["solve"] = "solve"
    classes: Classes
    backbone: BackboneId
    feature_id: str
    epsilon: Epsilon | None = None
    rounds: Literal[1] = 1


class FedavgPlan(Record):
    recipe: Literal["fedavg"] = "fedavg"
    classes: Classes
    backbone: BackboneId
    feature_id: None = None
    epsilon: None = None
    rounds: Count
    local_epochs: Count
    batch_size: Count
    size_px: SizePx
    optimiser: Optimiser
    lr: Rate
    final_lr: Rate
    schedule: Schedule
    decay_rounds: Count
    augment: Augment
    freeze_backbone: bool
    seed: Seed
    picture_bits: int = Field(ge=0, le=PICTURE_BITS)
    """No site has more than 2**this pictures. Each bit here is one less for the weights."""

    def lr_at(self, step: int) -> float:
        """`lr` in round 1, and unless constant, `final_lr` from round `decay_rounds` on."""
        if self.schedule == "constant" or step == 1:
            return self.lr
        done = min(1.0, (step - 1) / max(1, self.decay_rounds - 1))
        left = 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.final_lr + (self.lr - self.final_lr) * left


Plan = Annotated[SolvePlan | FedavgPlan, Field(discriminator="recipe")]
