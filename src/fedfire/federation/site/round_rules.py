"""What keeps a coordinator from singling out a site by comparing the sums of several rounds."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from fedfire.data.pictures import Picture
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.policy import Policy
from fedfire.federation.task import Task
from fedfire.privacy.refusals import ChangedSites, OutsidePolicy, SecondRequest
from fedfire.privacy.wire import sha256
from fedfire.progress import some

_DAY_S = 86_400


@dataclass(frozen=True)
class RoundRules:
    """They go by the journal, so neither a restart nor a new run or roster resets them."""

    journal: Journal
    policy: Policy
    clock: Callable[[], float] = time.time

    def check_turn(self, round: int, job: str) -> None:
        _, earlier = self.journal.uploads(round)
        if job == "train":
            lately = [each for each in earlier if abs(self.clock() - each.utc_s) < _DAY_S]
            if sum(each.job == job for each in lately) >= self.policy.max_rounds:
                raise OutsidePolicy(
                    f"it has served max_rounds, {self.policy.max_rounds}, in the last 24 hours"
                )
        elif not self.policy.allow_old_coordinator and (not earlier or earlier[-1].job == job):
            raise OutsidePolicy("it gives one evaluation, after training that it took part in")

    def note_upload(self, round: int, task: Task, pictures: Sequence[Picture]) -> None:
        config, work = task.config, None
        if not config.plan.one_shot:
            # Of the settings, only those that seed the work must make two tasks differ.
            seeds: dict[str, Any] = (
                {"step": True, "plan": {"seed"}} if config.job == "train" else {}
            )
            settings = config.model_dump_json(include={"job": True, **seeds}).encode()
            arrays = (array.reshape(-1).data for _, array in sorted(task.arrays.items()))
            work = sha256([settings, *arrays, *(picture.digest for picture in pictures)])
        self.journal.note_upload(round, config.job, self.clock(), work)

    def check_sites(self, round: int, job: str, names: Collection[str]) -> None:
        """Pictures that enter many sums are hidden only while the same sites are in all of them."""
        _, earlier = self.journal.uploads(round)
        sums = [each.sites for each in earlier if each.work and each.job == job and each.sites]
        if sums and sums[-1] != set(names) and not self.policy.allow_changing_sites:
            raise ChangedSites(
                f"this sum differs from the last by {some(sorted(sums[-1] ^ set(names)))}, and"
                " comparing the two could reveal an update. To accept that, set"
                " allow_changing_sites = true in site.toml"
            )

    def agree_to_sum(self, round: int, names: Collection[str]) -> None:
        (own, earlier), sites = self.journal.uploads(round), frozenset(names)
        if own and own.work:
            if any(e.work == own.work and e.sites and e.sites != sites for e in earlier):
                raise SecondRequest(
                    "it has done this very task in a sum of other sites. The run needs another"
                    " --seed"
                )
            self.check_sites(round, own.job, sites)
        self.journal.note_sites(round, sites)
