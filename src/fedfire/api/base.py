"""An earlier `solve` run that a new one adds to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fedfire.api.run_folder import RunFolder
from fedfire.data.labels import Label
from fedfire.data.pictures import Picture
from fedfire.errors import RunError
from fedfire.federation.checkpoint import Checkpoint, History
from fedfire.federation.ledger import Ledger
from fedfire.learning.plans import SolvePlan
from fedfire.progress import count, log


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

    def summed(self, pictures: Sequence[Picture]) -> dict[bytes, Label]:
        return Ledger(self.folder.ledger).summed(pictures, self.plan.feature_id)

    def warn_of_conflicts(self, pictures: Sequence[Picture]) -> None:
        labels = self.summed(pictures)
        old = [picture for picture in pictures if picture.digest in labels]
        if leaked := sum(picture.split != "train" for picture in old):
            log.warning(
                "Scores will flatter the model: the base has trained on %s.",
                count(leaked, "held-out picture"),
            )
        if changed := sum(picture.label != labels[picture.digest] for picture in old):
            log.warning(
                "The base's sums keep the old label of %s. Only a run without --base uses the new.",
                count(changed, "picture"),
            )
