"""The coordinator: choose sites, get the sum, update the model, save. Then evaluate."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedfire.errors import RunError
from fedfire.federation.checkpoint import Checkpoint, RoundRecord, ValidationPoint
from fedfire.federation.coordinator.candidate import ReferenceModel, evaluation_result
from fedfire.federation.coordinator.exchange import Exchange
from fedfire.federation.coordinator.receipts import Receipts
from fedfire.federation.coordinator.secure_sum import SumOutcome, secure_sum
from fedfire.federation.coordinator.spool import Spool, clear_spool
from fedfire.federation.link import Link
from fedfire.federation.task import READY, ReadyQuestion, Task, TaskConfig
from fedfire.model.model_file import Model
from fedfire.privacy.messages import parse
from fedfire.privacy.refusals import CODES, ChangedSites, CorruptSum, RoundFailed, VoidRound
from fedfire.privacy.roster import Party, Roster
from fedfire.privacy.schemes.interface import PhaseRequest
from fedfire.progress import count, log, progress_log, some
from fedfire.recipes.interface import Recipe
from fedfire.storage.tensor_file import Arrays

_COHORT = "cohort"


class TooFewReady(RunError):
    """No task of the round has been sent, so nothing is spent."""


class RunFailed(RunError):
    """The run cannot be finished, and no later run may build on it."""


@dataclass(frozen=True)
class Endpoint:
    """Who the coordinator is, how it reaches its sites, and where it keeps what they send."""

    party: Party
    link: Link
    spool_folder: Path
    tickets: Mapping[int, Mapping[int, bytes]] = field(default_factory=dict)
    round_offset: int = 0
    """A message's round is this plus the step, since a roster never uses a number twice."""
    receipts: Receipts | None = None
    resume_hint: str = "add --resume"
    restart_hint: str = "Start a new run"
    is_simulated: bool = True
    """Then every site evaluates, whether or not it has trained."""
    on_ready: Callable[[str, str | None], None] = lambda site, why_not: None
    """It is told each site's answer to whether it would train."""


