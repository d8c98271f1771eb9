"""What a site's operator allows. The coordinator has no say in it."""

from collections import Counter
from collections.abc import Sequence

from fedfire.data.pictures import Picture
from fedfire.model.model_file import RecipeName
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.recipes.plan import FedavgPlan, Plan
from fedfire.storage.records import Record


class Policy(Record):
    backbones: frozenset[str]
    """SHA-256 of published weights; for a network that is not pretrained, its name."""
    recipes: frozenset[RecipeName] = frozenset({"solve"})
    max_rounds: int = 100
    max_local_epochs: int | None = None
    max_batch_size: int | None = None
    max_size_px: int | None = None
    min_pictures: int = 100
    min_per_class: int = 10
    max_epsilon: float | None = None
    """Noise takes the place of the floors, so a plan must not get past them with next to none."""
    epsilon_budget: float | None = None
    """If set, nothing leaves without noise, and no picture spends more than this in all."""
    allow_repeat: bool = False
    """Consent to a picture's entering a second sum, which can expose what the two do not share."""

    def check(self, plan: Plan) -> None:
        if plan.recipe not in self.recipes:
            raise OutsidePolicy(f"the recipe {plan.recipe} is not allowed")
        if plan.backbone.id not in self.backbones:
            raise OutsidePolicy("the backbone is not allowed")
        if plan.rounds > self.max_rounds:
            raise OutsidePolicy(f"{plan.rounds} rounds are more than the {self.max_rounds} allowed")
        if isinstance(plan, FedavgPlan):
            for name in ("local_epochs", "batch_size", "size_px"):
                asked, most = getattr(plan, name), getattr(self, f"max_{name}")
                if most is not None and asked > most:
                    raise OutsidePolicy(f"the plan asks for {asked}, and max_{name} is {most}")
        if plan.epsilon and self.max_epsilon and plan.epsilon > self.max_epsilon:
            raise OutsidePolicy(f"ε is {plan.epsilon:g}, and max_epsilon is {self.max_epsilon:g}")
        if self.epsilon_budget is not None and plan.epsilon is None:
            raise OutsidePolicy("this site has a privacy budget, and the plan adds no noise")

    def above_floors(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Those that may go into a sum now. The rest wait until there are more of their kind."""
        sizes = Counter(picture.label for picture in pictures)
        kept = [picture for picture in pictures if sizes[picture.label] >= self.min_per_class]
        return kept if len(kept) >= self.min_pictures else []
