"""What the coordinator will run: the unfinished run, or a new one on the last one's sums."""

from collections.abc import Mapping
from typing import Any

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.run_history import RunHistory, StoredRun
from fedfire.consortium.settings import CoordinatorSettings, coordinator_settings
from fedfire.errors import UsageError
from fedfire.model.model_file import LIKELIEST, Model
from fedfire.privacy.roster import Roster
from fedfire.progress import log
from fedfire.runs.base_sums import BaseSums
from fedfire.runs.review import Review
from fedfire.runs.settings import Settings, for_resuming, resolve
from fedfire.runs.start import Run


def resumed_run(stored: StoredRun, roster: Roster, training: Mapping[str, Any]) -> Run:
    try:
        settings = for_resuming(stored.state.settings, training)
    except UsageError as error:
        raise UsageError(
            f"The unfinished run in {stored.folder.path} was started with other settings:"
            f" {stored.state.settings.model_dump(include=set(training))}. Finish it with those, or"
            " give it up with --abandon."
        ) from error
    sites = len(roster.sites)  # The roster may have changed since.
    per_round = min(max(settings.sites_per_round or sites, roster.terms.quorum), sites)
    checkpoint = stored.checkpoint().with_history(sites_per_round=per_round)
    return Run.resume(settings, checkpoint, stored.folder.path)


def reopened_run(party_folder: CoordinatorFolder, stored: StoredRun) -> Run:
    """With its own settings, but with the backbone from where it now is."""
    _, training = coordinator_settings(party_folder.settings_file, {})
    backbone = training.get("backbone") or stored.state.settings.backbone
    settings = stored.state.settings.model_copy(update={"backbone": backbone})
    return Run.resume(settings, stored.checkpoint(), stored.folder.path)


def new_run(
    history: RunHistory,
    roster: Roster,
    own: CoordinatorSettings,
    training: Mapping[str, Any],
    fresh: bool,
) -> Run:
    # The coordinator trains nothing, so it never needs a GPU.
    settings = resolve(training).model_copy(update={"scheme": roster.terms.scheme, "device": "cpu"})
    sites, quorum = len(roster.sites), roster.terms.quorum
    per_round = settings.sites_per_round or sites
    if not quorum <= per_round <= sites:
        raise UsageError(
            f"--sites-per-round cannot be {per_round}: the roster has {sites} sites and a quorum of"
            f" {quorum}. Choose a number between the two."
        )
    base = None
    if settings.recipe_entry.plan_type.one_shot:
        if fresh:
            log.warning(
                "This run leaves out the earlier sums. If its model is accepted, later runs do too,"
                " and otherwise they go back to those sums. The pictures in them can be used again"
                " only by sites that set allow_repeat."
            )
        base = None if fresh else _last_sums(history, settings.recipe)
        base = base or (_starter_sums(settings) if own.starter else None)
    run = Run.start(settings, own.classes, own.max_pictures, per_round, base)
    if base:
        log.info("A new run adds its pictures to the sums of %s.", base.name)
    return run


def _starter_sums(settings: Settings) -> BaseSums:
    base, entry = BaseSums.starter(), settings.recipe_entry
    weights = entry.starting_weights(dict(settings), settings.local)
    if base.plan.recipe != entry.name:
        raise UsageError("The starter was made with another recipe. Add --no-starter.")
    if not weights or weights.sha256 != base.plan.backbone.sha256:
        raise UsageError("The starter was made with another backbone. Add --no-starter.")
    return base


def _last_sums(history: RunHistory, recipe: str) -> BaseSums | None:
    for stored in history.newest_first():
        if stored.state.settings.recipe == recipe and stored.counts:
            checkpoint = stored.checkpoint()
            if (done := checkpoint.history).rounds:
                standing = done.standing_threshold or LIKELIEST
                threshold = done.verdict.threshold if done.verdict else standing
                return BaseSums(stored.folder, checkpoint, done.plan, threshold)
    return None


def review_for(history: RunHistory, stored: StoredRun, run: Run) -> tuple[int, Review] | None:
    """The number of the best run so far, and the review against its model. A run that starts
    afresh answers only to the starter."""
    past, file = run.checkpoint.history, stored.folder.path / "comparison.json"
    finished = {
        each.number: each
        for each in history.newest_first()
        if each.state.stage == "finished" and each.state.settings.recipe == run.settings.recipe
    }
    if finished and (past.base_epsilons or not past.plan.one_shot):
        latest = finished[max(finished)]
        if latest.state.best != 0 or not past.has_starter:
            best = finished.get(latest.state.best or 0, latest)
            name, state = f"the model of run {best.number}", best.checkpoint().state
            return best.number, Review(Model.load(best.folder.model), name, state, file)
    if not past.has_starter:
        return None
    base = BaseSums.starter()
    return 0, Review(Model.load(base.folder.path), base.name, base.checkpoint.state, file)
