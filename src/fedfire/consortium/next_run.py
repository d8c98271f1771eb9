"""What the coordinator will run: the unfinished run, or a new one on the last one's sums."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedfire.consortium.run_history import RunHistory, StoredRun
from fedfire.consortium.settings import CoordinatorSettings
from fedfire.errors import UsageError
from fedfire.federation.checkpoint import Checkpoint, History
from fedfire.model.model_file import LIKELIEST
from fedfire.privacy.roster import Roster
from fedfire.progress import log
from fedfire.recipes.interface import Recipe
from fedfire.recipes.plan import FedavgPlan, SolvePlan
from fedfire.runs.base import BaseSums
from fedfire.runs.settings import Settings, for_resuming, resolve
from fedfire.runs.start import check_backbone, recipe_of


@dataclass(frozen=True)
class Planned:
    settings: Settings
    recipe: Recipe
    checkpoint: Checkpoint


def plan_again(run: StoredRun, roster: Roster, training: Mapping[str, Any]) -> Planned:
    try:
        settings = for_resuming(run.state.settings, training)
    except UsageError as error:
        raise UsageError(
            f"The unfinished run in {run.folder.path} was started with other settings:"
            f" {run.state.settings.model_dump(include=set(training))}. Finish it with those, or"
            " give it up with --abandon."
        ) from error
    checkpoint, sites = run.checkpoint(), len(roster.sites)
    plan = checkpoint.history.plan
    most = 2**plan.picture_bits if isinstance(plan, FedavgPlan) else 0
    recipe = recipe_of(settings, plan.classes, most)
    check_backbone(recipe.plan, plan, run.folder.path)
    # The roster may have changed since.
    cohort = min(max(settings.sites_per_round or sites, roster.terms.quorum), sites)
    return Planned(settings, recipe, checkpoint.with_history(sites_per_round=cohort))


def plan_anew(
    runs: RunHistory,
    roster: Roster,
    own: CoordinatorSettings,
    training: Mapping[str, Any],
    fresh: bool,
) -> Planned:
    # The coordinator trains nothing, so it never needs a GPU.
    settings = resolve(training).model_copy(update={"scheme": roster.terms.scheme, "device": "cpu"})
    sites, quorum = len(roster.sites), roster.terms.quorum
    cohort = settings.sites_per_round or sites
    if not quorum <= cohort <= sites:
        raise UsageError(
            f"--sites-per-round cannot be {cohort}: the roster has {sites} sites and a quorum of"
            f" {quorum}. Choose a number between the two."
        )
    recipe = recipe_of(settings, own.classes, own.max_pictures)
    history = History(plan=recipe.plan, sites_per_round=cohort)
    base = None if fresh or settings.recipe != "solve" else _last_sums(runs)
    if fresh and settings.recipe == "solve":
        log.warning(
            "This run and all later ones leave out the earlier sums. Their pictures come back only"
            " from sites that set allow_repeat."
        )
    if base is None and own.starter and settings.recipe == "solve":
        base = BaseSums.starter()
        if base.plan.backbone != recipe.plan.backbone:
            raise UsageError("The starter was made with another backbone. Add --no-starter.")
    if base is None:
        return Planned(settings, recipe, Checkpoint(history, recipe.initial_state()))
    check_backbone(recipe.plan, base.plan, base.name)
    log.info("This run adds to the sums of %s.", base.name)
    return Planned(settings, recipe, base.continued(history))


def _last_sums(runs: RunHistory) -> BaseSums | None:
    """A run that was abandoned in its evaluation counts too: its pictures are spent."""
    for run in runs.newest_first():
        if run.state.settings.recipe == "solve":
            checkpoint = run.checkpoint()
            history = checkpoint.history
            if history.rounds and isinstance(history.plan, SolvePlan):
                verdict = history.verdict
                threshold = (
                    verdict.threshold if verdict else history.standing_threshold or LIKELIEST
                )
                return BaseSums(run.folder, checkpoint, history.plan, threshold)
    return None
