"""Carrying a run from its checkpoint to its model, record and report, over any link."""

import timeit
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.errors import RunError
from fedfire.evaluation.counts import GRID, ScoreCounts
from fedfire.evaluation.metrics import Scores, score
from fedfire.evaluation.scoring import scores_by_site
from fedfire.federation.checkpoint import (
    Checkpoint,
    EvaluationResult,
    RoundRecord,
    ValidationPoint,
)
from fedfire.federation.coordinator.coordinator import Coordinator, Endpoint
from fedfire.model.model_file import LIKELIEST, NON_COMMERCIAL, Card, Model, model_id
from fedfire.model.starter import CLOSE_UPS, UNRESTRICTED
from fedfire.privacy.encoding import Encoding
from fedfire.privacy.roster import Roster, RosterTerms
from fedfire.privacy.schemes.registry import SchemeName
from fedfire.progress import count, duration, log
from fedfire.recipes.interface import Recipe
from fedfire.runs.folder import RunFolder
from fedfire.runs.report.overview import RunOverview
from fedfire.runs.report.record import RunRecord
from fedfire.runs.report.wording import summary_of, warnings_of
from fedfire.runs.review import Review
from fedfire.runs.settings import Settings
from fedfire.runs.start import Run
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record, store_record

Sites = Mapping[str, Sequence[Picture]]


class TrainResult(Record):
    model: Path
    report: Path
    recipe: str
    scheme: SchemeName
    rounds: tuple[RoundRecord, ...]
    test: Scores
    held: tuple[str, ...] = ()
    """Why a coordinator holds the model back, if it does."""


def carry_out(
    run: Run,
    folder: RunFolder,
    endpoint: Endpoint,
    sites: Sites | None = None,
    review: Review | None = None,
) -> TrainResult:
    """`sites` are the pictures themselves, if they are on this machine. The report then also has
    scores by round and by site, which no sum shows."""
    roster, recipe, settings = endpoint.party.roster, run.recipe, run.settings
    pictures = {name: _counts(sites[name]) if sites else {} for name in roster.names.values()}
    record = RunRecord(terms=roster.terms, pictures=pictures, history=run.checkpoint.history)
    log.info(summary_of(record))
    for warning in (warned := warnings_of(record)):
        log.warning(warning)
    _estimate_encryption(roster, run)

    validation = [picture for held in (sites or {}).values() for picture in in_split(held, "val")]
    coordinator = Coordinator(
        endpoint,
        recipe,
        folder.checkpoint,
        settings.seed,
        settings.target_fpr,
        (lambda model: _validation_point(recipe, model, validation)) if sites else None,
        review.reference if review else None,
    )
    try:
        checkpoint = coordinator.run(run.checkpoint)
    except RunError:
        stalled = Checkpoint.load(folder.checkpoint).history
        store_record(folder.record, record.model_copy(update={"history": stalled}))
        raise

    history, evaluation = checkpoint.history, checkpoint.history.verdict
    assert evaluation is not None
    model = _with_card(
        coordinator.model(checkpoint), checkpoint, evaluation, roster.terms, settings
    )
    model.save(folder.model)
    scores = evaluation.test
    if sites:  # The evaluation round sets the tiles' threshold, so it scores no tiles itself.
        tests = {name: in_split(held, "test") for name, held in sites.items()}
        scores = scores_by_site(recipe.scoring(model), model.card, tests)
    found = {"history": history, "classes": model.card.classes, "test": scores}
    overview = RunOverview(
        model_id(folder.model)[:8],
        sorted({site for round in history.rounds if round.ok for site in round.sites}),
        on_one_machine=bool(sites),
        older=review.best_name if review else None,
        comparison=review.comparison if review else None,
        objections=review.objections(recipe, model, checkpoint.state) if review else (),
    )
    _save_report(folder, record := record.model_copy(update=found), model.card, overview)
    for warning in warnings_of(record):
        if warning not in warned:
            log.warning(warning)
    if model.card.is_non_commercial:
        log.warning(NON_COMMERCIAL)
    log.info(evaluation.threshold_note)
    if review:
        log.info(overview.gain)
    return TrainResult(
        model=folder.model,
        report=folder.report,
        recipe=settings.recipe,
        scheme=roster.terms.scheme,
        rounds=history.rounds,
        test=scores,
        held=tuple(overview.objections),
    )


def _estimate_encryption(roster: Roster, run: Run) -> None:
    history, scheme = run.checkpoint.history, roster.terms.scheme_entry
    uploads = (history.plan.rounds - len(history.rounds)) * history.sites_per_round
    encoding = Encoding(run.recipe.slots(), history.sites_per_round)
    each, encrypt = scheme.contributor.slow_encryptions(roster, encoding)
    if total := uploads * each:
        log.info(
            "The scheme %s makes %s, which takes at least %s on this machine.",
            scheme.name,
            count(total, "encryption"),
            duration(total * min(timeit.repeat(encrypt, number=1, repeat=5))),
        )


def _counts(pictures: Sequence[Picture]) -> dict[str, int]:
    """Training pictures by class, with identical files as one, and then the held-out splits."""
    counted = Counter[str](picture.label for picture in distinct(in_split(pictures, "train")))
    counted.update(picture.split for picture in pictures)
    return {kind: counted[kind] for kind in (*CLASSES, "val", "test")}


def _validation_point(
    recipe: Recipe, model: Model, pictures: Sequence[Picture]
) -> ValidationPoint | None:
    classes = model.card.classes
    pictures = [picture for picture in pictures if picture.label in classes]
    if not pictures:
        return None
    logits = recipe.scoring(model).logits(pictures)
    truth = [classes.index(picture.label) for picture in pictures]
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(truth)), truth]
    loss = float(np.mean(losses))
    rates = score(ScoreCounts.of(pictures, logits, classes, GRID), LIKELIEST).likeliest
    return ValidationPoint(loss=loss, **rates.model_dump()) if np.isfinite(loss) else None


def _with_card(
    model: Model,
    checkpoint: Checkpoint,
    evaluation: EvaluationResult,
    terms: RosterTerms,
    settings: Settings,
) -> Model:
    """The card holds nothing but public settings and what came out of protected sums."""
    history = checkpoint.history
    training = {
        "plan": history.plan.model_dump(mode="json", exclude={"classes", "backbone", "feature_id"}),
        "scheme": terms.scheme,
        "quorum": terms.quorum,
        "insecure_paper_parameters": terms.insecure_paper_parameters,
        "rounds_summed": sum(record.ok for record in history.rounds),
        "sites": len({site for record in history.rounds if record.ok for site in record.sites}),
        "base_epsilons": list(history.base_epsilons),
        "starter": history.has_starter,
        "non_commercial": history.has_starter and UNRESTRICTED not in checkpoint.state,
        "close_ups": CLOSE_UPS in checkpoint.state,
        "threads": settings.threads if "threads" in settings.recipe_entry.own_settings else None,
        "threshold": evaluation.threshold_note,
        "test": evaluation.test.model_dump(
            mode="json", include={"pictures", "acc", "tpr", "fpr", "auc"}
        ),
    }
    thresholds = {"threshold": evaluation.threshold, "tile_threshold": history.tile_threshold}
    card = model.card.model_copy(update={**thresholds, "training": training})
    return Model(card, model.tensors)


def _save_report(folder: RunFolder, record: RunRecord, card: Card, overview: RunOverview) -> None:
    from fedfire.runs.report.page import render

    store_record(folder.record, record)
    write_atomically(folder.report, render(record, card.is_non_commercial, overview).encode())
