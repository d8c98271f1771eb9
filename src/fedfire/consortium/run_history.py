"""A consortium's runs, one after another: which is unfinished, and where the next begins."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedfire.federation.checkpoint import Checkpoint, RoundRecord
from fedfire.federation.coordinator.coordinator import has_sent_a_task
from fedfire.federation.coordinator.spool import clear_spool
from fedfire.model import starter
from fedfire.privacy.roster import Roster
from fedfire.recipes.registry import plan_type_of
from fedfire.runs.folder import RunFolder
from fedfire.runs.settings import Settings
from fedfire.storage.records import Record, load_record, store_record
from fedfire.storage.tensor_file import Arrays

_FILE_NAME = "run.json"


def sum_ids_in(state: Arrays) -> set[str]:
    """Of the sums that a one-shot run's state holds."""
    return {key.partition("/")[0] for key in state} - {starter.NAME}


class RunState(Record):
    format: Literal["consortium run"] = "consortium run"
    version: Literal[1, 2, 3] = 3
    """Version 3 added settings, each with a default that does what version 2 did."""
    settings: Settings
    roster: str
    round_offset: int
    stage: Literal["open", "finished", "abandoned", "held", "failed", "undone"] = "open"
    """Nothing builds on a run that is held, failed or undone. Version 2 added those three."""
    objections: tuple[str, ...] = ()
    """Why it was held."""
    best: int | None = None
    """The run whose model was the best once this one was finished, if that is known. 0 stands for
    the starter."""


@dataclass
class StoredRun:
    folder: RunFolder
    state: RunState

    @property
    def number(self) -> int:
        return int(self.folder.path.name)

    @property
    def counts(self) -> bool:
        """A run that was abandoned in its evaluation does, since its pictures are in its sum."""
        if self.state.stage == "abandoned" and self.is_one_shot:
            return bool(self.checkpoint().history.rounds)
        return self.state.stage == "finished"

    @property
    def spool(self) -> Path:
        return self.folder.path / "spool"

    @property
    def is_one_shot(self) -> bool:
        """It is told without the checkpoint, which may be damaged."""
        return plan_type_of(self.state.settings.recipe).one_shot

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.load(self.folder.checkpoint)

    def sum_ids(self) -> set[str]:
        return sum_ids_in(self.checkpoint().state)

    def opened_sum(self) -> tuple[RoundRecord, set[str]] | None:
        """The round of a one-shot run's sum, and the ids of all the sums that the run then holds.
        The checkpoint grows with every run, so none of its arrays is kept."""
        if self.is_one_shot and (checkpoint := self.checkpoint()).history.rounds:
            return checkpoint.history.rounds[0], sum_ids_in(checkpoint.state)
        return None

    def current_round(self) -> int:
        """The last round that any site may have heard of."""
        return self.state.round_offset + len(self.checkpoint().history.rounds) + 1

    def holds_spent_pictures(self) -> bool:
        """Whether a one-shot recipe's sum is begun and not yet opened."""
        unopened = self.is_one_shot and not self.checkpoint().history.rounds
        return unopened and has_sent_a_task(self.spool, self.current_round())

    def move_to(self, roster: Roster) -> None:
        """Under a new roster the round in hand begins again, as that roster's round 1."""
        if self.state.roster != roster.digest.hex():
            clear_spool(self.spool)
            done = len(self.checkpoint().history.rounds)
            self.note(roster=roster.digest.hex(), round_offset=-done)

    def note(self, **changes: object) -> None:
        self.state = self.state.model_copy(update={**changes, "version": 3})
        store_record(self.folder.path / _FILE_NAME, self.state)

    def erase(self) -> None:
        (self.folder.path / _FILE_NAME).unlink()
        shutil.rmtree(self.folder.path)


class RunHistory:
    def __init__(self, path: Path) -> None:
        self._path = path

    def newest_first(self) -> list[StoredRun]:
        files = [f for f in self._path.glob(f"*/{_FILE_NAME}") if f.parent.name.isdecimal()]
        return [
            StoredRun(
                RunFolder(file.parent), load_record(RunState, file, "Restore it from a backup.")
            )
            for file in sorted(files, key=lambda file: -int(file.parent.name))
        ]

    def unfinished(self) -> StoredRun | None:
        return next((run for run in self.newest_first()[:1] if run.state.stage == "open"), None)

    def held(self) -> StoredRun | None:
        """A later run leaves it behind for good."""
        return next((run for run in self.newest_first()[:1] if run.state.stage == "held"), None)

    def latest_finished(self) -> StoredRun | None:
        return next((run for run in self.newest_first() if run.state.stage == "finished"), None)

    def latest_with_sums(self) -> StoredRun | None:
        return next((run for run in self.newest_first() if run.is_one_shot and run.counts), None)

    def sums(self) -> dict[str, RoundRecord]:
        """The round that made each sum that was opened, by the sum's id."""
        found, seen = {}, set[str]()
        for run in reversed(self.newest_first()):
            if opened := run.opened_sum():
                # The roster may have changed since, so the id is read from the state.
                record, ids = opened
                if len(new := ids - seen) == 1:
                    found[new.pop()] = record
                seen |= ids
        return found

    def sums_of(self, site: str) -> set[str]:
        return {sum_id for sum_id, record in self.sums().items() if site in record.sites}

    def next_offset(self, roster: Roster) -> int:
        same = (run for run in self.newest_first() if run.state.roster == roster.digest.hex())
        return next((run.current_round() for run in same), 0)

    def begin(self, settings: Settings, roster: Roster, checkpoint: Checkpoint) -> StoredRun:
        number = 1 + next((run.number for run in self.newest_first()), 0)
        offset = self.next_offset(roster)
        state = RunState(settings=settings, roster=roster.digest.hex(), round_offset=offset)
        run = StoredRun(RunFolder(self._path / str(number)), state)
        run.folder.path.mkdir(parents=True, exist_ok=True)
        clear_spool(run.spool)
        checkpoint.save(run.folder.checkpoint)
        run.note()
        return run