@dataclass
class Coordinator:
    endpoint: Endpoint
    recipe: Recipe
    checkpoint_file: Path
    seed: int = 0
    target_fpr: float = 0.01
    monitor: Callable[[Model], ValidationPoint | None] | None = None
    """Scores each round's model, where validation pictures are at hand."""
    reference: ReferenceModel | None = None
    clock: Callable[[], float] = time.monotonic
    _latest: tuple[Arrays, Model] | None = field(default=None, init=False)

    @property
    def _roster(self) -> Roster:
        return self.endpoint.party.roster

    def model(self, checkpoint: Checkpoint) -> Model:
        """Making a model can mean solving its equations, so that is done once for each state."""
        if self._latest is None or self._latest[0] is not checkpoint.state:
            self._latest = checkpoint.state, self.recipe.model(checkpoint.state)
        return self._latest[1]

    def run(self, checkpoint: Checkpoint) -> Checkpoint:
        """Go on from `checkpoint` to the end of the run."""
        while len(checkpoint.history.rounds) < self.recipe.plan.rounds:
            checkpoint = self._train(checkpoint)
            checkpoint.save(self.checkpoint_file)
            self._exchange(len(checkpoint.history.rounds)).spool.clear()
            _stop_if_sites_changed(checkpoint.history.rounds[-1])
        if checkpoint.history.verdict is None:
            checkpoint = self._evaluate(checkpoint)
            checkpoint.save(self.checkpoint_file)
        clear_spool(self.endpoint.spool_folder)
        return checkpoint

    def _train(self, checkpoint: Checkpoint) -> Checkpoint:
        recipe, rounds = self.recipe, checkpoint.history.rounds
        step = len(rounds) + 1
        log.debug("Round %d of %d", step, recipe.plan.rounds)
        exchange = self._exchange(step)
        fresh = not checkpoint.history.base_epsilons
        question = ReadyQuestion(plan=recipe.plan, fresh=fresh)
        # A resumed round keeps the sites that it chose.
        ready = exchange.spool.decided(_COHORT) or ask_if_ready(self.endpoint, exchange, question)
        if len(ready) < (quorum := self._roster.terms.quorum):
            record = self._record(exchange, SumOutcome(None, ()), quorum, 0.0)
            clear_spool(self.endpoint.spool_folder)
            some_ready = f"Only {count(len(ready), 'site')} can" if ready else "No site can"
            raise TooFewReady(
                f"{some_ready} take part in round {step}, and {quorum} are needed. Nothing was"
                f" uploaded.{_absences(record)}"
            )

        cohort = self._choose(exchange, step, ready, checkpoint.history.sites_per_round)
        config = self._task_config(job="train", step=step, cohort=cohort, fresh=fresh)
        outcome, record = self._sum(exchange, Task(config, recipe.broadcast(checkpoint.state)))
        if outcome.total is not None:
            if problem := recipe.implausibility(outcome.total, len(outcome.sites)):
                raise RunFailed(_impossible(f"round {step}", problem, record))
            update = recipe.update(checkpoint.state, outcome.total)
            checkpoint = replace(checkpoint, state=update.state)
            point = self.monitor(self.model(checkpoint)) if self.monitor else None
            found = {"pictures": update.pictures, "clipped": update.clipped, "validation": point}
            record = record.model_copy(update=found)
        elif recipe.plan.one_shot and isinstance(outcome.failure, VoidRound):
            raise RunFailed(
                f"Round {step} failed: {record.failure}.{_absences(record)} No sum was opened, so"
                " every site that has upgraded may use the same pictures in the next run."
            )
        elif recipe.plan.one_shot:
            raise self._stall(checkpoint, outcome, record, f"Round {step}")
        if step == recipe.plan.rounds:
            self._carry_over_old_sites(exchange, ready)
        _announce(record, recipe.plan.rounds)
        return checkpoint.with_history(rounds=(*rounds, record), stalled=None)

    def _carry_over_old_sites(self, exchange: Exchange, ready: Sequence[int]) -> None:
        """A site of the first release cannot be asked whether it would evaluate."""
        following = self._exchange(self.recipe.plan.rounds + 1).spool
        for site in ready:
            if (reply := exchange.spool.get(READY, site)) and not parse(reply).body:
                following.put(READY, site, reply)

    def _evaluate(self, checkpoint: Checkpoint) -> Checkpoint:
        model, plan, history = self.model(checkpoint), self.recipe.plan, checkpoint.history
        log.debug("Evaluation")
        exchange, quorum = self._exchange(plan.rounds + 1), self._roster.terms.quorum
        cohort, old = self._evaluators(exchange, history.rounds, fresh := not history.base_epsilons)
        config = self._task_config(
            job="evaluate",
            fresh=fresh,
            step=plan.rounds,
            cohort=cohort or tuple(self._roster.names),
            classes=model.card.classes,
            standing_threshold=history.standing_threshold,
        )
        best = self.reference.to_score(self.recipe, old) if self.reference else None
        task = Task.to_evaluate(config, model, best)
        if len(cohort) >= quorum:
            exchange.spool.decide(_COHORT, cohort)
            outcome, record = self._sum(exchange, task)
        else:
            too_few = RoundFailed(f"{quorum} sites were needed, and {len(cohort)} could take part")
            outcome = SumOutcome(None, (), too_few)
            record = self._record(exchange, outcome, quorum, 0.0)
        evaluation, total = task.config.evaluation, outcome.total
        # Waiting helps only if the sites that gave no answer could make up the quorum.
        refusals = sum(why in CODES for why in record.absent.values())
        able = len(set(cohort).union(exchange.absent)) - refusals
        if total is None and able >= record.quorum and not isinstance(outcome.failure, VoidRound):
            raise self._stall(checkpoint, outcome, record, "The evaluation")
        if total and (problem := evaluation.implausibility(total.arrays)):
            raise RunFailed(_impossible("the evaluation", problem, record))
        verdict = evaluation_result(evaluation, total, record, self.target_fpr, self.reference)
        return checkpoint.with_history(verdict=verdict, stalled=None)

    def _evaluators(
        self, exchange: Exchange, rounds: Sequence[RoundRecord], fresh: bool
    ) -> tuple[tuple[int, ...], list[str]]:
        """The cohort, and the names of those in it that run the first release."""
        names, spool = self._roster.names, exchange.spool
        trained = {name for record in rounds if record.ok for name in record.sites}
        asked = [i for i, name in names.items() if name in trained or self.endpoint.is_simulated]
        old = [i for i in asked if (reply := spool.get(READY, i)) and not parse(reply).body]
        cohort = spool.decided(_COHORT) or tuple(old)
        if not spool.decided(_COHORT) and (others := [i for i in asked if i not in old]):
            question = ReadyQuestion(plan=self.recipe.plan, fresh=fresh, job="evaluate")
            cohort += ask_if_ready(self.endpoint, exchange, question, others)
        return tuple(sorted(cohort)), [names[site] for site in old]

    def _choose(
        self, exchange: Exchange, step: int, ready: tuple[int, ...], most: int
    ) -> tuple[int, ...]:
        """A random few, unless there is only the one sum for a site's pictures to enter."""
        order = np.random.default_rng([self.seed, step]).permutation(ready).tolist()
        return exchange.spool.decide(_COHORT, order if self.recipe.plan.one_shot else order[:most])

    def _exchange(self, step: int) -> Exchange:
        round = self.endpoint.round_offset + step
        receipts = self.endpoint.receipts if self.recipe.plan.one_shot else None
        return Exchange(
            self.endpoint.party,
            self.endpoint.link,
            Spool(self.endpoint.spool_folder, round),
            round,
            receipts,
        )

    def _task_config(self, cohort: tuple[int, ...], **settings: Any) -> TaskConfig:
        roster = self._roster
        quorum = roster.terms.round_quorum(len(cohort))
        return TaskConfig(
            plan=self.recipe.plan,
            scheme=roster.terms.scheme,
            cohort=cohort,
            quorum=quorum,
            **settings,
        )

    def _sum(self, exchange: Exchange, task: Task) -> tuple[SumOutcome, RoundRecord]:
        started = self.clock()
        outcome = secure_sum(
            exchange, task, task.config.encoding(self.recipe, task.arrays), self.endpoint.tickets
        )
        return outcome, self._record(exchange, outcome, task.config.quorum, self.clock() - started)

    def _record(
        self, exchange: Exchange, outcome: SumOutcome, quorum: int, seconds: float
    ) -> RoundRecord:
        names = self._roster.names
        return RoundRecord(
            round=exchange.round - self.endpoint.round_offset,
            ok=outcome.total is not None,
            sites=tuple(names[site] for site in outcome.sites),
            absent={names[site]: why for site, why in sorted(exchange.absent.items())},
            quorum=quorum,
            failure=str(outcome.failure) if outcome.failure else None,
            seconds=seconds,
            bytes_down=exchange.bytes_down,
            bytes_up=exchange.bytes_up,
        )

    def _stall(
        self, checkpoint: Checkpoint, outcome: SumOutcome, record: RoundRecord, what: str
    ) -> RunError:
        """The spool stays, so that the same round can be finished."""
        checkpoint.with_history(stalled=record).save(self.checkpoint_file)
        advice = f"Nothing is lost: {self.endpoint.resume_hint} to finish it."
        if isinstance(outcome.failure, CorruptSum):
            advice = (
                f"A site is faulty, and resuming cannot mend that. {self.endpoint.restart_hint}."
            )
        return RunError(f"{what} stalled: {record.failure}.{_absences(record)} {advice}")


