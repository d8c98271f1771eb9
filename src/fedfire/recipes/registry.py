"""Every recipe by name. A new recipe is a folder beside this file, and is listed here."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fedfire.errors import ModelError
from fedfire.recipes.entry import RecipeEntry
from fedfire.recipes.fedavg.entry import FedavgEntry
from fedfire.recipes.plan import Plan
from fedfire.recipes.solve.entry import SolveEntry

_ENTRIES: tuple[RecipeEntry[Any], ...] = (SolveEntry(), FedavgEntry())
RECIPES = {entry.name: entry for entry in _ENTRIES}
DEFAULT_RECIPE = SolveEntry.name

if TYPE_CHECKING:
    RecipeName = str
    AnyPlan = Plan
else:
    RecipeName = Literal[tuple(RECIPES)]
    AnyPlan = Annotated[
        reduce(or_, (entry.plan_type for entry in _ENTRIES)), Field(discriminator="recipe")
    ]


def recipe_entry(name: str) -> RecipeEntry[Any]:
    """A model's card may name a recipe of a later release."""
    if name not in RECIPES:
        raise ModelError(f"This fedfire does not have the recipe {name!r}. Upgrade fedfire.")
    return RECIPES[name]
