"""The coordinator's side of a withdrawal: taking a site's updates out of every stored run."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fedfire.consortium.coordinator_folder import CoordinatorFolder
from fedfire.consortium.next_run import reopened_run
from fedfire.consortium.run_history import StoredRun, sum_ids_in
from fedfire.consortium.withdrawal_log import Withdrawal
from fedfire.consortium.withdrawal_request import (
    START_AFRESH,
    WITHDRAWN,
    WithdrawalRequest,
    too_few_remain,
)
from fedfire.errors import DataError, RunError, UsageError
from fedfire.model.model_file import Model, model_id
from fedfire.privacy import messages
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.recipes.interface import Aggregate, Recipe
from fedfire.runs.report.notice import add_notice
from fedfire.runs.review import fit_objections
from fedfire.storage.atomic import write_atomically
from fedfire.storage.lock import lock_folder
from fedfire.storage.tensor_file import Arrays

_GONE = "withdrawn by "
"""After a sum's id, it names an array of the state. That is saved with the subtraction itself, so
a withdrawal that was cut short can be run again."""


def subtract_site(party_folder: CoordinatorFolder, file: Path) -> tuple[Withdrawal, Path]:
    """Returns what was done, and the receipt. Nothing changes unless all the checks pass."""
    request = WithdrawalRequest.load(party_folder.keys, file)
    with lock_folder(party_folder.path):
        runs = [run for run in party_folder.runs.newest_first() if run.is_one_shot]
        known = {party_folder.party().roster.digest.hex(), *(run.state.roster for run in runs)}
        if request.roster.digest.hex() not in known:
            raise UsageError(
                f"{file} was made under a roster that this folder has no record of. Have the site"
                " accept the roster of the last run, and make the file again."
            )
        if unfinished := party_folder.runs.unfinished():
            raise UsageError(
                f"The run in {unfinished.folder.path} is unfinished. Finish or --abandon it first."
            )
        if held := party_folder.runs.held():
            raise UsageError(
                f"Run {held.number} is held. First decide on it, with fedfire accept or fedfire"
                " consortium undo."
            )
        if not (latest := party_folder.runs.latest_with_sums()):
            raise UsageError(f"{party_folder.path} holds no sums, so there is nothing to take out.")
        recipe = reopened_run(party_folder, latest).recipe
        own = party_folder.runs.sums_of(request.name)
        _check(party_folder, request, recipe, latest, own)
        # The latest goes last, so that a withdrawal that is cut short is seen to be unfinished.
        for run in reversed(runs):
            _rewrite(run, request, recipe, own)
        party_folder.use_latest_model()
        now = datetime.now(UTC).replace(microsecond=0)
        done = Withdrawal(site=request.name, sums=tuple(sorted(own)), utc=now)
        party_folder.withdrawals.add([done])
        signer = Party(request.roster, COORDINATOR, party_folder.keys)
        receipt = party_folder.path / f"{request.name}.receipt"
        write_atomically(
            receipt, messages.sign(signer, WITHDRAWN, 0, request.site, [done.model_dump_json()])
        )
    return done, receipt


def _check(
    party_folder: CoordinatorFolder,
    request: WithdrawalRequest,
    recipe: Recipe,
    latest: StoredRun,
    own: Collection[str],
) -> None:
    state, name = latest.checkpoint().state, request.name
    if (request.sums & sum_ids_in(state)) - party_folder.runs.sums().keys():
        raise RunError(
            f"Some folders under {party_folder.path / 'runs'} are missing, so it is not known who"
            " is in each sum. Restore them from a backup."
        )
    if not own:
        raise UsageError(f"No run holds pictures of {name}, so there is nothing to take out.")
    if not request.sums.issuperset(held := _still_holding(state, name, own)):
        raise RunError(
            f"The withdrawal lacks some of what {name} sent. Have the site make it again. If the"
            f" site cannot, because a run had noise or was of the first release, it is refused."
            f" {START_AFRESH}"
        )
    shapes = {slot.name: (slot.shape, np.dtype(np.int64)) for slot in recipe.slots()}
    for sum_id, record in party_folder.runs.sums().items():
        if sum_id not in held:
            continue
        left = len(record.sites) - 1 - sum(key.startswith(f"{sum_id}/{_GONE}") for key in state)
        if left < record.quorum:
            raise RunError(too_few_remain(name, left, record.quorum))
        part = _part(request.updates, sum_id)
        if {key: (array.shape, array.dtype) for key, array in part.items()} != shapes:
            raise RunError(_refusal(name, "its arrays are not those of an update"))
        rest = {key: state[f"{sum_id}/{key}"] - array for key, array in part.items()}
        for arrays, sites in ((part, 1), (rest, left)):
            if problem := recipe.implausibility(Aggregate(arrays, sum_id), sites):
                raise RunError(_refusal(name, problem))
    untouched = {key: array for key, array in state.items() if key.partition("/")[0] not in held}
    after = recipe.model(_without(state, request, held))
    if objections := fit_objections(recipe, untouched, recipe.model(state), after):
        raise RunError(f"The model without {name} is refused. {objections[0]} {START_AFRESH}")


def _refusal(name: str, problem: str) -> str:
    return (
        f"The withdrawal is refused, since it cannot be what {name} sent: {problem}. Nothing has"
        " changed. Have the site restore its folder updates from a backup, and make it again."
    )


def _rewrite(
    run: StoredRun, request: WithdrawalRequest, recipe: Recipe, own: Collection[str]
) -> None:
    """A run that cannot be made right loses its sums and its model."""
    checkpoint = run.checkpoint()
    if not (held := _still_holding(checkpoint.state, request.name, own)):
        return
    model = None
    if run.counts and request.sums.issuperset(held):
        checkpoint = replace(checkpoint, state=_without(checkpoint.state, request, held))
        try:
            model = recipe.model(checkpoint.state)
        except DataError:
            model = None
    if model is None:
        run.note(stage="undone" if run.state.stage == "undone" else "failed")
        run.folder.model.unlink(missing_ok=True)
        # The ids stay, since they tell which run made which sum.
        ids = {f"{sum_id}/deleted": np.ones(1, np.int64) for sum_id in sum_ids_in(checkpoint.state)}
        checkpoint = replace(checkpoint, state=ids)
    elif run.folder.model.exists():
        card = Model.load(run.folder.model).card.model_copy(update={"classes": model.card.classes})
        Model(card, model.tensors).save(run.folder.model)
    checkpoint.save(run.folder.checkpoint)
    model_file = run.folder.model
    now = f"now has the id {model_id(model_file)[:8]}" if model_file.exists() else "is deleted"
    add_notice(
        run.folder.report,
        f"{request.name} withdrew its pictures. This run's model {now}. The rest of this report is"
        " from before that.",
    )


def _still_holding(state: Arrays, name: str, own: Collection[str]) -> set[str]:
    present = sum_ids_in(state)
    return {
        sum_id for sum_id in present.intersection(own) if f"{sum_id}/{_GONE}{name}" not in state
    }


def _part(arrays: Arrays, sum_id: str) -> Arrays:
    prefix = f"{sum_id}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def _without(state: Arrays, request: WithdrawalRequest, sums: Collection[str]) -> Arrays:
    rest = dict(state)
    for sum_id in sums:
        for key, array in _part(request.updates, sum_id).items():
            rest[f"{sum_id}/{key}"] = state[f"{sum_id}/{key}"] - array
        rest[f"{sum_id}/{_GONE}{request.name}"] = np.ones(1, np.int64)
    return rest
