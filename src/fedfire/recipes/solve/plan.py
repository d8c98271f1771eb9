"""The public settings of a `solve`."""

from typing import Literal

from fedfire.recipes.plan import Epsilon, Plan


class SolvePlan(Plan):
    one_shot = True

    recipe: Literal["solve"] = "solve"
    feature_id: str
    epsilon: Epsilon | None = None
    rounds: Literal[1] = 1
