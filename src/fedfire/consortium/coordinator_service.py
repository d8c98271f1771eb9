"""`fedfire coordinator`: open the port, train with the sites, and send them the model."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fedfire.consortium import dealer
from fedfire.consortium.coordinator_folder import CoordinatorFolder, warn_if_loopback_only
from fedfire.consortium.decisions import abandon_run
from fedfire.consortium.next_run import new_run, resumed_run, review_for
from fedfire.consortium.private_link import NoModel, Notices, PrivateLink
from fedfire.consortium.run_history import StoredRun, sum_ids_in
from fedfire.consortium.settings import CoordinatorSettings, coordinator_settings
from fedfire.consortium.site_standings import StandingsTracker
from fedfire.errors import RunError, UsageError
from fedfire.federation.coordinator.coordinator import (
    Endpoint,
    RunFailed,
    TooFewReady,
    ask_if_ready,
)
from fedfire.federation.coordinator.exchange import Exchange
from fedfire.federation.coordinator.spool import Spool, clear_spool
from fedfire.federation.final_model import FinalModel
from fedfire.federation.task import ReadyQuestion
from fedfire.model.model_file import Model
from fedfire.network.credentials import ROSTER_ROUTE, STANDINGS_ROUTE, Rejection
from fedfire.network.flower_link import open_link
from fedfire.network.presence import Timeouts
from fedfire.privacy.refusals import Malformed, OutsidePolicy, TooFewPictures, WrongRound
from fedfire.privacy.roster import Party
from fedfire.privacy.tickets import Tickets
from fedfire.progress import count, log, some
from fedfire.runs.execution import TrainResult, carry_out
from fedfire.runs.start import Run
from fedfire.storage.atomic import write_atomically
from fedfire.storage.lock import lock_folder
from fedfire.threads import wait_until

_REMEDIES = {
    TooFewPictures.code: " A site with too few new pictures needs more, or a lower min_pictures,"
    " min_per_class or min_scenes. Its own output says which.",
    OutsidePolicy.code: " A site that refuses by its policy names the setting in its own output.",
    Malformed.code: " A site that cannot read the plan must upgrade fedfire.",
    WrongRound.code: " If this folder is from a backup, make a roster with --renew.",
    "(missing)": " A missing site must run fedfire site, and reach this port.",
    Rejection.ROSTER.value: " A site with another roster must run fedfire consortium roster.",
}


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
        if not stored and (held := party_folder.runs.held()):
            log.warning("Run %d was held and not accepted, so this run leaves it out.", held.number)
        with self._listening(self.own.wait, run) as (endpoint, _):
            stored = stored or party_folder.runs.begin(run.settings, roster, run.checkpoint)
            return self._carry_out(stored, run, replace(endpoint, tickets=tickets))

    def ask_who_is_ready(self, wait_s: float) -> list[str]:
        """Ask the sites whether they are ready, and start nothing. Returns what else to tell."""
        runs, roster = self.party_folder.runs, self.party.roster
        if stored := runs.unfinished():
            # Asking could disturb its round, so the port is only kept open for the sites to show.
            with self._listening(wait_s) as (_, tracker):
                for name in roster.names.values():
                    tracker.note_answer(name, "it cannot be asked during a run")
                wait_until(lambda: all(site.connected for site in tracker.current().sites), wait_s)
            return [f"The run in {stored.folder.path} is unfinished. Start the coordinator again."]
        run, round = new_run(runs, roster, self.own, self.training, False), runs.next_offset(roster)
        fresh = not run.checkpoint.history.base_epsilons
        with (
            self._listening(wait_s, run, wait_s) as (endpoint, _),
            tempfile.TemporaryDirectory() as spool,
        ):
            exchange = Exchange(self.party, endpoint.link, Spool(Path(spool), round + 1), round + 1)
            ask_if_ready(endpoint, exchange, ReadyQuestion(plan=run.recipe.plan, fresh=fresh))
        return []

    def resend_model(self) -> None:
        if not (stored := self.party_folder.runs.latest_finished()):
            raise UsageError(
                f"{self.party_folder.path} has no finished run, and so no model to hand out."
            )
        Model.load(stored.folder.model)  # Every site would refuse a damaged one, and none say why.
        with self._listening(self.own.wait) as (endpoint, _):
            self._send_result(endpoint, stored)

    def _carry_out(self, stored: StoredRun, run: Run, endpoint: Endpoint) -> TrainResult:
        endpoint = replace(
            endpoint, spool_folder=stored.spool, round_offset=stored.state.round_offset
        )
        best, review = review_for(self.party_folder.runs, stored, run) or (stored.number, None)
        try:
            result = carry_out(run, stored.folder, endpoint, review=review)
        except TooFewReady as error:
            raise self._end_unstarted(stored, endpoint, error) from error
        except RunFailed as error:
            stored.note(stage="failed")
            self._send_result(endpoint, stored, "failed")
            raise RunError(f"{error} The run is over, and the model is as it was.") from error
        if not any(round.ok for round in result.rounds):
            self._send_result(endpoint, stored, "too few sites")
            stored.note(stage="abandoned")
        elif result.held:
            stored.note(stage="held", objections=result.held)
            self._send_result(endpoint, stored, "held")
            log.warning(
                "The new model is held, and no site gets it. %s Later runs will leave out this"
                " run's pictures. Ask the sites to check their labels. To use the model all the"
                " same, run: fedfire accept %s",
                " ".join(result.held),
                self.party_folder.path,
            )
        else:
            write_atomically(self.party_folder.model, stored.folder.model.read_bytes())
            self._send_result(endpoint, stored)
            found = review and review.comparison
            is_best = not review or bool(found and found.extra_mistakes <= 0)
            stored.note(stage="finished", best=stored.number if is_best else best)
        return result

    def _end_unstarted(self, stored: StoredRun, endpoint: Endpoint, error: TooFewReady) -> RunError:
        if stored.checkpoint().history.rounds:
            return RunError(f"{error} Start the coordinator again to go on.")
        try:
            self._send_result(endpoint, stored, "too few sites")
        finally:
            stored.erase()
        advice = "".join(text for code, text in _REMEDIES.items() if code in str(error))
        return RunError(f"{error} The run is over, and the model is as it was.{advice}")

    def _send_result(
        self, endpoint: Endpoint, stored: StoredRun, no_model: NoModel | None = None
    ) -> None:
        clear_spool(stored.spool)
        roster, link = self.party.roster, endpoint.link
        assert isinstance(link, PrivateLink)
        usual, is_same_roster = link.notices_for, stored.state.roster == roster.digest.hex()
        is_new = stored.state.stage == "open" and stored.is_one_shot and not no_model
        summed = stored if is_new else self.party_folder.runs.latest_with_sums()
        ending = {"no_model": no_model, "sums": tuple(sorted(summed.sum_ids() if summed else ()))}
        link = replace(link, notices_for=lambda name: usual(name).model_copy(update=ending))
        round = stored.current_round() if is_same_roster else 0
        exchange = Exchange(self.party, link, Spool(stored.spool, round), round)
        model_file = b"" if no_model else stored.folder.model.read_bytes()
        exchange.ask(
            FinalModel(stored.checkpoint().history.plan, model_file).request(roster, round)
        )
        clear_spool(stored.spool)
        if no_model:
            return
        reached = count(len(roster.names) - len(exchange.absent), "site")
        log.info("The model reached %s. Each tests it before it uses it.", reached)
        if exchange.absent:
            missed = some(f"{roster.names[site]} ({why})" for site, why in exchange.absent.items())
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
    def _listening(
        self, wait_s: float, run: Run | None = None, deadline_s: float | None = None
    ) -> Iterator[tuple[Endpoint, StandingsTracker]]:
        own, party_folder, roster = self.own, self.party_folder, self.party.roster
        warn_if_loopback_only(own, party_folder.settings_file)
        tracker, withdrawals = (
            StandingsTracker(party_folder.standings_file, roster),
            party_folder.withdrawals.all(),
        )
        in_sums = self._sites_in(run) if run else set()
        with (
            open_link(
                roster,
                party_folder.authority(),
                own.address,
                own.listening,
                party_folder.flower,
                Timeouts(wait_s, deadline_s or own.deadline),
                {ROSTER_ROUTE: lambda: roster.content, STANDINGS_ROUTE: tracker.content},
            ) as link,
            tracker.publishing(),
        ):
            tracker.connections = link.connections
            log.info(
                "Listening on %s, and waiting up to %g s for a site that does not answer.",
                own.listening,
                wait_s,
            )
            endpoint = Endpoint(
                self.party,
                PrivateLink(
                    link,
                    self.party,
                    lambda name: Notices(is_in_sums=name in in_sums, withdrawals=withdrawals),
                ),
                party_folder.path / "spool",
                receipts=party_folder.receipts,
                resume_hint="start the coordinator again",
                restart_hint="End the run with --abandon",
                is_simulated=False,
                on_ready=tracker.note_answer,
            )
            yield endpoint, tracker

    def _sites_in(self, run: Run) -> set[str]:
        """Those whose pictures are in the sums that the run adds to."""
        held = sum_ids_in(run.checkpoint.state)
        sums = self.party_folder.runs.sums() if run.recipe.plan.one_shot else {}
        return {site for sum_id in held & sums.keys() for site in sums[sum_id].sites}


@contextmanager
def open_coordinator(path: Path, flags: Mapping[str, Any]) -> Iterator[CoordinatorService]:
    party_folder = CoordinatorFolder(path)
    party_folder.expect(coordinators=True)
    if party_folder.restore_notice.exists():
        raise UsageError(
            f"{path} comes from a backup, so it could use a round or a ticket twice. Follow the"
            f" steps in {party_folder.restore_notice}, which end with a new roster."
        )
    with lock_folder(path):
        own, training = coordinator_settings(party_folder.settings_file, flags)
        yield CoordinatorService(party_folder, party_folder.party(), own, training)


def abandon(path: Path) -> None:
    party_folder = CoordinatorFolder(path)
    party_folder.expect(coordinators=True)
    abandon_run(party_folder)
