"""The coordinator: choose sites, get the sum, update the model, save. Then evaluate."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedfire.detector.model import Model
from fedfire.errors import RunError
from fedfire.federation.checkpoint import Checkpoint, Point, RoundRecord, Verdict
from fedfire.federation.exchange import Exchange
from fedfire.federation.link import Link
from fedfire.federation.secure_sum import secure_sum
from fedfire.federation.spool import Spool, clear_spool
from fedfire.federation.task import READY, Brief, Invitation, Task
from fedfire.learning.metrics import roc, score
from fedfire.learning.recipe import Recipe, Sum
from fedfire.privacy.roster import Party
from fedfire.privacy.scheme import Ask
from fedfire.privacy.schemes import sides_of
from fedfire.progress import count, log, some

_COHORT = "cohort"


@dataclass(frozen=True)
class Coordinator:
    party: Party
    link: Link
    recipe: Recipe
    checkpoint_file: Path
    spool_folder: Path
    tickets: Mapping[int, Mapping[int, bytes]] = field(default_factory=dict)
    seed: int = 0
    target_fpr: float = 0.01
    monitor: Callable[[Model], Point | None] | None = None
    """Scores each round's model, where validation pictures are at hand."""
    clock: Callable[[], float] = time.monotonic

    def run(self, checkpoint: Checkpoint) -> Checkpoint:
        """Go on from `checkpoint` to the end of the run."""
        while len(checkpoint.history.rounds) < self.recipe.plan.rounds:
            checkpoint = self._save(self._train(checkpoint))
        if checkpoint.history.verdict is None:
            checkpoint = self._save(self._evaluate(checkpoint))
        return checkpoint

    def _train(self, checkpoint: Checkpoint) -> Checkpoint:
        recipe, rounds = self.recipe, checkpoint.history.rounds
        step = len(rounds) + 1
        log.debug("Round %d of %d", step, recipe.plan.rounds)
        exchange = self._exchange(step)
        brief = self._brief(
            job="train",
            step=step,
            cohort=self._choose(exchange, step, checkpoint.history.sites_per_round),
        )
        total, record = self._sum(exchange, Task(brief, recipe.broadcast(checkpoint.state)))
        if total is not None:
            update = recipe.update(checkpoint.state, total)
            point = self.monitor(recipe.model(update.state)) if self.monitor else None
            found = {"pictures": update.pictures, "clipped": update.clipped, "validation": point}
            checkpoint, record = (
                replace(checkpoint, state=update.state),
                record.model_copy(update=found),
            )
        elif recipe.repeats_exactly:
            raise self._stall(checkpoint, record, f"Round {step}")
        _announce(record, recipe.plan.rounds)
        return checkpoint.noting(rounds=(*rounds, record), stalled=None)

    def _evaluate(self, checkpoint: Checkpoint) -> Checkpoint:
        model, steps = self.recipe.model(checkpoint.state), self.recipe.plan.rounds
        log.debug("Evaluation")
        brief = self._brief(
            job="evaluate",
            step=steps,
            cohort=tuple(self.party.roster.names),
            classes=model.card.classes,
            standing_threshold=checkpoint.history.standing_threshold,
        )
        total, record = self._sum(self._exchange(steps + 1), Task(brief, model.tensors))
        if total is None:
            raise self._stall(checkpoint, record, "The evaluation")
        evaluation = brief.evaluation
        validation, test = (evaluation.tally(total.arrays, split) for split in ("val", "test"))
        threshold, note = evaluation.threshold(validation, self.target_fpr)
        verdict = Verdict(
            round=record,
            threshold=threshold,
            threshold_note=note,
            validation=score(validation, threshold),
            test=score(test, threshold),
            roc=[] if evaluation.noisy else roc(test),
        )
        return checkpoint.noting(verdict=verdict, stalled=None)

    def _choose(self, exchange: Exchange, step: int, most: int) -> tuple[int, ...]:
        """Those that are ready, or a random few of them. A resumed round keeps its choice."""
        if cohort := exchange.spool.decided(_COHORT):
            return cohort
        roster = self.party.roster
        invitation = Invitation(plan=self.recipe.plan).model_dump_json()
        ready = list(exchange.ask(Ask(READY, list(roster.names), lambda site: [invitation])))
        if len(ready) < roster.terms.quorum:
            short = some(f"{roster.names[site]} ({why})" for site, why in exchange.absent.items())
            raise RunError(
                f"Round {step} needs {count(roster.terms.quorum, 'site')} and has {len(ready)}, so"
                f" nothing was uploaded. Not ready: {short}."
            )
        chosen = np.random.default_rng([self.seed, step]).permutation(ready)[:most]
        return exchange.spool.decide(_COHORT, chosen.tolist())

    def _exchange(self, round: int) -> Exchange:
        return Exchange(self.party, self.link, Spool(self.spool_folder, round), round)

    def _brief(self, cohort: tuple[int, ...], **settings: Any) -> Brief:
        roster = self.party.roster
        quorum = sides_of(roster.terms.scheme)[1].quorum_for(roster, len(cohort))
        return Brief(
            plan=self.recipe.plan,
            scheme=roster.terms.scheme,
            cohort=cohort,
            quorum=quorum,
            **settings,
        )

    def _sum(self, exchange: Exchange, task: Task) -> tuple[Sum | None, RoundRecord]:
        started, names = self.clock(), self.party.roster.names
        outcome = secure_sum(exchange, task, task.brief.layout(self.recipe), self.tickets)
        return outcome.total, RoundRecord(
            round=exchange.round,
            ok=outcome.total is not None,
            sites=tuple(names[site] for site in outcome.sites),
            absent={names[site]: why for site, why in sorted(exchange.absent.items())},
            quorum=task.brief.quorum,
            failure=outcome.failure,
            seconds=self.clock() - started,
            bytes_down=exchange.bytes_down,
            bytes_up=exchange.bytes_up,
        )

    def _save(self, checkpoint: Checkpoint) -> Checkpoint:
        checkpoint.save(self.checkpoint_file)
        clear_spool(self.spool_folder)
        return checkpoint

    def _stall(self, checkpoint: Checkpoint, record: RoundRecord, what: str) -> RunError:
        """The spool stays, so that the same round can be finished."""
        checkpoint.noting(stalled=record).save(self.checkpoint_file)
        return RunError(
            f"{what} stalled: {record.failure}.{_absences(record)}"
            " Nothing is lost: add --resume to finish it."
        )


def _absences(record: RoundRecord) -> str:
    listed = some(f"{name} ({why})" for name, why in record.absent.items())
    return f" Absent: {listed}." if listed else ""


def _announce(record: RoundRecord, rounds: int) -> None:
    name = f"Round {record.round} of {rounds}"
    if not record.ok:
        log.warning(
            "%s failed, and the model stays as it was: %s.%s",
            name,
            record.failure,
            _absences(record),
        )
        return
    point = record.validation
    shown = f", validation ACC {point.acc:.1%}, loss {point.loss:.3f}" if point else ""
    sites = count(len(record.sites), "site")
    log.info("%s: %s in %.1f s%s.%s", name, sites, record.seconds, shown, _absences(record))
    if record.clipped:
        log.warning(
            "%s moved too far and were clipped. Lower --lr.", count(record.clipped, "value")
        )
