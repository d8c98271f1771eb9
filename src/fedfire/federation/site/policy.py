"""The limits that a site's operator sets on a training plan. The coordinator has no say."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from fedfire.data.pictures import Picture
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.recipes.plan import MAX_COUNT, Count, Plan
from fedfire.recipes.registry import DEFAULT_RECIPE, RECIPES, RecipeName
from fedfire.storage.records import Record
from fedfire.storage.settings_file import WordList


class Policy(Record):
    """These are the settings of `site.toml` too. Each description is a comment in a new one."""

    recipes: Annotated[frozenset[RecipeName], WordList] = Field(
        default=frozenset({DEFAULT_RECIPE}), description="The recipes that this site takes part in."
    )
    networks: Annotated[frozenset[str], WordList] = Field(
        default=frozenset({"resnet18"}), description="The networks that fedavg may train here."
    )
    max_rounds: Count = Field(default=100, description="The most rounds in one run.")
    max_local_epochs: Count = Field(default=10, description="The most epochs in one round.")
    max_batch_size: Count = Field(default=256, description="The most pictures in one batch.")
    max_size_px: Count = Field(default=512, description="The largest input of a network.")
    min_pictures: Count = Field(
        default=100, description="With fewer new training pictures, the site stays out of a run."
    )
    min_per_class: Count = Field(
        default=10, description="A class with fewer new pictures waits for a later run."
    )
    max_epsilon: float = Field(
        default=8,
        gt=0,
        description="In a run with noise, this limit takes the place of the two above.",
    )
    epsilon_budget: float | None = Field(
        default=None,
        gt=0,
        examples=[8],
        description="If set, all that is sent has noise, and this is each picture's total limit.",
    )
    allow_repeat: bool = Field(
        default=False,
        description="Lets a picture enter a second sum. Subtracting two sums can reveal pictures.",
    )

    @classmethod
    def without_limits(cls, recipe: str) -> Self:
        limits = {name: MAX_COUNT for name in cls.model_fields if name.startswith("max_")}
        return cls(recipes=frozenset({recipe}), min_pictures=1, min_per_class=1).model_copy(
            update=limits
        )

    def check(self, plan: Plan) -> None:
        if plan.recipe not in self.recipes:
            raise OutsidePolicy(f"the recipe {plan.recipe} is not allowed")
        if plan.rounds > self.max_rounds:
            raise OutsidePolicy(f"{plan.rounds} rounds are more than the {self.max_rounds} allowed")
        if problem := RECIPES[plan.recipe].policy_problem(plan, dict(self)):
            raise OutsidePolicy(problem)
        if plan.epsilon and plan.epsilon > self.max_epsilon:
            raise OutsidePolicy(f"ε is {plan.epsilon:g}, and max_epsilon is {self.max_epsilon:g}")
        if self.epsilon_budget is not None and plan.epsilon is None:
            raise OutsidePolicy("this site has a privacy budget, and the plan adds no noise")

    def above_floors(self, pictures: Sequence[Picture]) -> list[Picture]:
        """Those that may go into a sum now. The rest wait until there are more of their kind."""
        sizes = Counter(picture.label for picture in pictures)
        kept = [picture for picture in pictures if sizes[picture.label] >= self.min_per_class]
        return kept if len(kept) >= self.min_pictures else []
