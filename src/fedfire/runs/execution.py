"""Taking a run from its checkpoint to its model, record and report."""

import timeit
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fedfire.data.labels import CLASSES
from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.detector.evaluate import curve_point, scores_by_site
from fedfire.errors import RunError
from fedfire.evaluation.metrics import Scores
from fedfire.federation.checkpoint import Checkpoint, EvaluationResult, History, RoundRecord
from fedfire.federation.coordinator.coordinator import Coordinator
from fedfire.federation.site.ledger import Ledger
from fedfire.federation.site.policy import Policy
from fedfire.model.model_file import Model, RecipeName
from fedfire.privacy.encoding import Encoding
from fedfire.privacy.roster import Roster, RosterTerms, SchemeName
from fedfire.progress import count, duration, log
from fedfire.recipes.interface import Recipe
from fedfire.runs.folder import RunFolder
from fedfire.runs.report.record import RunRecord
from fedfire.runs.report.wording import summary_of, warnings_of
from fedfire.runs.settings import Settings
from fedfire.simulation.parties import Dropout, SimulatedParties, link_to
from fedfire.storage.atomic import write_atomically
from fedfire.storage.records import Record, store_record

Sites = Mapping[str, Sequence[Picture]]


class TrainResult(Record):
    model: Path
    report: Path
    recipe: RecipeName
    scheme: SchemeName
    rounds: tuple[RoundRecord, ...]
    test: Scores


def carry_on(folder: RunFolder, settings: Settings, recipe: Recipe, sites: Sites) -> TrainResult:
    consortium, checkpoint = SimulatedParties(folder.parties), Checkpoint.load(folder.checkpoint)
    terms = consortium.roster.terms
    record = RunRecord(
        terms=terms,
        pictures={name: _counts(held) for name, held in sites.items()},
        history=checkpoint.history,
    )
    log.info(summary_of(record))
    for caution in warnings_of(record):
        log.warning(caution)
    if terms.scheme == "paillier":
        _estimate_paillier(consortium.roster, recipe, checkpoint.history)
    coordinator = _coordinator(folder, settings, recipe, sites, consortium, checkpoint)
    try:
        checkpoint = coordinator.run(checkpoint)
    except RunError:
        stalled = Checkpoint.load(folder.checkpoint).history
        save_record(folder, record.model_copy(update={"history": stalled}))
        raise

    def test(model: Model) -> Scores:
        """The evaluation round sets the tiles' threshold, so its own counts are of whole frames."""
        tests = {name: in_split(held, "test") for name, held in sites.items()}
        return scores_by_site(recipe.scoring(model), model.card, tests)

    return finish(folder, settings, recipe, checkpoint, record, test, warnings_of(record))


def finish(
    folder: RunFolder,
    settings: Settings,
    recipe: Recipe,
    checkpoint: Checkpoint,
    record: RunRecord,
    test: Callable[[Model], Scores] | None = None,
    warned: Sequence[str] = (),
) -> TrainResult:
    """Save the model, record and report. Without `test`, the scores are the evaluation round's."""
    history, verdict = checkpoint.history, checkpoint.history.verdict
    assert verdict is not None
    model = with_card(recipe.model(checkpoint.state), history, verdict, record.terms, settings)
    model.save(folder.model)
    scores = test(model) if test else verdict.test
    found = {"history": history, "classes": model.card.classes, "test": scores}
    save_record(folder, record := record.model_copy(update=found))
    for caution in warnings_of(record):
        if caution not in warned:
            log.warning(caution)
    log.info(verdict.threshold_note)
    return TrainResult(
        model=folder.model,
        report=folder.report,
        recipe=settings.recipe,
        scheme=record.terms.scheme,
        rounds=history.rounds,
        test=scores,
    )


def _coordinator(
    folder: RunFolder,
    settings: Settings,
    recipe: Recipe,
    sites: Sites,
    consortium: SimulatedParties,
    checkpoint: Checkpoint,
) -> Coordinator:
    plan = recipe.plan
    # One person holds all the data here, so the floors only warn.
    policy = Policy(
        backbones=frozenset({plan.backbone.id}),
        recipes=frozenset({plan.recipe}),
        max_rounds=plan.rounds,
        min_pictures=1,
        min_per_class=1,
    )
    # The sites that stalled a round are back when it is resumed.
    dropout = Dropout(
        settings.dropout, settings.seed, range(0 if checkpoint.history.stalled else plan.rounds + 1)
    )
    validation = [picture for held in sites.values() for picture in in_split(held, "val")]
    return Coordinator(
        consortium.coordinator,
        link_to(consortium.sites(sites, policy, Ledger(folder.ledger), recipe), dropout),
        recipe,
        folder.checkpoint,
        consortium.spool_folder,
        consortium.tickets,
        seed=settings.seed,
        target_fpr=settings.target_fpr,
        monitor=lambda model: curve_point(recipe.scoring(model), model.card, validation),
    )


def _estimate_paillier(roster: Roster, recipe: Recipe, history: History) -> None:
    from fedfire.privacy.schemes.paillier import encrypt_zero, encryptions

    rounds, sites = recipe.plan.rounds - len(history.rounds), history.sites_per_round
    if total := rounds * sites * encryptions(roster, Encoding(recipe.slots(), sites)):
        each_s = min(timeit.repeat(lambda: encrypt_zero(roster), number=1, repeat=5))
        log.info(
            "Scheme paillier makes %s, which takes at least %s on this machine.",
            count(total, "encryption"),
            duration(total * each_s),
        )


def _counts(pictures: Sequence[Picture]) -> dict[str, int]:
    """Training pictures by class, with identical files as one, and then the held-out splits."""
    counted = Counter[str](picture.label for picture in distinct(in_split(pictures, "train")))
    counted.update(picture.split for picture in pictures)
    return {kind: counted[kind] for kind in (*CLASSES, "val", "test")}


def with_card(
    model: Model,
    history: History,
    verdict: EvaluationResult,
    terms: RosterTerms,
    settings: Settings,
) -> Model:
    """The card holds nothing but public settings and what came out of protected sums."""
    training = {
        "plan": history.plan.model_dump(mode="json", exclude={"classes", "backbone", "feature_id"}),
        "scheme": terms.scheme,
        "quorum": terms.quorum,
        "insecure_paper_parameters": terms.insecure_paper_parameters,
        "rounds_summed": sum(record.ok for record in history.rounds),
        "sites": len({site for record in history.rounds if record.ok for site in record.sites}),
        "base_epsilons": list(history.base_epsilons),
        "starter": history.has_starter,
        "threads": settings.threads if settings.recipe == "fedavg" else None,
        "threshold": verdict.threshold_note,
        "test": verdict.test.model_dump(
            mode="json", include={"pictures", "acc", "tpr", "fpr", "auc"}
        ),
    }
    thresholds = {"threshold": verdict.threshold, "tile_threshold": history.tile_threshold}
    card = model.card.model_copy(update={**thresholds, "training": training})
    return Model(card, model.tensors)


def save_record(folder: RunFolder, record: RunRecord) -> None:
    store_record(folder.record, record)
    if record.test:
        from fedfire.runs.report.page import render

        write_atomically(folder.report, render(record).encode())
