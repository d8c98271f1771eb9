"""The flags of `fedavg`, and the public settings that go to every site."""

import math
from typing import Annotated, Literal

from pydantic import Field

from fedfire.privacy.encoding import PICTURE_BITS
from fedfire.recipes.plan import Count, Plan, Seed
from fedfire.storage.records import Record

Optimiser = Literal["adamw", "sgd", "momentum"]
Schedule = Literal["constant", "linear", "cosine"]
Augment = Literal["none", "flip", "full"]
Rate = Annotated[float, Field(gt=0, le=100)]
SizePx = Annotated[int, Field(ge=32, le=1024)]


class FedavgPlan(Plan):
    one_shot = False

    recipe: Literal["fedavg"] = "fedavg"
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

    @property
    def max_pictures(self) -> int:
        return 1 << self.picture_bits

    def lr_at(self, step: int) -> float:
        """`lr` in round 1, and unless constant, `final_lr` from round `decay_rounds` on."""
        if self.schedule == "constant" or step == 1:
            return self.lr
        done = min(1.0, (step - 1) / max(1, self.decay_rounds - 1))
        left = 1 - done if self.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.final_lr + (self.lr - self.final_lr) * left


class FedavgSettings(Record):
    """The flags that only this recipe takes."""

    network: str = "resnet18"
    pretrained: bool = True
    freeze_backbone: bool = False
    rounds: Count = 20
    sites_per_round: Count | None = None
    local_epochs: Count = 1
    batch_size: Count = 32
    size: SizePx = 224
    optimiser: Optimiser = "adamw"
    lr: Rate = 0.001
    schedule: Schedule = "cosine"
    final_lr: Rate | None = None
    decay_rounds: Count | None = None
    augment: Augment = "flip"
    threads: int | None = Field(default=None, ge=1, le=1024)
