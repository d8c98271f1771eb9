"""What the coordinator's operator may decide about a run: to accept, undo or abandon it."""

from contextlib import suppress

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.next_run import reopened_run, review_for
from fedfire.consortium.run_history import StoredRun
from fedfire.errors import DataError, UsageError
from fedfire.federation.coordinator.spool import clear_spool
from fedfire.progress import log
from fedfire.runs.report.notice import add_notice
from fedfire.storage.lock import lock_folder


def accept_run(party_folder: CoordinatorFolder) -> StoredRun:
    with lock_folder(party_folder.path):
        if not (run := party_folder.runs.held()):
            raise UsageError(
                f"{party_folder.path} holds no model back, so there is none to accept."
            )
        run.note(stage="finished", best=run.number)
        add_notice(run.folder.report, "a person accepted this model all the same.")
        party_folder.use_latest_model()
    return run


def undo_run(party_folder: CoordinatorFolder) -> tuple[StoredRun, bool, StoredRun | None]:
    """The run that is undone, whether it had failed anyway, and the run whose model now stands."""
    with lock_folder(party_folder.path):
        runs = party_folder.runs
        if unfinished := runs.unfinished():
            raise UsageError(
                f"The run in {unfinished.folder.path} is unfinished. Give it up first, with fedfire"
                f" coordinator {party_folder.path} --abandon."
            )
        if not (run := next((r for r in runs.newest_first() if r.state.stage != "undone"), None)):
            raise UsageError(f"{party_folder.path} has no run to undo.")
        had_failed = not (run.counts or run.state.stage == "held")
        run.note(stage="undone")
        add_notice(run.folder.report, "this run was undone. No later model builds on it.")
        party_folder.use_latest_model()
        return run, had_failed, runs.latest_finished()


def abandon_run(party_folder: CoordinatorFolder) -> None:
    """It needs no roster, since lost keys take the roster with them."""
    with lock_folder(party_folder.path):
        if not (stored := party_folder.runs.unfinished()):
            raise UsageError(f"{party_folder.path} has no unfinished run to abandon.")
        objections = []
        if stored.holds_spent_pictures():
            log.warning(
                "Pictures that were sent for this run are in no model, and cannot be used again."
            )
        elif stored.is_one_shot and stored.checkpoint().history.rounds:
            if objections := _objections_to_sum(party_folder, stored):
                log.warning("Its sum was opened, but later runs leave it out. %s", objections[0])
            else:
                log.info("Its sum was already opened, so the next run will add to it.")
        stored.note(stage="failed" if objections else "abandoned")
        clear_spool(stored.spool)
    log.info("Abandoned %s. The consortium's model is as it was.", stored.folder.path)


def _objections_to_sum(party_folder: CoordinatorFolder, stored: StoredRun) -> list[str]:
    run = reopened_run(party_folder, stored)
    with suppress(DataError):  # The sums may lack a class, which a later run can bring.
        if found := review_for(party_folder.runs, stored, run):
            state = run.checkpoint.state
            return found[1].objections(run.recipe, run.recipe.model(state), state)
    return []
