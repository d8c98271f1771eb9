"""Recipe `fedavg`, the paper's: local epochs at each site, averaged by picture count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedfire.data.decoding import unreadable
from fedfire.data.pictures import Picture, Skipped
from fedfire.errors import ModelError
from fedfire.model.backbones.weights import WeightsFile
from fedfire.model.model_file import BackboneId, Card, Model
from fedfire.model.preprocessing import Preprocessing
from fedfire.privacy.encoding import ArraySpec
from fedfire.recipes.fedavg import timm_network
from fedfire.recipes.fedavg.local_training import train_locally
from fedfire.recipes.fedavg.plan import FedavgPlan
from fedfire.recipes.fedavg.scoring import BatchScoring
from fedfire.recipes.interface import Aggregate, LocalWork, Recipe, ServerUpdate
from fedfire.storage.tensor_file import Arrays

# The most that a value may move in one round, as a power of two. BatchNorm's variances and
# counters run into the hundreds and beyond, so they get 64-bit words.
_WEIGHT_BITS = 2
_STATISTIC_BITS = 24
_PICTURES, _CLIPPED = "#pictures", "#clipped"


class Fedavg(Recipe):
    plan: FedavgPlan

    def __init__(
        self, plan: FedavgPlan, weights: WeightsFile | None, device: str, threads: int
    ) -> None:
        facts = timm_network.describe(plan.backbone.name)
        self.plan = plan
        self.card = Card(
            recipe="fedavg",
            classes=plan.classes,
            preprocessing=Preprocessing(size_px=plan.size_px, mean=facts.mean, std=facts.std),
            backbone=BackboneId(
                name=plan.backbone.name, sha256=weights.sha256 if weights else None
            ),
        )
        self._device = device
        self._threads = threads
        built: Any = timm_network.build(self.card, weights.path if weights else None, plan.seed)
        self._network = timm_network.place(built, timm_network.pick_device(device))
        self._start = timm_network.arrays_of(built)
        if plan.freeze_backbone:
            built.requires_grad_(False).get_classifier().requires_grad_(True)
        self._weights = {name for name, p in built.named_parameters() if p.requires_grad}
        self._shared = [n for n in self._start if n in self._weights or not plan.freeze_backbone]

    def slots(self) -> list[ArraySpec]:
        counted = self.plan.picture_bits
        slots = [
            ArraySpec(_PICTURES, (), "int", counted, 64),
            ArraySpec(_CLIPPED, (), "int", 40, 64),
        ]
        for name in self._shared:
            start, bound_bits = self._start[name], self._reach_bits(name) + counted
            kind: Any = "real" if start.dtype.kind == "f" else "int"
            slots.append(
                ArraySpec(name, start.shape, kind, bound_bits, 32 if name in self._weights else 64)
            )
        # Wide words first, so that every word is aligned and the narrow ones form one stretch.
        return sorted(slots, key=lambda slot: -slot.width_bits)

    def _reach_bits(self, name: str) -> int:
        return _WEIGHT_BITS if name in self._weights else _STATISTIC_BITS

    def prepare(self, pictures: Sequence[Picture]) -> list[Skipped]:
        return unreadable(pictures)

    def contribute(self, work: LocalWork) -> Arrays:
        if work.arrays.keys() != set(self._shared):
            raise ModelError("The task's arrays are not those of the plan's network.")
        timm_network.load_arrays(self._network, {**self._start, **work.arrays})
        train_locally(self._network, self.card, self.plan, work, self._threads)
        return self.weigh(work.arrays, timm_network.arrays_of(self._network), len(work.pictures))

    def weigh(self, before: Arrays, after: Arrays, pictures: int) -> Arrays:
        """n·clip(Δ) for each array, with n and the number of values that were clipped."""
        weighted, clipped = {}, 0
        for name in self._shared:
            wide = np.float64 if after[name].dtype.kind == "f" else np.int64
            change = np.asarray(np.subtract(after[name], before[name], dtype=wide))
            reach = 2 ** self._reach_bits(name)
            if change.min() < -reach or change.max() > reach:
                clipped += int(np.count_nonzero(np.abs(change) > reach))
                np.clip(change, -reach, reach, out=change)
            weighted[name] = np.multiply(change, pictures, out=change)
        return {**weighted, _PICTURES: np.array(pictures), _CLIPPED: np.array(clipped)}

    def scoring(self, model: Model) -> BatchScoring:
        return BatchScoring(model.card, timm_network.TimmClassifier(model, self._device))

    def initial_state(self) -> Arrays:
        return {name: self._start[name] for name in self._shared}

    def broadcast(self, state: Arrays) -> Arrays:
        return {name: state[name] for name in self._shared}

    def implausibility(self, total: Aggregate, sites: int) -> str | None:
        pictures = int(total.arrays[_PICTURES])
        if not 0 <= pictures <= sites * 2**self.plan.picture_bits or total.arrays[_CLIPPED] < 0:
            return "it counts fewer than no pictures, or more than the sites may send"
        for name in self._shared:
            if np.abs(total.arrays[name]).max() > (pictures + 1) * 2 ** self._reach_bits(name):
                return f"{name} has moved further than a round allows"
        return None

    def update(self, state: Arrays, total: Aggregate) -> ServerUpdate:
        pictures = max(1, int(total.arrays[_PICTURES]))
        averaged = {}
        for name, before in self.broadcast(state).items():
            mean = before + total.arrays[name] / pictures
            averaged[name] = np.asarray(
                mean if before.dtype.kind == "f" else np.rint(mean), before.dtype
            )
        return ServerUpdate({**state, **averaged}, pictures, int(total.arrays[_CLIPPED]))

    def model(self, state: Arrays) -> Model:
        return Model(self.card, {**self._start, **self.broadcast(state)})
