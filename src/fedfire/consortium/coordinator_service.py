"""`fedfire coordinator`: open the port, train with the sites, and send them the model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedfire.consortium import dealer
from fedfire.consortium.coordinator_folder import CoordinatorFolder, warn_if_loopback_only
from fedfire.consortium.next_run import new_run, resumed_run
from fedfire.consortium.run_history import StoredRun
from fedfire.consortium.settings import CoordinatorSettings, coordinator_settings
from fedfire.errors import RunError, UsageError
from fedfire.federation.coordinator.coordinator import Endpoint, TooFewReady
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
from fedfire.runs.execution import TrainResult, carry_out
from fedfire.runs.start import Run
from fedfire.storage.atomic import write_atomically
from fedfire.storage.lock import lock_folder


@dataclass(frozen=True)
class CoordinatorService:
    """A coordinator with its folder to itself."""

    party_folder: CoordinatorFolder
    party: Party
    own: CoordinatorSettings
    training: Mapping[str, Any]

    def run(self, fresh: bool) -> TrainResult:
        party_folder, roster = self.party_folder, self.party.roster
        if stored := party_folder.runs.unfinished():
            if fresh:
                raise UsageError(f"{stored.folder.path} is unfinished. Finish it, or --abandon it.")
            run = resumed_run(stored, roster, self.training)
            stored.move_to(roster)
            log.info("Resuming the run in %s.", stored.folder.path)
        else:
            run = new_run(party_folder.runs, roster, self.own, self.training, fresh)
        offset = stored.state.round_offset if stored else party_folder.runs.next_offset(roster)
        tickets = self._tickets(run, offset)
        with self._link() as link:
            stored = stored or party_folder.runs.begin(run.settings, roster, run.checkpoint)
            return self._carry_out(stored, run, link, tickets)

    def resend_model(self) -> None:
        runs = self.party_folder.runs.newest_first()
        if not (
            stored := next((stored for stored in runs if stored.state.stage == "finished"), None)
        ):
            raise UsageError(
                f"{self.party_folder.path} has no finished run, and so no model to hand out."
            )
        Model.load(stored.folder.model)  # Every site would refuse a damaged one, and none say why.
        with self._link() as link:
            self._send_model(link, stored, stored.folder.model.read_bytes())

    def _carry_out(self, stored: StoredRun, run: Run, link: Link, tickets: Tickets) -> TrainResult:
        endpoint = Endpoint(
            self.party,
            link,
            stored.spool,
            tickets,
            round_offset=stored.state.round_offset,
            receipts=self.party_folder.receipts,
            resume_hint="start the coordinator again",
            restart_hint="End the run with --abandon",
        )
        try:
            result = carry_out(run, stored.folder, endpoint)
        except TooFewReady as error:
            if stored.checkpoint().history.rounds:
                raise RunError(f"{error} Start the coordinator again to go on.") from error
            try:
                self._send_model(link, stored, b"")
            finally:
                stored.erase()
            stale = WrongRound.code in str(error)
            advice = " If this folder is from a backup, make a roster with --renew." * stale
            raise RunError(
                f"{error} The run is over, and the model is as it was.{advice}"
            ) from error
        if any(round.ok for round in result.rounds):
            write_atomically(self.party_folder.model, content := stored.folder.model.read_bytes())
        else:
            content = b""
        self._send_model(link, stored, content)
        stored.note(stage="finished" if content else "abandoned")
        return result

    def _send_model(self, link: Link, stored: StoredRun, model_file: bytes) -> None:
        clear_spool(stored.spool)
        round, names = stored.current_round(), self.party.roster.names
        exchange = Exchange(self.party, link, Spool(stored.spool, round), round)
        final = FinalModel(stored.checkpoint().history.plan, model_file)
        exchange.ask(final.request(self.party.roster, round))
        clear_spool(stored.spool)
        if model_file:
            log.info("The model reached %s.", count(len(names) - len(exchange.absent), "site"))
        if model_file and exchange.absent:
            missed = some(f"{names[site]} ({why})" for site, why in exchange.absent.items())
            log.warning(
                "The model did not reach these sites: %s. Use --hand-out to send it again.", missed
            )

    def _tickets(self, run: Run, offset: int) -> Tickets:
        if not self.party.roster.terms.scheme_entry.needs_dealer:
            return {}
        tickets = dealer.tickets_in(self.party_folder.path, self.party.roster)
        steps = range(len(run.checkpoint.history.rounds) + 1, run.recipe.plan.rounds + 2)
        if lacking := [offset + step for step in steps if offset + step not in tickets]:
            raise RunError(
                f"There are no tickets for {count(len(lacking), 'round')} of this run, from round"
                f" {lacking[0]} of this roster. Have the dealer run fedfire consortium deal, and"
                f" copy its {dealer.SUFFIX} file into {self.party_folder.path}."
            )
        return tickets

    @contextmanager
    def _link(self) -> Iterator[Link]:
        own, party_folder, roster = self.own, self.party_folder, self.party.roster
        warn_if_loopback_only(own, party_folder.settings_file)
        timeouts = Timeouts(own.wait, own.deadline)
        with open_link(
            roster,
            party_folder.authority(),
            own.address,
            own.listening,
            party_folder.flower,
            timeouts,
        ) as link:
            log.info(
                "Listening on %s. The run waits up to %g s for a site that does not answer.",
                own.listening,
                own.wait,
            )
            yield link


@contextmanager
def open_coordinator(path: Path, flags: Mapping[str, Any]) -> Iterator[CoordinatorService]:
    party_folder = CoordinatorFolder(path)
    party_folder.expect(coordinators=True)
    with lock_folder(path):
        own, training = coordinator_settings(party_folder.settings_file, flags)
        yield CoordinatorService(party_folder, party_folder.party(), own, training)


def abandon(path: Path) -> None:
    """It needs no roster, since lost keys take the roster with them."""
    party_folder = CoordinatorFolder(path)
    party_folder.expect(coordinators=True)
    with lock_folder(path):
        if not (stored := party_folder.runs.unfinished()):
            raise UsageError(f"{path} has no unfinished run to abandon.")
        if stored.holds_spent_pictures():
            log.warning(
                "Pictures that were sent for this run are in no model, and cannot be used again."
            )
        elif stored.is_one_shot and stored.checkpoint().history.rounds:
            log.info("Its sum was already opened, so the next run will add to it.")
        stored.note(stage="abandoned")
        clear_spool(stored.spool)
    log.info("Abandoned %s. The consortium's model is as it was.", stored.folder.path)
