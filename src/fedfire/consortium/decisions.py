"""What the coordinator's operator may decide about a run that is over: accept it, or undo it."""

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.run_history import StoredRun
from fedfire.errors import UsageError
from fedfire.storage.lock import lock_folder


def accept_run(party_folder: CoordinatorFolder) -> StoredRun:
    with lock_folder(party_folder.path):
        if not (run := party_folder.runs.held()):
            raise UsageError(
                f"{party_folder.path} holds no model back, so there is none to accept."
            )
        run.note(stage="finished", best=run.number)
        party_folder.use_latest_model()
    return run


def undo_run(party_folder: CoordinatorFolder) -> tuple[StoredRun, StoredRun | None]:
    """The run that is dropped, and the one whose model now stands."""
    with lock_folder(party_folder.path):
        runs = party_folder.runs
        if unfinished := runs.unfinished():
            raise UsageError(
                f"The run in {unfinished.folder.path} is unfinished. Give it up first, with fedfire"
                f" coordinator {party_folder.path} --abandon."
            )
        if not (run := runs.held() or next((r for r in runs.newest_first() if r.counts), None)):
            raise UsageError(f"{party_folder.path} has no run to undo.")
        run.note(stage="dropped")
        party_folder.use_latest_model()
        return run, runs.latest_finished()
