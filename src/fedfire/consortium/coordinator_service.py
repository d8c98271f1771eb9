"""`fedfire coordinator`: open the port, carry one run through, and hand out its model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedfire.consortium import dealer
from fedfire.consortium.coordinator_folder import CoordinatorFolder, warn_if_loopback_only
from fedfire.consortium.next_run import Planned, plan_again, plan_anew
from fedfire.consortium.run_history import StoredRun
from fedfire.consortium.settings import CoordinatorSettings, coordinator_settings
from fedfire.errors import RunError, UsageError
from fedfire.federation.coordinator.coordinator import Coordinator, TooFewReady
from fedfire.federation.coordinator.exchange import Exchange
from fedfire.federation.coordinator.spool import Spool, clear_spool
from fedfire.federation.final_model import FinalModel
from fedfire.federation.link import Link
from fedfire.model.model_file import Model
from fedfire.network.flower_link import open_link
from fedfire.network.presence import Timeouts
from fedfire.privacy.refusals import WrongRound
from fedfire.privacy.roster import Party
from fedfire.privacy.tickets import Tickets
from fedfire.progress import count, log, some
from fedfire.runs.execution import TrainResult, finish
from fedfire.runs.report.record import RunRecord
from fedfire.runs.report.wording import summary_of
from fedfire.storage.atomic import write_atomically
from fedfire.storage.lock import lock_folder


@dataclass(frozen=True)
class CoordinatorService:
    """A coordinator with its folder to itself."""

    home: CoordinatorFolder
    party: Party
    own: CoordinatorSettings
    training: Mapping[str, Any]

    def run(self, fresh: bool) -> TrainResult:
        home, roster = self.home, self.party.roster
        if run := home.runs.unfinished():
            if fresh:
                raise UsageError(f"{run.folder.path} is unfinished. Finish it, or --abandon it.")
            planned = plan_again(run, roster, self.training)
            run.move_to(roster)
            log.info("Resuming the run in %s.", run.folder.path)
        else:
            planned = plan_anew(home.runs, roster, self.own, self.training, fresh)
        offset = run.state.round_offset if run else home.runs.next_offset(roster)
        tickets = self._tickets(planned, offset)
        with self._link() as link:
            run = run or home.runs.begin(planned.settings, roster, planned.checkpoint)
            return self._carry_on(run, planned, link, tickets)

    def resend_model(self) -> None:
        runs = self.home.runs.newest_first()
        if not (run := next((run for run in runs if run.state.stage == "finished"), None)):
            raise UsageError(f"{self.home.path} has no finished run, and so no model to hand out.")
        Model.load(run.folder.model)  # Every site would refuse a damaged one, and none say why.
        with self._link() as link:
            self._send_model(link, run, run.folder.model.read_bytes())

    def _carry_on(
        self, run: StoredRun, planned: Planned, link: Link, tickets: Tickets
    ) -> TrainResult:
        folder, terms, settings = run.folder, self.party.roster.terms, planned.settings
        unknown: dict[str, dict[str, int]] = {name: {} for name in self.party.roster.names.values()}
        record = RunRecord(terms=terms, pictures=unknown, history=planned.checkpoint.history)
        log.info(summary_of(record))
        coordinator = Coordinator(
            self.party,
            link,
            planned.recipe,
            folder.checkpoint,
            run.spool,
            tickets,
            seed=settings.seed,
            target_fpr=settings.target_fpr,
            round_offset=run.state.round_offset,
            receipts=self.home.receipts,
            resume_hint="start the coordinator again",
            restart_hint="End the run with --abandon",
        )
        try:
            checkpoint = coordinator.run(planned.checkpoint)
        except TooFewReady as error:
            if run.checkpoint().history.rounds:
                raise RunError(f"{error} Start the coordinator again to go on.") from error
            try:
                self._send_model(link, run, b"")
            finally:
                run.erase()
            stale = WrongRound.code in str(error)
            advice = " If this folder is from a backup, make a roster with --renew." * stale
            raise RunError(
                f"{error} The run is over, and the model is as it was.{advice}"
            ) from error
        result = finish(folder, settings, planned.recipe, checkpoint, record)
        if any(round.ok for round in result.rounds):
            write_atomically(self.home.model, content := folder.model.read_bytes())
        else:
            content = b""
        self._send_model(link, run, content)
        run.note(stage="finished" if content else "abandoned")
        return result

    def _send_model(self, link: Link, run: StoredRun, model_file: bytes) -> None:
        clear_spool(run.spool)
        round, names = run.current_round(), self.party.roster.names
        exchange = Exchange(self.party, link, Spool(run.spool, round), round)
        FinalModel(run.checkpoint().history.plan, model_file).deliver(exchange)
        clear_spool(run.spool)
        if model_file:
            log.info("The model reached %s.", count(len(names) - len(exchange.absent), "site"))
        if model_file and exchange.absent:
            missed = some(f"{names[site]} ({why})" for site, why in exchange.absent.items())
            log.warning("It did not reach: %s. --hand-out sends it again.", missed)

    def _tickets(self, planned: Planned, offset: int) -> Tickets:
        if self.party.roster.terms.scheme != "threshold":
            return {}
        tickets = dealer.tickets_in(self.home.path, self.party.roster)
        steps = range(len(planned.checkpoint.history.rounds) + 1, planned.recipe.plan.rounds + 2)
        if lacking := [offset + step for step in steps if offset + step not in tickets]:
            raise RunError(
                f"There are no tickets for {count(len(lacking), 'round')} of this run, from round"
                f" {lacking[0]} of this roster. Have the dealer run fedfire consortium deal, and"
                f" copy its {dealer.SUFFIX} file into {self.home.path}."
            )
        return tickets

    @contextmanager
    def _link(self) -> Iterator[Link]:
        own, home, roster = self.own, self.home, self.party.roster
        warn_if_loopback_only(own, home.settings_file)
        timeouts = Timeouts(own.wait, own.deadline)
        with open_link(
            roster, home.authority(), own.address, own.listening, home.flower, timeouts
        ) as link:
            log.info("Listening on %s. A silent site is awaited for %g s.", own.listening, own.wait)
            yield link


@contextmanager
def open_coordinator(path: Path, flags: Mapping[str, Any]) -> Iterator[CoordinatorService]:
    home = CoordinatorFolder(path)
    home.expect(coordinators=True)
    with lock_folder(path):
        own, training = coordinator_settings(home.settings_file, flags)
        yield CoordinatorService(home, home.party(), own, training)


def abandon(path: Path) -> None:
    """It needs no roster, since lost keys take the roster with them."""
    home = CoordinatorFolder(path)
    home.expect(coordinators=True)
    with lock_folder(path):
        if not (run := home.runs.unfinished()):
            raise UsageError(f"{path} has no unfinished run to abandon.")
        if run.holds_spent_pictures():
            log.warning("Pictures that were uploaded to this run stay spent, and are in no model.")
        elif run.state.settings.recipe == "solve" and run.checkpoint().history.rounds:
            log.info("Its sum was opened, and the next run adds to it.")
        run.note(stage="abandoned")
        clear_spool(run.spool)
    log.info("Abandoned %s. The consortium's model is as it was.", run.folder.path)
