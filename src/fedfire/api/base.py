"""An earlier `solve` run that a new one adds to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fedfire.api.run_folder import RunFolder
from fedfire.errors import RunError
from fedfire.federation.checkpoint import Checkpoint, History
from fedfire.learning.plans import SolvePlan


@dataclass(frozen=True)
class Base:
    folder: RunFolder
    checkpoint: Checkpoint
    plan: SolvePlan
    threshold: float

    @classmethod
    def open(cls, path: Path) -> Self:
        folder = RunFolder(path)
        if not folder.checkpoint.is_file():
            raise RunError(
                f"There is no run at {path}. --base takes a run's folder, not its model file."
            )
        checkpoint = Checkpoint.load(folder.checkpoint)
        plan, verdict = checkpoint.history.plan, checkpoint.history.verdict
        if not isinstance(plan, SolvePlan):
            raise RunError(f"{path} is a fedavg run and has no sums. --base takes a solve run.")
        if verdict is None:
            raise RunError(f"The run in {path} is not finished. Finish it with --resume first.")
        if not folder.ledger.is_file():
            raise RunError(
                f"{folder.ledger} is missing, so pictures could be counted twice. Restore it."
            )
        return cls(folder, checkpoint, plan, verdict.threshold)

    def continued(self, history: History) -> Checkpoint:
        """The first checkpoint of a run that adds to this one."""
        epsilons = (*self.checkpoint.history.base_epsilons, self.plan.epsilon)
        first = Checkpoint(history, self.checkpoint.state)
        return first.noting(standing_threshold=self.threshold, base_epsilons=epsilons)
