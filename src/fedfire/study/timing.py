"""Timing a run's rounds from the recipe's side, without changing what it computes."""

import time
from pathlib import Path
from typing import Any

from fedfire.recipes.interface import Aggregate, LocalWork, Recipe, ServerUpdate
from fedfire.storage.records import Record, load_record, store_record
from fedfire.storage.tensor_file import Arrays


class RoundCost(Record):
    """Of a round that succeeded."""

    sites_s: list[float]
    """Each site's training."""
    rest_s: float
    """All else, from making the task to the new model."""


class RoundCosts(Record):
    rounds: dict[int, RoundCost]


def costs_in(file: Path) -> dict[int, RoundCost]:
    return load_record(RoundCosts, file, "Delete it.").rounds if file.exists() else {}


class TimedRecipe:
    """Stands in for a recipe. A round begins with `broadcast` and ends with `update`.

    On a CPU it counts the main thread's time, which is what would pass on an idle machine however
    many threads share the training. That thread sleeps while a GPU works, so there it counts all.
    """

    def __init__(self, recipe: Recipe, file: Path, device: str) -> None:
        self._recipe, self._file = recipe, file
        self._clock = time.thread_time if device == "cpu" else time.perf_counter
        self._step, self._began_s = 0, 0.0
        self._sites_s: list[float] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._recipe, name)

    def broadcast(self, state: Arrays) -> Arrays:
        self._began_s, self._sites_s = self._clock(), []
        return self._recipe.broadcast(state)

    def contribute(self, work: LocalWork) -> Arrays:
        began_s = self._clock()
        arrays = self._recipe.contribute(work)
        self._step = work.step
        self._sites_s.append(self._clock() - began_s)
        return arrays

    def update(self, state: Arrays, total: Aggregate) -> ServerUpdate:
        update = self._recipe.update(state, total)
        rest_s = self._clock() - self._began_s - sum(self._sites_s)
        cost = RoundCost(sites_s=self._sites_s, rest_s=rest_s)
        if self._sites_s:  # A resumed round may have all its uploads already.
            store_record(self._file, RoundCosts(rounds=costs_in(self._file) | {self._step: cost}))
        return update
