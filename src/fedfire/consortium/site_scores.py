"""Scoring the consortium's model on one site's own pictures. The scores never leave the site."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.errors import DataError
from fedfire.evaluation.metrics import Scores
from fedfire.evaluation.round import EvaluationRound
from fedfire.evaluation.scoring import scores_by_site
from fedfire.model.model_file import Model
from fedfire.recipes.interface import Aggregate, LocalWork, Recipe
from fedfire.runs.settings import Settings
from fedfire.storage.records import Record


class SiteScores(Record):
    format: Literal["site scores"] = "site scores"
    version: Literal[1] = 1
    model: Path
    test: Scores
    alone: Scores | None
    """Of a solve on this site's training pictures alone, if they hold neutral and another class."""


def score_at_site(recipe: Recipe, file: Path, pictures: Sequence[Picture]) -> SiteScores:
    def on_test(model: Model) -> Scores:
        scores = scores_by_site(recipe.scoring(model), model.card, {"": in_split(pictures, "test")})
        return scores.model_copy(update={"sites": {}})

    alone = _train_alone(recipe, pictures) if recipe.plan.one_shot else None
    return SiteScores(
        model=file, test=on_test(Model.load(file)), alone=on_test(alone) if alone else None
    )


def _train_alone(recipe: Recipe, pictures: Sequence[Picture]) -> Model | None:
    trained = [p for p in distinct(in_split(pictures, "train")) if p.label in recipe.plan.classes]
    arrays = recipe.contribute(LocalWork(1, "", trained, {}))
    try:
        model = recipe.model(
            recipe.update(recipe.initial_state(), Aggregate(arrays, "alone")).state
        )
    except DataError:
        return None
    evaluation = EvaluationRound(noisy=False, standing_threshold=None)
    counts = evaluation.contribute(recipe.scoring(model), model.card.classes, pictures, None)
    threshold, _ = evaluation.threshold(evaluation.counts(counts, "val"), Settings().target_fpr)
    return Model(model.card.model_copy(update={"threshold": threshold}), model.tensors)