def _absences(record: RoundRecord) -> str:
    listed = some(f"{name} ({why})" for name, why in record.absent.items())
    return f" Absent: {listed}." if listed else ""


def _announce(record: RoundRecord, rounds: int) -> None:
    name = f"Round {record.round} of {rounds}"
    if not record.ok:
        progress_log.warning(
            "%s failed, and the model stays as it was: %s.%s",
            name,
            record.failure,
            _absences(record),
        )
        return
    point = record.validation
    shown = f", validation ACC {point.acc:.1%}, loss {point.loss:.3f}" if point else ""
    sites = count(len(record.sites), "site")
    progress_log.info(
        "%s: %s in %.1f s%s.%s", name, sites, record.seconds, shown, _absences(record)
    )
    if record.clipped:
        progress_log.warning(
            "%s of the network changed too much in one round, and had to be limited. Lower --lr.",
            count(record.clipped, "value"),
        )


def ask_if_ready(
    endpoint: Endpoint, exchange: Exchange, question: ReadyQuestion, sites: Sequence[int] = ()
) -> tuple[int, ...]:
    """Those of `sites`, or else of all the roster's, that are."""
    names, receipts = endpoint.party.roster.names, endpoint.receipts
    ask = PhaseRequest(
        READY,
        sites or list(names),
        lambda site: [question.to_text(), receipts.latest(names[site]) if receipts else []],
    )

    def tell(name: str, why_not: str | None) -> None:
        if question.job == "train":
            endpoint.on_ready(name, why_not)

    return tuple(exchange.ask(ask, on_reply=tell))


def _stop_if_sites_changed(record: RoundRecord) -> None:
    """Every later round would fail in the same way."""
    if not record.ok and ChangedSites.code in record.absent.values():
        raise RunError(
            f"Round {record.round} had other sites than the last sum, and not all agree to that."
            " Have just the sites of that sum running, or have each set allow_changing_sites ="
            " true. Then start the coordinator again, and it goes on with the next round."
        )


def _impossible(what: str, problem: str, record: RoundRecord) -> str:
    return (
        f"The sum of {what} is refused, since honest sites could not have made it: {problem}. One"
        f" of {some(record.sites)} is faulty, and the masks hide which. Have each reinstall fedfire"
        " and delete its cache before the next run."
    )


def has_sent_a_task(spool_folder: Path, round: int) -> bool:
    """Whether sites may have uploaded in this round, which is not over."""
    return Spool(spool_folder, round).decided(_COHORT) is not None
