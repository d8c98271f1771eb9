"""A new model's scores on one site's own pictures, and its report. They never leave the site."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.site_models import CandidateOutcome
from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.detector.opener import scoring_for
from fedfire.errors import DataError
from fedfire.evaluation.metrics import Scores
from fedfire.evaluation.round import EvaluationRound
from fedfire.evaluation.scoring import Scoring, scores_by_site
from fedfire.model.model_file import Card, Model, model_id
from fedfire.recipes.interface import Aggregate, LocalWork, Recipe
from fedfire.runs.report.overview import RunOverview, too_few
from fedfire.runs.settings import Settings
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record


class SiteScores(Record):
    format: Literal["site scores"] = "site scores"
    version: Literal[1, 2] = 2
    model: Path
    test: Scores
    alone: Scores | None
    """Of a solve on this site's training pictures alone, if they hold neutral and another class."""
    before: Scores | None = None
    """Of the model that the site had. Version 2 added this and `held`."""
    held: tuple[str, ...] = ()
    """Why the new model is not in use, if it is not."""

    @property
    def by_model(self) -> dict[str, Scores | None]:
        return {
            "trained together": self.test,
            "used before": self.before,
            "trained alone": self.alone,
        }


def score_at_site(
    recipe: Recipe, outcome: CandidateOutcome, pictures: Sequence[Picture]
) -> SiteScores:
    def on_test(scoring: Scoring, card: Card) -> Scores:
        scores = scores_by_site(scoring, card, {"": in_split(pictures, "test")})
        return scores.model_copy(update={"sites": {}})

    new, old = Model.load(outcome.file), outcome.before
    alone = _train_alone(recipe, pictures) if recipe.plan.one_shot else None
    return SiteScores(
        model=outcome.file,
        test=on_test(recipe.scoring(new), new.card),
        alone=on_test(recipe.scoring(alone), alone.card) if alone else None,
        before=on_test(scoring_for(old), old.card) if old else None,
        held=outcome.objections,
    )


def write_report(
    party_folder: MemberFolder,
    scores: SiteScores,
    outcome: CandidateOutcome,
    sites: Collection[str],
) -> None:
    from fedfire.runs.report.page import fill

    older = "the model used before" if party_folder.models.previous.exists() else "the starter"
    if outcome.objections and party_folder.model.exists():
        older = "the model in use"
    overview = RunOverview(
        model_id(outcome.file)[:8],
        sorted(sites)
        or ["This site does not know, since it got the model outside a run that it was in."],
        older=older if outcome.before else None,
        comparison=outcome.comparison,
        objections=outcome.objections,
    )
    page = fill(
        "runs/report/site_report.html",
        name=party_folder.membership.name,
        overview=overview,
        cautions=[
            *filter(None, [too_few(scores.test.pictures)]),
            *Model.load(outcome.file).card.warnings(),
        ],
        pictures=scores.test.pictures,
        models=scores.by_model,
    )
    write_atomically(party_folder.models.report, page.encode())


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
