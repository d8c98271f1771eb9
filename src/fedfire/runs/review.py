"""Whether a run's model is no worse than the best so far."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedfire.evaluation.comparison import HELD_OUT, ModelComparison
from fedfire.federation.coordinator.candidate import ReferenceModel
from fedfire.model.model_file import Model
from fedfire.recipes.interface import Recipe
from fedfire.storage.records import Record, load_record, store_record
from fedfire.storage.tensor_file import Arrays

MAX_ADDED_ERROR, USUAL_ADDED_ERROR = 0.05, 0.015
"""Of the mean squared error on the earlier pictures. A model that guesses has an error of 0.25."""
POOR_FIT, ADDED_BY_POOR_FIT = 0.1, 0.006
"""Wrong labels show twice: the model fits them poorly, and fits the earlier pictures less well."""
_WEAK_FIT = 0.15
"""A model with this error on its own pictures is too weak for small changes to tell anything."""
_GAIN_PER_LOSS = 4
"""Honest pictures of a new kind gain five times what they cost, and scaled sums under three."""


class _ComparisonFile(Record):
    format: Literal["comparison"] = "comparison"
    version: Literal[1] = 1
    comparison: ModelComparison


@dataclass(frozen=True)
class Review:
    best: Model
    best_name: str
    state: Arrays
    """The sums behind the best model."""
    file: Path
    """It keeps what the evaluation found, in case the run is resumed after it."""

    @property
    def reference(self) -> ReferenceModel:
        return ReferenceModel(
            self.best, lambda found: store_record(self.file, _ComparisonFile(comparison=found))
        )

    @property
    def comparison(self) -> ModelComparison | None:
        if not self.file.exists():
            return None
        return load_record(_ComparisonFile, self.file, "Restore it from a backup.").comparison

    def objections(self, recipe: Recipe, model: Model, state: Arrays) -> list[str]:
        """`state` is the one that gave `model`."""
        on_pictures = found.objections(HELD_OUT) if (found := self.comparison) else []
        if not self.best.card.has_design_of(model.card):
            return on_pictures
        added = {name: array for name, array in state.items() if name not in self.state}
        before, after = (recipe.error_on(added, each) for each in (self.best, model))
        allowed = MAX_ADDED_ERROR
        is_weak = (recipe.error_on(self.state, self.best) or 0) > _WEAK_FIT
        if before is not None and after is not None and not is_weak:
            usual = ADDED_BY_POOR_FIT if after > POOR_FIT else USUAL_ADDED_ERROR
            allowed = min(max(usual, (before - after) / _GAIN_PER_LOSS), allowed)
        return on_pictures + fit_objections(recipe, self.state, self.best, model, allowed)


def fit_objections(
    recipe: Recipe, state: Arrays, old: Model, new: Model, allowed: float = MAX_ADDED_ERROR
) -> list[str]:
    """The sums tell how well any model fits their pictures, so this needs no site."""
    before, after = (recipe.error_on(state, model) for model in (old, new))
    if before is None or after is None or after <= before + allowed:
        return []
    return [
        f"It contradicts the earlier pictures: its mean squared error on them is {after:.3f}, where"
        f" the older model's is {before:.3f}."
    ]
