"""Which of a site's pictures may enter a sum. Checks on them before sending belong here."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedfire.data.pictures import Picture, distinct, in_split
from fedfire.federation.site.ledger import Ledger, LedgerEntry
from fedfire.federation.site.policy import Policy
from fedfire.privacy.refusals import BudgetSpent, TooFewPictures, TooManyPictures
from fedfire.progress import count, log
from fedfire.recipes.plan import Plan


@dataclass(frozen=True)
class SiteData:
    pictures: Sequence[Picture]
    policy: Policy
    ledger: Ledger

    def for_training(self, plan: Plan, sum_id: str, fresh: bool = False) -> list[Picture]:
        pictures = [
            p for p in distinct(in_split(self.pictures, "train")) if p.label in plan.classes
        ]
        if plan.one_shot:
            summed = self.ledger.summed(pictures, plan.feature_id, sum_id)
            if not (fresh and self.policy.allow_repeat):
                pictures = [picture for picture in pictures if picture.digest not in summed]
            elif summed:
                log.warning(
                    "%s will enter a second sum. Whoever has both sums can subtract one from the"
                    " other, and so learn about the pictures that differ.",
                    count(len(summed), "picture"),
                )
        if plan.max_pictures and len(pictures) > plan.max_pictures:
            raise TooManyPictures(f"the plan allows {plan.max_pictures:,} training pictures")
        if plan.epsilon is not None:
            # No floors: under them one picture could bring in nine more, or a whole site.
            return self._affordable(pictures, plan.epsilon, sum_id)
        if not (kept := self.policy.above_floors(pictures)):
            raise TooFewPictures(f"{count(len(pictures), 'new training picture')} are too few")
        return kept

    def for_evaluation(self, plan: Plan, sum_id: str) -> list[Picture]:
        pictures = [picture for picture in self.pictures if picture.split != "train"]
        if plan.epsilon is None:
            return pictures
        return self._affordable(distinct(pictures), plan.epsilon, sum_id)

    def spend(self, pictures: Sequence[Picture], release: LedgerEntry) -> None:
        self.ledger.record(release, pictures, self.policy.allow_repeat)

    def _affordable(self, pictures: list[Picture], epsilon: float, sum_id: str) -> list[Picture]:
        budget = self.policy.epsilon_budget
        if budget is None:
            return pictures
        if epsilon > budget:
            raise BudgetSpent(f"ε = {epsilon:g} is more than the budget of {budget:g}")
        # Spent pictures stay out quietly: refusing on their account would tell of them.
        spent = self.ledger.spent((picture.digest for picture in pictures), sum_id)
        return [picture for picture in pictures if spent[picture.digest] + epsilon <= budget + 1e-9]
